"""Kernels on paired rows: residuals, and the random trials of RANSAC."""

import numpy as np

from ..cloud import Array
from .jit import helper, kernel
from .simd import WIDTH, below, larger, load, lowest_bit, magnitude, root

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # Knuth's MMIX
_THIRDS = 4.0  # expected draws of a true third row, should the candidates hold a better consensus
_MOST_THIRDS = 16


@kernel
def square_residuals(source: Array, target: Array, matrix: Array) -> Array:
    """Return |matrix(source_i) - target_i|² for (N, D) points and a homogeneous matrix."""
    count, dimension = source.shape
    squares = np.empty(count)
    for i in range(count):
        square = 0.0
        for k in range(dimension):
            gap = matrix[k, dimension] - target[i, k]
            if dimension == 3:
                gap += matrix[k, 0] * source[i, 0] + matrix[k, 1] * source[i, 1] + matrix[k, 2] * source[i, 2]
            else:
                for j in range(dimension):
                    gap += matrix[k, j] * source[i, j]
            square += gap * gap
        squares[i] = square
    return squares


@kernel
def best_trial(
    data: Array, count: int, flat: bool, bound: float, scales: Array, least: int, trials: int, seed: int
) -> Array:
    """Return the rows of the largest consensus that random trials find, or none if it is under `least`.

    A trial draws two rows, and ends there unless their distances agree in both clouds. It then lists the rows
    that agree with both. Only those can be the third row of the sample, or its inliers.

    Args:
        data: (tiles, 6, 16) the packed source and target of `count` rows; `flat` if they are 2-D.
        scales: The least and the greatest scale, both 1 for a rigid motion.
    """
    state, size = np.uint64(seed), 0
    rows, candidates, inliers = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
    )
    for _ in range(trials):
        state = state * _MULTIPLIER + _INCREMENT
        i = np.int64(state >> np.uint64(44)) * count >> 20
        j = np.int64(state >> np.uint64(24) & np.uint64(0xFFFFF)) * count >> 20
        p, q = _point(data, i, 0), _point(data, i, 3)
        u, v = _minus(_point(data, j, 0), p), _minus(_point(data, j, 3), q)
        a, b = np.sqrt(_dot(u, u)), np.sqrt(_dot(v, v))
        scale = np.float32(min(max(b / a, scales[0]), scales[1]))
        if not (a > 0 and b > bound and abs(b - scale * a) < 2 * bound):
            continue
        found = 0
        for tile in range(len(data)):
            x, y, z = load(data, tile, 0) - p[0], load(data, tile, 1) - p[1], load(data, tile, 2) - p[2]
            e, f, g = load(data, tile, 3) - q[0], load(data, tile, 4) - q[1], load(data, tile, 5) - q[2]
            first = root(x * x + y * y + z * z) * scale - root(e * e + f * f + g * g)
            x, y, z, e, f, g = x - u[0], y - u[1], z - u[2], e - v[0], f - v[1], g - v[2]
            second = root(x * x + y * y + z * z) * scale - root(e * e + f * f + g * g)
            bits = below(larger(magnitude(first), magnitude(second)), 2 * bound)
            while bits and tile * WIDTH + lowest_bit(bits) < count:
                candidates[found] = tile * WIDTH + lowest_bit(bits)
                found += 1
                bits &= bits - 1
        thirds = 0
        while found >= least and thirds < (1 if flat else min(_THIRDS * found / least, _MOST_THIRDS)):
            thirds += 1
            state = state * _MULTIPLIER + _INCREMENT
            k = candidates[np.int64(state >> np.uint64(44)) * found >> 20]
            s, t = _minus(_point(data, k, 0), p), _minus(_point(data, k, 3), q)
            if flat:
                s = t = np.float32(0), np.float32(0), np.float32(1)
            (u1, u2, u3), (v1, v2, v3), agreeing = _frame(u, s), _frame(v, t), 0
            for c in range(found):
                s, t = _minus(_point(data, candidates[c], 0), p), _minus(_point(data, candidates[c], 3), q)
                gap = (
                    scale * _dot(s, u1) - _dot(t, v1),
                    scale * _dot(s, u2) - _dot(t, v2),
                    scale * _dot(s, u3) - _dot(t, v3),
                )
                inliers[agreeing] = candidates[c]
                # The sample's own noise is in the pose, so an inlier may be off by more than the bound.
                agreeing += _dot(gap, gap) < 2 * bound * bound
            if agreeing >= least:
                rows, inliers, size, least = inliers, rows, agreeing, agreeing + 1
    return rows[:size]


Vector = tuple[float, float, float]


@helper
def _point(data: Array, row: int, axis: int) -> Vector:
    return (
        data[row >> 4, axis, row & 15],
        data[row >> 4, axis + 1, row & 15],
        data[row >> 4, axis + 2, row & 15],
    )


@helper
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _normal(a: Vector, b: Vector) -> Vector:
    """Return the unit vector along a × b, or NaN if they are parallel."""
    c = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    length = np.sqrt(_dot(c, c))
    return c[0] / length, c[1] / length, c[2] / length


@helper
def _frame(a: Vector, b: Vector) -> tuple[Vector, Vector, Vector]:
    """Return right-handed unit axes, the first along a and the second in the plane of a and b."""
    third = _normal(a, b)
    second = _normal(third, a)
    return _normal(second, third), second, third
