"""Wide Gaussian sums through a grid, in 3-D: a fast Gauss transform whose cost does not grow with σ.

exp(-|x - y|² / 2σ²) is a multiple of the integral over g of exp(-|x - g|² / σ²) exp(-|g - y|² / σ²). The
trapezoidal rule gives that integral to a *relative* error of 2 exp(-π² σ² / 2h²) on a grid of step h, so
lone points are served as well as crowded ones. References are spread onto the grid, and queries gather.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..cloud import Array
from .bvh import Tiles
from .cpu import CpuBackend
from .gauss import gauss_sums, pairs_within
from .jit import helper, kernel
from .pool import over_rows
from .simd import WIDTH, exp2, load, splat, store, total, where_below

_STEP = 0.76  # h, in σ: each pair is then off by up to 4e-4 along each axis, either way
_MARGIN = 0.78  # in σ: a point's window spans half of the reach, and this much more
_RATE = -(_STEP**2) / math.log(2)  # the Gaussians are 2**(rate × steps²)
_SCALE = (_STEP * math.sqrt(2 / math.pi)) ** 3
_ROW_COST, _NODE_COST = 1.4, 0.3  # of one row of a window, and of clearing one node, in pairs of a direct sum
_ROW_WORK = 4.0  # the same row in the pool's unit
_LANES = np.arange(WIDTH, dtype=np.float32).reshape(1, 1, WIDTH)
_NO_POINTS, _NO_VALUES = np.empty((0, 0)), np.empty(0)


class GriddedBackend(CpuBackend):
    """Takes the grid where that is quicker. Its sums fade out round the reach, and do not stop there."""

    @staticmethod
    def sums(
        queries: Tiles,
        references: Tiles,
        weights: Array,
        sigma: float,
        reach: float,
        means: Array = _NO_POINTS,
        variances: Array = _NO_VALUES,
    ) -> Array:
        step = _STEP * sigma
        side = math.ceil(2 * (reach / 2 + _MARGIN * sigma) / step)  # nodes along a window
        # Both directions must choose alike, or a pair that one left out would get a boundless scaling.
        spare = (pairs_within(queries, references, reach) + pairs_within(references, queries, reach)) / 2
        spare -= _ROW_COST * side**2 * (len(queries.points) + len(references.points))
        if spare > 0 and side <= WIDTH and queries.points.shape[1] == 3:
            # A point further than one window from the other cloud's box shares no node with that cloud.
            roots = queries.boxes[-1], references.boxes[-1]
            low = np.maximum(*(root[:3].min(axis=1) for root in roots)) - np.float64(1.5 * side * step)
            high = np.minimum(*(root[3:].max(axis=1) for root in roots)) + np.float64(1.5 * side * step)
            shape = np.ceil((high - low) / step).clip(side)
            if _NODE_COST * shape.prod() < spare:
                out = np.zeros((5 if len(means) else 1, len(queries.points)))
                _through_grid(queries.points, references.points, weights, low, step, shape, side, out)
                if len(means):
                    # A pair's nodes lie round its midpoint, with a variance of σ² / 4 along each axis.
                    moments = out[1:] / np.where(out[0] > 0, out[0], 1)
                    means[:] = queries.points + (2 * step) * moments[:3].T
                    spread = moments[3] - np.einsum("ij,ij->j", moments[:3], moments[:3])
                    np.maximum(4 * step**2 * spread - 3 * sigma**2, 0, out=variances)
                return out[0]
        return gauss_sums(queries, references, weights, sigma, reach, means, variances)


def _through_grid(
    queries: Array,
    references: Array,
    weights: Array,
    low: Array,
    step: float,
    shape: Array,
    side: int,
    out: Array,
) -> None:
    nx, ny, nz = map(int, shape)
    aligned = 1 << min((WIDTH + 1 - side).bit_length() - 1, 3)  # loads from such multiples are quicker
    nz += WIDTH - side  # room for the last window's spare lanes, which another thread must not be writing
    nz += -nz % aligned
    nodes = np.zeros(nx * ny * nz + 2 * WIDTH, np.float32)
    # Row (i ny + j, k) is the 16 nodes from (i, j, k) on. Lanes outside a window only ever meet zeros.
    rows = as_strided(nodes[-nodes.ctypes.data // 4 % aligned :], (nx * ny, nz, WIDTH), (4 * nz, 4, 4))
    grid = rows, np.array([low, shape - side]), 1 / step, ny, side, aligned, _LANES
    over_rows(
        _spread,
        nx,
        _ROW_WORK * side**2 * len(references),
        references,
        np.ascontiguousarray(weights, np.float64),
        *grid,
    )
    over_rows(_gather, len(queries), _ROW_WORK * side**2 * len(queries), queries, *grid, out)


@helper
def _window(place: float, side: int, aligned: int, lanes: Any) -> tuple[int, Any, Any]:
    """Return the first node round a place on one axis, and the next 16 nodes' offsets and Gaussians."""
    first = int(np.ceil(place - side / 2)) & -aligned
    offsets = lanes + (first - place)
    squares = offsets * offsets
    return first, offsets, where_below(squares, side * side / 4, exp2(squares * _RATE), 0.0)


