"""Merge the points of each grid cell, in any dimension, with no bound on the grid's extent."""

import numpy as np

from ..cloud import Array
from .jit import kernel

_MIXER = np.uint64(0xD1342543DE82EF95)
# Flat or gridded data often sit exactly on the origin's planes; cell walls must not.
_GRID_OFFSET = 0.3819660112501051
_LAST_CELL = 1e18


def voxelize(points: Array, weights: Array | None, size: float, expected: int = 4096) -> Array:
    """Return one row for each occupied cell: its weighted centroid, its weight and its number of points.

    Cells come in the order of their first point. `expected` is a guess of their number.
    """
    weights = np.empty(0) if weights is None else weights
    while True:
        cells = np.empty((min(expected, len(points)), points.shape[1] + 2))
        slots = np.zeros(1 << (2 * len(cells)).bit_length(), np.int32)
        count = _voxelize(points, weights, 1 / size, slots, cells)
        if count >= 0:
            return cells[:count]
        expected *= 4


@kernel
def _voxelize(points: Array, weights: Array, density: float, slots: Array, cells: Array) -> int:
    """Fill `cells` through an open hash table, and return their number or -1 if they do not fit."""
    dimension, count = points.shape[1], 0
    keys = np.empty(len(cells), np.uint64)
    last = np.uint64(len(slots) - 1)
    for i in range(len(points)):
        key = _MIXER
        for k in range(dimension):
            index = np.floor(points[i, k] * density + _GRID_OFFSET)
            index = index if abs(index) < _LAST_CELL else _LAST_CELL
            key = (key + np.uint64(np.int64(index))) * _MIXER
        slot = (key >> np.uint64(33)) & last
        while slots[slot] and keys[np.uint64(slots[slot] - 1)] != key:
            slot = (slot + np.uint64(1)) & last
        if not slots[slot]:
            if count == len(cells):
                return -1
            keys[count] = key
            for k in range(dimension + 2):
                cells[count, k] = 0.0
            count += 1
            slots[slot] = count
        cell, weight = np.uint64(slots[slot] - 1), weights[i] if len(weights) else 1.0
        for k in range(dimension):
            cells[cell, k] += weight * points[i, k]
        cells[cell, dimension] += weight
        cells[cell, dimension + 1] += 1.0
    for i in range(count):
        for k in range(dimension):
            cells[i, k] /= cells[i, dimension]
    return count
