"""Tell a shape from the stray points scattered round it."""

import numpy as np

from ..cloud import Array
from ..kernels.backend import CPU
from ..kernels.voxels import voxelize
from .cells import Cells
from .pyramid import Pyramid, sample_rows

_FEWEST = 200  # with fewer points, density is mostly chance
_UNEVEN = 1.7  # mean square over squared mean of the cells' counts; an even surface has about 1.4
_CROWD = 1.3  # points in a cell as wide as σ, which puts about eight under the kernel on a surface
_THIN = 0.25  # of the typical density
_NEIGHBOURS, _SHAPELESS = 12, 0.12  # so many random points have a least variance over this share of the most
_KEPT_POINTS = 100_000


def without_clutter(pyramid: Pyramid) -> Pyramid:
    """Return the pyramid itself, or its dense part if the rest is a thin haze in the space round it."""
    if without_clutter not in pyramid.derived:
        pyramid.derived[without_clutter] = _dense_part(pyramid) if len(pyramid) >= _FEWEST else None
    return pyramid.derived[without_clutter] or pyramid


def _dense_part(pyramid: Pyramid) -> Pyramid | None:
    sample = pyramid.sample
    size = coarse = pyramid.size_for(min(300, len(sample) / 8))
    counts = voxelize(sample, None, size)[:, -1]
    if len(counts) * (counts @ counts) < _UNEVEN * len(sample) ** 2:
        return None
    for _ in range(2):
        # Triples over pairs is the occupancy of the crowded cells, however many others there are.
        pairs = counts * (counts - 1)
        size *= (_CROWD * (pairs.sum() + 1) / (pairs @ (counts - 2) + 1)) ** 0.5
        counts = voxelize(sample, None, size := min(size, coarse))[:, -1]
    probes = pyramid.cells(0) if len(sample) == len(pyramid) else Cells(sample, None, size)
    ones = np.ones(len(probes))
    density = CPU.sums(probes.tiles, probes.tiles, ones, size, 2.5 * size) - 1
    ranked = np.sort(density.clip(0))  # a lone point's own term may round to less than 1
    mass = np.cumsum(ranked)
    least = _THIN * ranked[np.searchsorted(mass, mass[-1] / 2)]
    thin = density < least
    if not 10 < np.count_nonzero(thin) < len(thin) - _FEWEST / 4:
        return None
    haze = voxelize(probes.points[thin], None, coarse)
    if len(haze) < 2 * len(voxelize(probes.points[~thin], None, coarse)):
        return None
    if _structured(probes.points[thin]):
        return None
    if len(sample) == len(pyramid):
        return Pyramid(probes.points[~thin], probes.weights[~thin])
    rows = sample_rows(len(pyramid), _KEPT_POINTS)
    points = Cells(pyramid.points[rows], None if pyramid.weights is None else pyramid.weights[rows], size)
    kept = CPU.sums(points.tiles, probes.tiles, ones, size, 2.5 * size) > least
    return Pyramid(points.points[kept], points.weights[kept])


def _structured(points: Array) -> bool:
    """Whether most points lie on surfaces or scan lines, each at the scale of its neighbours."""
    queries = points[:: len(points) // 48 + 1]
    squares = np.einsum("ij,ij->i", points, points) - 2 * queries @ points.T
    near = points[np.argpartition(squares, min(_NEIGHBOURS, len(points) - 1), axis=1)[:, :_NEIGHBOURS]]
    near -= near.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(near.transpose(0, 2, 1) @ near)
    return bool(np.quantile(variances[:, 0] / (variances[:, -1] + 1e-300), 0.6) < _SHAPELESS)