@helper
def _place(points: Array, n: int, box: Array, density: float) -> tuple[float, float, float]:
    x, y, z = points[n, 0] - box[0, 0], points[n, 1] - box[0, 1], points[n, 2] - box[0, 2]
    return x * density, y * density, z * density


@helper
def _inside(x: float, y: float, z: float, box: Array, side: int) -> bool:
    """Whether the window round a place lies within the grid; never for NaN."""
    x, y, z = x - side / 2, y - side / 2, z - side / 2
    return (x >= 0) & (y >= 0) & (z >= 0) & (x <= box[1, 0]) & (y <= box[1, 1]) & (z <= box[1, 2])


@kernel
def _spread(
    start: int,
    stop: int,
    points: Array,
    weights: Array,
    rows: Array,
    box: Array,
    density: float,
    ny: int,
    side: int,
    aligned: int,
    lanes: Array,
) -> None:
    """Add to the grid's planes from `start` to `stop`.

    `box` holds the grid's corner, and the last nodes at which a window may start.
    """
    table, ramp = np.empty((1, 2, WIDTH), np.float32), load(lanes, 0, 0)
    for n in range(len(points)):
        a, b, c = _place(points, n, box, density)
        if not (start - side < a < stop + side and _inside(a, b, c, box, side)):
            continue
        x, _, across = _window(a, side, 1, ramp)
        y, _, between = _window(b, side, 1, ramp)
        z, _, along = _window(c, side, aligned, ramp)
        store(table, 0, 0, across * (weights[n] * _SCALE))
        store(table, 0, 1, between)
        for i in range(np.uint64(max(start - x, 0)), np.uint64(min(max(stop - x, 0), side))):
            plane, row, column = (
                along * table[0, 0, i],
                np.uint64(x * ny + y) + i * np.uint64(ny),
                np.uint64(z),
            )
            for j in range(np.uint64(side)):
                store(rows, row + j, column, load(rows, row + j, column) + plane * table[0, 1, j])


@kernel
def _gather(
    start: int,
    stop: int,
    points: Array,
    rows: Array,
    box: Array,
    density: float,
    ny: int,
    side: int,
    aligned: int,
    lanes: Array,
    out: Array,
) -> None:
    """Fill `out` (1 or 5, N): the sums, and those of the nodes' offsets and of their squared length."""
    table, ramp = np.empty((2, 2, WIDTH), np.float32), load(lanes, 0, 0)
    for n in range(start, stop):
        a, b, c = _place(points, n, box, density)
        if not _inside(a, b, c, box, side):
            continue
        x, xs, across = _window(a, side, 1, ramp)
        y, ys, between = _window(b, side, 1, ramp)
        z, zs, along = _window(c, side, aligned, ramp)
        store(table, 0, 0, across)
        store(table, 0, 1, xs)
        store(table, 1, 0, between)
        store(table, 1, 1, ys)
        first, column = np.uint64(x * ny + y), np.uint64(z)
        mass = along_x = along_y = square = splat(0.0)
        for i in range(np.uint64(side)):
            plane = moment = spread = splat(0.0)
            row, gaussian, offset = first + i * np.uint64(ny), table[0, 0, i], table[0, 1, i]
            if len(out) == 1:
                for j in range(np.uint64(side)):
                    plane += load(rows, row + j, column) * table[1, 0, j]
            else:
                for j in range(np.uint64(side)):
                    term = load(rows, row + j, column) * table[1, 0, j]
                    plane, term = plane + term, term * table[1, 1, j]
                    moment, spread = moment + term, spread + term * table[1, 1, j]
                along_x, along_y = along_x + plane * (gaussian * offset), along_y + moment * gaussian
                square += (spread + plane * (offset * offset)) * gaussian
            mass += plane * gaussian
        mass *= along
        out[0, n] = total(mass)
        if len(out) > 1:
            out[1, n], out[2, n], out[3, n] = total(along_x * along), total(along_y * along), total(mass * zs)
            out[4, n] = total(square * along + mass * zs * zs)


GRIDDED = GriddedBackend()
