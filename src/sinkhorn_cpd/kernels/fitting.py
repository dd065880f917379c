"""The sums and small factorisations behind linear fits."""

import numpy as np

from ..cloud import Array
from .jit import helper, kernel

# The previous rotation enters the covariance this faintly, so that it decides what the data leave open.
_TIE_BREAK = 1e-14
_ORIGINS = 8
_BLOCK = 248  # points; with a power of two, the rows of a block would evict each other from the cache
_FACTORS = 0, 1, 2, 1, 3, 4, 2, 4, 5, 6, 7, 8
_TERMS = 0, 1, 2, 6, 1, 3, 4, 7, 2, 4, 5, 8, 6, 7, 8, 9


@kernel
def move(points: Array, matrix: Array) -> Array:
    """Apply a homogeneous matrix to (N, D) points."""
    count, dimension = points.shape
    moved = np.empty((count, dimension))
    if dimension == 3:
        for i in range(count):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            for k in range(3):
                moved[i, k] = matrix[k, 0] * x + matrix[k, 1] * y + matrix[k, 2] * z + matrix[k, 3]
        return moved
    for i in range(count):
        for k in range(dimension):
            moved[i, k] = matrix[k, dimension]
            for j in range(dimension):
                moved[i, k] += matrix[k, j] * points[i, j]
    return moved


@kernel
def mean_square_gap(a: Array, b: Array, weights: Array) -> float:
    """Return the weighted mean of |a_i - b_i|²."""
    square = mass = 0.0
    for i in range(len(a)):
        gap = 0.0
        for k in range(a.shape[1]):
            gap += (a[i, k] - b[i, k]) * (a[i, k] - b[i, k])
        square, mass = square + weights[i] * gap, mass + weights[i]
    return square / mass


@kernel
def procrustes(points: Array, goals: Array, weights: Array, previous: Array, scaled: bool) -> Array:
    """Return the homogeneous matrix of the weighted least-squares rigid or similarity fit.

    It keeps the handedness of the matrix `previous`, and its rotation where the data leave that open.
    """
    dimension = points.shape[1]
    centres, cross = np.empty((2, dimension)), np.empty((dimension, dimension))
    spread, size = _cross_covariance(points, goals, weights, centres, cross), 0.0
    for j in range(dimension):
        for k in range(dimension):
            size += abs(cross[j, k])
    # Solve for the change from `previous`, which is a proper rotation whatever the handedness.
    unit = 0.0
    for k in range(dimension):
        unit += previous[k, 0] * previous[k, 0]
    unit = 1 / np.sqrt(unit)
    change = np.empty((dimension, dimension))
    for j in range(dimension):
        for k in range(dimension):
            change[j, k] = (_TIE_BREAK if size > 0 else 1.0) * (j == k)
            for i in range(dimension if size > 0 else 0):
                change[j, k] += cross[j, i] * previous[k, i] * unit / size
    trace = _nearest_rotation(change) * size
    scale = (trace / spread if trace > 0 else 1 / unit) if scaled else 1.0
    matrix = np.empty((dimension + 1, dimension + 1))
    for j in range(dimension):
        matrix[dimension, j], matrix[j, dimension] = 0.0, centres[1, j]
        for k in range(dimension):
            matrix[j, k] = 0.0
            for i in range(dimension):
                matrix[j, k] += change[j, i] * previous[i, k] * unit * scale
            matrix[j, dimension] -= matrix[j, k] * centres[0, k]
    matrix[dimension, dimension] = 1.0
    return matrix


@kernel
def procrustes_each(points: Array, goals: Array, weights: Array, previous: Array) -> Array:
    """Return the rigid `procrustes` fit of (N, D) points to each of P sets of goals (P, N, D)."""
    matrices = np.empty(previous.shape)
    for pose in range(len(previous)):
        matrix = procrustes(points, goals[pose], weights[pose], previous[pose], pose < 0)
        for j in range(len(matrix)):
            for k in range(len(matrix)):
                matrices[pose, j, k] = matrix[j, k]
    return matrices


