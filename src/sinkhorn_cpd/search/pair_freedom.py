"""How firmly paired rows hold a pose. Outliers come with the weight 0."""

import math

import numpy as np

from ..cloud import Array
from ..kernels.fitting import move
from ..models.motion import generators, normal_equations
from ..solvers.pairs import Pairs
from ..transforms import Linear

_LOOSE = 0.1  # in radians or radii: a motion with a larger standard deviation is free
_DOUBT = 2  # equations: so few residuals can be small by luck
_UNSEEN = 1e-10


def pair_covariance(pairs: Pairs, pose: Linear, rmse: float) -> Array:
    """Return the covariance of a small rigid motion after `pose`, turning about the source's moved centre.

    The weights count as inverse variances up to one factor, which the residuals give. Locked parts are 0.
    """
    information, basis = _information(pairs, pose, pose.translation)
    rigid = generators(pairs.dimension)
    parts = np.tensordot(rigid, basis, ([1, 2], [1, 2])) / np.square(rigid).sum(axis=(1, 2))[:, None]
    spare = _spare(pairs, len(basis))
    variance = rmse**2 * pairs.weights.sum() / spare if spare > 0 else math.nan
    return variance * parts @ np.linalg.pinv(information, hermitian=True) @ parts.T


def free_motions(pairs: Pairs, pose: Linear, rmse: float) -> tuple[str, ...]:
    """Name the motions that the pairs do not resist, or resist only through their own noise."""
    some = pairs.only(np.flatnonzero(pairs.weights)).sample(4096) if len(pairs) > 4096 else pairs
    mass, dimension = some.weights.sum(), pairs.dimension
    information, basis = _information(some, pose, pose.apply(some.weights @ some.source / mass))
    stiffness, axes = np.linalg.eigh(information / mass)
    least = rmse**2 / max(_spare(pairs, len(basis)) - _DOUBT, 1) / _LOOSE**2
    words = []
    for value, axis in zip(stiffness, axes.T, strict=True):
        motion = np.tensordot(axis, basis, 1) if value < max(least, rmse**2 / 2, _UNSEEN) else None
        if motion is None:
            break
        linear, shift = motion[:, :-1], motion[:, -1]
        if np.linalg.norm(shift) > np.linalg.norm(linear):
            words += [f"a shift along {_direction(shift)}"] * bool(value < max(least, _UNSEEN))
        elif pairs.kind == "affine":
            words.append(f"a stretch along {_direction(np.linalg.svd(linear)[2][0])}")
        else:
            turn = (linear - linear.T)[[2, 0, 1], [1, 2, 0]] if dimension == 3 else np.array([0, 0, 1.0])
            words.append(f"a turn about {_direction(turn)}" if turn.any() else "the scale")
    return tuple(dict.fromkeys(words))


def _information(pairs: Pairs, pose: Linear, centre: Array) -> tuple[Array, Array]:
    """Return the normal matrix of the motions that the model allows, and those motions."""
    basis = generators(pairs.dimension, pairs.kind == "similarity")
    if pairs.kind == "affine":
        basis = np.eye(pairs.freedom).reshape(-1, pairs.dimension, pairs.dimension + 1)
    elif pairs.model.locks:
        basis = basis[pairs.model.locks.free]
    moved = move(pairs.source, pose.matrix)
    return normal_equations(moved, pairs.target, pairs.weights, pairs.precision, centre, basis)[0], basis


def _spare(pairs: Pairs, parameters: int) -> int:
    """Return the number of equations beyond those that the parameters use up."""
    if pairs.precision is not None:
        return round(np.einsum("ijj->", pairs.precision)) - parameters
    return int(np.count_nonzero(pairs.weights)) * pairs.dimension - parameters


def _direction(vector: Array) -> str:
    vector = vector / np.linalg.norm(vector) * np.sign(vector[abs(vector).argmax()])
    return f"({', '.join(f'{round(value, 2) + 0.0:g}' for value in vector)})"
