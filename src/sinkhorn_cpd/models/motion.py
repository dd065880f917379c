"""Small motions as parameter vectors: shifts, then turns about a centre, then the logarithm of a scale."""

import math
from functools import cache

import numpy as np

from ..cloud import Array
from ..kernels.fitting import affine_equations

NAMES = {2: ("tx", "ty", "rz"), 3: ("tx", "ty", "tz", "rx", "ry", "rz")}
IN_SPACE = {2: [0, 1, 5], 3: [0, 1, 2, 3, 4, 5]}  # where those parameters stand among the ones of 3-D
_LARGEST_GROWTH = 30.0  # the logarithm of a scale; a step from hopeless matches can be any size
_IDENTITIES = np.empty((0, 0, 0))


@cache
def generators(dimension: int, scaled: bool = False) -> Array:
    """Return (K, D, D + 1): how a point (p - centre, 1) moves with each parameter."""
    planes = [(1, 2), (2, 0), (0, 1)] if dimension == 3 else [(0, 1)]
    basis = np.zeros((dimension + len(planes) + scaled, dimension, dimension + 1))
    basis[:dimension, :, -1] = np.eye(dimension)
    for k, (i, j) in enumerate(planes, dimension):
        basis[k, j, i], basis[k, i, j] = 1, -1
    if scaled:
        basis[-1, :, :-1] = np.eye(dimension)
    return basis


def normal_equations(
    moved: Array, goals: Array, weights: Array, precision: Array | None, centre: Array, basis: Array
) -> tuple[Array, Array]:
    """Return the Gauss-Newton matrix (K, K) and right-hand side (K,) for the motions in `basis`."""
    sums = affine_equations(moved, goals, weights, _IDENTITIES if precision is None else precision, centre)
    sums = sums.reshape(4, 3, 4, 4)
    if moved.shape[1] == 2:
        basis = np.insert(np.insert(basis, 2, 0, axis=1), 2, 0, axis=2)
    flat = basis.reshape(len(basis), 12)
    return flat @ sums[:3].transpose(0, 2, 1, 3).reshape(12, 12) @ flat.T, flat @ sums[3, :, 3].ravel()


def motion_matrix(parameters: Array, centre: Array) -> Array:
    """Return the homogeneous matrix of a parameter vector."""
    dimension = len(centre)
    count = len(NAMES[dimension])
    turn = parameters[dimension:count]
    cross = (turn @ generators(dimension)[dimension:, :, :-1].reshape(len(turn), -1)).reshape(dimension, -1)
    angle = math.sqrt(turn @ turn) or 1e-300
    matrix = np.eye(dimension + 1)
    linear = matrix[:-1, :-1]
    linear += math.sin(angle) / angle * cross + 2 * (math.sin(angle / 2) / angle) ** 2 * cross @ cross
    if len(parameters) > count:
        linear *= math.exp(min(max(parameters[count], -_LARGEST_GROWTH), _LARGEST_GROWTH))
    matrix[:-1, -1] = parameters[:dimension] + (centre - linear @ centre)
    return matrix


def motion_parameters(matrix: Array, centre: Array, scaled: bool = False) -> Array:
    """Return the parameter vector of a proper rigid or similarity matrix: the inverse of `motion_matrix`."""
    linear = matrix[:-1, :-1]
    scale = math.hypot(*linear[:, 0])
    if len(centre) == 2:
        turn = np.array([math.atan2(linear[1, 0], linear[0, 0])])
    else:
        from scipy.spatial.transform import Rotation

        turn = Rotation.from_matrix(linear / scale).as_rotvec()
    return np.concatenate([linear @ centre - centre + matrix[:-1, -1], turn, [math.log(scale)] * scaled])


def recentred(count: int, old: Array, new: Array) -> Array:
    """Return the matrix that restates `count` parameters of a small motion about `old` as one about `new`."""
    dimension, matrix = len(old), np.eye(count)
    matrix[:dimension] += (generators(dimension, True)[:count, :, :-1] @ (new - old)).T
    return matrix


def reflection(normal: Array, centre: Array) -> Array:
    """Return the homogeneous matrix of the mirror through `centre` with this unit `normal`."""
    matrix = np.eye(len(centre) + 1)
    matrix[:-1] -= 2 * np.outer(normal, [*normal, -normal @ centre])
    return matrix


def moment_axes(points: Array) -> Array:
    """Return (D + 1, D + 1) A, such that |(M - N) A| is the RMS distance between the points under M and N."""
    padded = np.column_stack([points, np.ones(len(points))])
    spreads, axes = np.linalg.eigh(padded.T @ padded / len(points))
    return axes * np.sqrt(spreads.clip(0))