@helper
def _cross_covariance(points: Array, goals: Array, weights: Array, centres: Array, cross: Array) -> float:
    """Fill in both centroids and Σ w goal pointᵀ about them, and return the points' Σ w |point|².

    It works in blocks of three axes, whose sums stay in registers. A block past the last axis repeats it.
    """
    last, spread = points.shape[1] - 1, 0.0
    first, least, seen = 0, np.inf, 0
    for i in range(len(points)):  # the most central of the first few, in case one is a far stray
        if weights[i] > 0:
            size = 0.0
            for k in range(last + 1):
                size += abs(points[i, k]) + abs(goals[i, k])
            if size < least:
                first, least = i, size
            if (seen := seen + 1) == _ORIGINS:
                break
    for j0 in range(0, last + 1, 3):
        for k0 in range(0, last + 1, 3):
            rows = np.uint64(j0), np.uint64(min(j0 + 1, last)), np.uint64(min(j0 + 2, last))
            columns = np.uint64(k0), np.uint64(min(k0 + 1, last)), np.uint64(min(k0 + 2, last))
            # Sums are taken about one of the points, so that a far origin costs no digits.
            a0, b0, c0 = goals[first, rows[0]], goals[first, rows[1]], goals[first, rows[2]]
            x0, y0, z0 = points[first, columns[0]], points[first, columns[1]], points[first, columns[2]]
            mass = sa = sb = sc = sx = sy = sz = xx = yy = zz = ax = ay = az = bx = by = bz = cx = cy = cz = (
                0.0
            )
            for i in range(len(points)):
                w = weights[i]
                a, b, c = goals[i, rows[0]] - a0, goals[i, rows[1]] - b0, goals[i, rows[2]] - c0
                x, y, z = points[i, columns[0]] - x0, points[i, columns[1]] - y0, points[i, columns[2]] - z0
                wx, wy, wz = w * x, w * y, w * z
                mass, sa, sb, sc, sx, sy, sz = (
                    mass + w,
                    sa + w * a,
                    sb + w * b,
                    sc + w * c,
                    sx + wx,
                    sy + wy,
                    sz + wz,
                )
                xx, yy, zz, ax, ay, az = (
                    xx + wx * x,
                    yy + wy * y,
                    zz + wz * z,
                    ax + a * wx,
                    ay + a * wy,
                    az + a * wz,
                )
                bx, by, bz, cx, cy, cz = (
                    bx + b * wx,
                    by + b * wy,
                    bz + b * wz,
                    cx + c * wx,
                    cy + c * wy,
                    cz + c * wz,
                )
            products, goal_sums, sums = (ax, ay, az, bx, by, bz, cx, cy, cz), (sa, sb, sc), (sx, sy, sz)
            for k in range(min(3, last + 1 - k0)):
                centres[0, k0 + k] = points[first, k0 + k] + sums[k] / mass
                spread += (j0 == 0) * ((xx, yy, zz)[k] - sums[k] * sums[k] / mass)
                for j in range(min(3, last + 1 - j0)):
                    centres[1, j0 + j] = goals[first, j0 + j] + goal_sums[j] / mass
                    cross[j0 + j, k0 + k] = products[3 * j + k] - goal_sums[j] * sums[k] / mass
    return spread


@helper
def _nearest_rotation(m: Array) -> float:
    """Replace `m` by the rotation R that maximises trace(Rᵀ m), and return that trace.

    A two-sided Jacobi SVD builds both factors from plane rotations, so they stay proper at any rank.
    """
    n = len(m)
    factors = np.empty((2, n, n))
    for j in range(n):
        for k in range(n):
            factors[0, j, k] = factors[1, j, k] = j == k
    for _ in range(40):
        settled = True
        for p in range(n):
            for q in range(p):
                a, b, c, d = m[p, p], m[p, q], m[q, p], m[q, q]
                if abs(b) + abs(c) <= 1e-16 * (abs(a) + abs(d)) + 1e-30:
                    continue
                settled = False
                # The block is a turn plus a reflection, whose angles are the difference and the sum
                # of the left and right angles.
                tx, ty = _direction(a + d, c - b)
                rx, ry = _direction(a - d, c + b)
                x, y = tx * rx - ty * ry, tx * ry + ty * rx
                cl, sl = _direction(1 + abs(x), y if x >= 0 else -y)
                cr, sr = cl * tx + sl * ty, sl * tx - cl * ty
                for k in range(n):
                    m[p, k], m[q, k] = cl * m[p, k] + sl * m[q, k], cl * m[q, k] - sl * m[p, k]
                    u, v = factors[0, k, p], factors[0, k, q]
                    factors[0, k, p], factors[0, k, q] = cl * u + sl * v, cl * v - sl * u
                for k in range(n):
                    m[k, p], m[k, q] = cr * m[k, p] + sr * m[k, q], cr * m[k, q] - sr * m[k, p]
                    u, v = factors[1, k, p], factors[1, k, q]
                    factors[1, k, p], factors[1, k, q] = cr * u + sr * v, cr * v - sr * u
                m[p, q] = m[q, p] = 0.0
        if settled:
            break
    weakest, odd, trace = 0, False, 0.0
    for k in range(n):
        odd ^= m[k, k] < 0
        weakest = k if abs(m[k, k]) < abs(m[weakest, weakest]) else weakest
    for k in range(n):
        sign = -1.0 if (m[k, k] < 0) != (odd and k == weakest) else 1.0
        trace += sign * m[k, k]
        for j in range(n):
            factors[0, j, k] *= sign
    for j in range(n):
        for k in range(n):
            m[j, k] = 0.0
            for i in range(n):
                m[j, k] += factors[0, j, i] * factors[1, k, i]
    return trace


