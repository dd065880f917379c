"""Merge the points of each grid cell, in any dimension, with no bound on the grid's extent."""

import numpy as np

from ..cloud import Array
from .jit import helper, kernel

_MIXER = np.uint64(0xD1342543DE82EF95)
# Flat or gridded data often sit exactly on the origin's planes; cell walls must not.
_GRID_OFFSET = 0.3819660112501051
_LAST_CELL = 1e18
_BLOCK = 256


def voxelize(points: Array, weights: Array | None, size: float, expected: int = 4096) -> Array:
    """Return one row for each occupied cell: its weighted centroid, its weight and its number of points.

    Cells come in the order of their first point. `expected` is a guess of their number.
    """
    weights = np.empty(0) if weights is None else weights
    while True:
        cells = np.zeros((min(expected, len(points)) + _BLOCK, points.shape[1] + 2))
        slots = np.zeros(1 << (4 * len(cells)).bit_length(), np.int32)
        count = _voxelize(points, weights, 1 / size, slots, cells)
        if count >= 0:
            return cells[:count]
        expected *= 4


@kernel
def _voxelize(points: Array, weights: Array, density: float, slots: Array, cells: Array) -> int:
    """Fill `cells` through an open hash table, and return their number or -1 if they may not fit.

    A block of points takes three loops, so that the first vectorises and the others overlap their loads.
    """
    dimension, count, last = points.shape[1], 0, np.uint64(len(slots) - 1)
    keys, block = np.empty(len(cells), np.uint64), np.empty(_BLOCK, np.uint64)
    for start in range(0, len(points), _BLOCK):
        if count + _BLOCK > len(cells):
            return -1
        flat = points[start : start + _BLOCK].reshape(-1)
        size = len(flat) // dimension
        if dimension == 3:
            for i in range(size):
                key = _mixed(_mixed(_MIXER, flat[3 * i] * density), flat[3 * i + 1] * density)
                block[i] = _mixed(key, flat[3 * i + 2] * density)
        else:
            for i in range(size):
                block[i] = _MIXER
                for k in range(dimension):
                    block[i] = _mixed(block[i], flat[i * dimension + k] * density)
        for i in range(size):
            key = block[i]
            slot = (key >> np.uint64(33)) & last
            while slots[slot] and keys[np.uint64(slots[slot] - 1)] != key:
                slot = (slot + np.uint64(1)) & last
            if not slots[slot]:
                keys[count] = key
                count += 1
                slots[slot] = count
            block[i] = slots[slot] - 1
        for i in range(size):
            cell, weight = block[i], weights[start + i] if len(weights) else 1.0
            if dimension == 3:
                x, y, z = weight * flat[3 * i], weight * flat[3 * i + 1], weight * flat[3 * i + 2]
                a, b, c, d = cells[cell, 0], cells[cell, 1], cells[cell, 2], cells[cell, 3]
                cells[cell, 0], cells[cell, 1], cells[cell, 2], cells[cell, 3] = (
                    a + x,
                    b + y,
                    c + z,
                    d + weight,
                )
            else:
                for k in range(dimension):
                    cells[cell, k] += weight * flat[i * dimension + k]
                cells[cell, dimension] += weight
            cells[cell, dimension + 1] += 1.0
    for i in range(count):
        share = 1 / cells[i, dimension]
        for k in range(dimension):
            cells[i, k] *= share
    return count


@helper
def _mixed(key: np.uint64, place: float) -> np.uint64:
    index = np.floor(place + _GRID_OFFSET)
    return (key + np.uint64(np.int64(index if abs(index) < _LAST_CELL else _LAST_CELL))) * _MIXER
