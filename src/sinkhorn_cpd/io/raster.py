"""Put scattered values on a grid."""

from itertools import product

import numpy as np

from ..cloud import Array
from ..errors import InputError

_NEIGHBOURS = 8  # from whose distance the density is taken
_PER_CELL = 3  # random points: then one cell in a few hundred has none near it
_COVERED = 0.26  # the least weight of a cell with a value; a point at its corner gives 0.25
_RIDGE = 1e-3  # in squared cells: keeps a plane level along directions in which the points do not spread


def cell_size(places: Array) -> float:
    """Return the spacing of (N, 2) places that lie on a grid, or else a round size that few cells lack."""
    from scipy.spatial import KDTree

    tree = KDTree(places, balanced_tree=False)
    gaps = tree.query(places[:: len(places) // 2000 + 1], _NEIGHBOURS + 1)[0]
    nearest, fourth, last = np.median(gaps[:, [1, 4, -1]], axis=0)
    if not 0 < last < np.inf:
        raise InputError("there are too few distinct points for a raster")
    if fourth < 1.01 * nearest:
        return float(f"{nearest:.6g}")
    size = last * np.sqrt(np.pi * _PER_CELL / _NEIGHBOURS)
    sizes = 10.0 ** np.floor(np.log10(size)) * np.array([1, 2, 2.5, 5, 10])
    return float(sizes[abs(np.log(sizes / size)).argmin()])


def resampled(cells: Array, values: Array, shape: tuple[int, int]) -> Array:
    """Return a raster of the `values` at (2, N) fractional rows and columns, with NaN where there are none.

    Each cell takes the height at its middle of a plane through the points within one cell of it. For a
    shifted grid that is bilinear interpolation, and for a grid in place the values themselves.
    """
    cells, values = cells[:, np.isfinite(values)], values[np.isfinite(values)]
    cells = np.where(abs(cells - np.round(cells)) < 1e-6, np.round(cells), cells)
    sums, limits = np.zeros((9, shape[0] * shape[1])), np.reshape(shape, (2, 1))
    for corner in product((0, 1), repeat=2):
        nodes = np.floor(cells) + np.reshape(corner, (2, 1))
        weights = (1 - abs(cells - nodes)).prod(axis=0) * ((nodes >= 0) & (nodes < limits)).all(axis=0)
        used = np.flatnonzero(weights)
        (u, v), z, w = (cells - nodes)[:, used], values[used], weights[used]
        index = np.ravel_multi_index(tuple(nodes[:, used].astype(np.int64)), shape)
        for total, (one, other) in zip(
            sums, [(1, 1), (u, 1), (v, 1), (z, 1), (u, u), (u, v), (v, v), (u, z), (v, z)], strict=True
        ):
            total += np.bincount(index, w * one * other, len(total))
    u, v, z, uu, uv, vv, uz, vz = sums[1:] / np.where(sums[0] > _COVERED, sums[0], np.nan)
    uu, uv, vv, uz, vz = uu - u * u + _RIDGE, uv - u * v, vv - v * v + _RIDGE, uz - u * z, vz - v * z
    return (z - (u * (vv * uz - uv * vz) + v * (uu * vz - uv * uz)) / (uu * vv - uv * uv)).reshape(shape)