@helper
def _direction(x: float, y: float) -> tuple[float, float]:
    length = np.sqrt(x * x + y * y)
    return (x / length, y / length) if length > 0 else (1.0, 0.0)


@kernel
def affine_equations(moved: Array, goals: Array, weights: Array, precision: Array, centre: Array) -> Array:
    """Return the normal equations of a small affine motion of 2-D or 3-D points toward their goals.

    With h = (moved - centre, 1) padded to length 4, the motion is moved += X h for a 3 × 4 matrix X.
    The result, read as (4, 3, 4, 4), has [a, b, i, j] = Σ w P_ab h_i h_j for a < 3, and [3, b, 3, j] =
    Σ w (P (goal - moved))_b h_j. An empty `precision` stands for identities.
    """
    count, last = len(moved), moved.shape[1] - 1
    sums, factors, terms = np.empty((12, 16)), np.empty((9, _BLOCK)), np.empty((10, _BLOCK))
    for k in range(12 * 16):
        sums[k >> 4, k & 15] = 0.0
    deep = last - 1.0  # 0 in 2-D, where the third axis reads the second
    for start in range(0, count, _BLOCK):
        size = 0
        for i in range(start, min(start + _BLOCK, count)):
            w = weights[i]
            if w == 0:
                continue
            a, b, c, d, e, f = w, 0.0, 0.0, w, 0.0, w * deep
            if len(precision):
                a, b, c = w * precision[i, 0, 0], w * precision[i, 0, 1], f * precision[i, 0, last]
                d, e, f = w * precision[i, 1, 1], f * precision[i, 1, last], f * precision[i, last, last]
            x, y, z = goals[i, 0] - moved[i, 0], goals[i, 1] - moved[i, 1], goals[i, last] - moved[i, last]
            factors[0, size], factors[1, size], factors[2, size] = a, b, c
            factors[3, size], factors[4, size], factors[5, size] = d, e, f
            factors[6, size], factors[7, size] = a * x + b * y + c * z, b * x + d * y + e * z
            factors[8, size] = c * x + e * y + f * z
            x, y, z = moved[i, 0] - centre[0], moved[i, 1] - centre[1], (moved[i, last] - centre[last]) * deep
            terms[0, size], terms[1, size], terms[2, size], terms[3, size] = x * x, x * y, x * z, y * y
            terms[4, size], terms[5, size], terms[6, size], terms[7, size] = y * z, z * z, x, y
            terms[8, size], terms[9, size] = z, 1.0
            size += 1
        # Only the distinct entries of P and h hᵀ are summed, along rows that vectorise.
        for row in range(0, 9, 3):
            for column in range(6 * (row == 6), 10):
                a = b = c = 0.0
                for i in range(size):
                    w = terms[column, i]
                    a, b, c = (
                        a + w * factors[row, i],
                        b + w * factors[row + 1, i],
                        c + w * factors[row + 2, i],
                    )
                sums[row, column] += a
                sums[row + 1, column] += b
                sums[row + 2, column] += c
    whole = np.empty((12, 16))
    for k in range(12 * 16):
        whole[k >> 4, k & 15] = sums[_FACTORS[k >> 4], _TERMS[k & 15]]
    return whole


@kernel
def nearest_rotations(matrices: Array) -> None:
    """Replace each of the (N, D, D) matrices by the rotation that is nearest to it."""
    for i in range(len(matrices)):
        _nearest_rotation(matrices[i])
