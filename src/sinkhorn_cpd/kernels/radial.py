"""Radial functions of the distances between points and controls, in float64."""

import numpy as np

from ..cloud import Array
from .jit import kernel

_DEEPEST = 32.0  # exp(-32) is 1e-14, and a Gaussian stays there: smaller numbers would be slow in float32
_NO_RATES = np.empty(0)


def gaussians(points: Array, controls: Array, widths: Array) -> Array:
    """Return (K, N): exp(-|point - control|² / 2 width²) for 2-D or 3-D points."""
    return _table(points, controls, 0.5 / widths**2)


def thin_plates(points: Array, controls: Array) -> Array:
    """Return (K, N): the splines of least bending, r² log r in 2-D and -r in 3-D."""
    squares = _table(points, controls, _NO_RATES)
    if points.shape[1] == 2:
        return 0.5 * squares * np.log(squares + 1e-300)
    return np.negative(np.sqrt(squares, out=squares), out=squares)


def _table(points: Array, controls: Array, rates: Array) -> Array:
    columns, centres = np.zeros((3, len(points))), np.zeros((len(controls), 3))
    columns[: points.shape[1]], centres[:, : points.shape[1]] = points.T, controls
    table = np.empty((len(controls), len(points)))
    _radial(columns, centres, rates, table)
    return table


@kernel
def _radial(columns: Array, centres: Array, rates: Array, table: Array) -> None:
    """Fill in the squared distances, or their Gaussians if there are `rates`.

    Numba's exp is not vectorised. A short series for exp(-x / 64), squared six times, is good to 1e-12.
    """
    xs, ys, zs = columns[0], columns[1], columns[2]
    for k in range(len(centres)):
        row, x, y, z = table[k], centres[k, 0], centres[k, 1], centres[k, 2]
        for i in range(len(row)):
            row[i] = (xs[i] - x) * (xs[i] - x) + (ys[i] - y) * (ys[i] - y) + (zs[i] - z) * (zs[i] - z)
        if len(rates):
            rate = rates[k]
            for i in range(len(row)):
                t = row[i] * rate
                t = (t if t < _DEEPEST else _DEEPEST) * (-1 / 64)
                e = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040)))
                e = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * e)))
                e *= e
                e *= e
                e *= e
                e *= e
                e *= e
                row[i] = e * e
