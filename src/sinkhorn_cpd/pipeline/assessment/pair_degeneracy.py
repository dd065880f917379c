"""How firmly paired rows hold a pose. Outliers come with the weight 0."""

import numpy as np

from ...cloud import Array
from ...kernels.fitting import move
from ...models.motion import generators, normal_equations
from ...solvers.pairs import Pairs
from ...transforms import Linear
from .degeneracy import direction, in_words

_LOOSE = 0.1  # in radians or radii: a motion with a larger standard deviation is free
_DOUBT = 2  # equations: so few residuals can be small by luck
_UNSEEN = 1e-10
_SAMPLE = 4096


def pair_covariance(pairs: Pairs, pose: Linear, rmse: float) -> Array:
    """Return the covariance of a small rigid motion after `pose`, turning about the source's moved centre.

    The weights count as inverse variances up to one factor, which the residuals give. Locked parts are 0.
    There must be more equations than free parameters.
    """
    information, basis = _information(pairs, pose, pose.translation)
    parts = _parameters(generators(pairs.dimension), basis)
    variance = rmse**2 * pairs.weights.sum() / (pairs.equations - len(basis))
    return variance * parts @ np.linalg.pinv(information, hermitian=True) @ parts.T


def free_motions(pairs: Pairs, pose: Linear, rmse: float) -> tuple[str, ...]:
    """Name the motions that the pairs do not resist, or resist only through their own noise."""
    some = pairs
    if len(pairs) > _SAMPLE:
        some = (pairs if pairs.weights.all() else pairs.only(np.flatnonzero(pairs.weights))).sample(_SAMPLE)
    mass, dimension = some.weights.sum(), pairs.dimension
    information, basis = _information(some, pose, pose.apply(some.weights @ some.source / mass))
    if not len(basis):
        return ()
    stiffness, axes = np.linalg.eigh(information / mass)
    least = rmse**2 / max(pairs.equations - len(basis) - _DOUBT, 1) / _LOOSE**2
    # A turn or a stretch that only the points' own scatter resists is free too.
    turning = np.square(np.tensordot(axes.T, basis[:, :, :-1], 1)).sum(axis=(1, 2)) > 0.5
    free = np.tensordot(axes.T[stiffness < np.maximum(max(least, _UNSEEN), turning * rmse**2 / 2)], basis, 1)
    if not len(free):
        return ()
    if pairs.kind == "affine":
        return (f"a stretch along {direction(np.linalg.svd(free.reshape(-1, dimension + 1)[:, :-1])[2][0])}",)
    whole = generators(dimension, pairs.kind == "similarity")
    return in_words(_parameters(whole, free), np.eye(len(whole)), dimension)


def _parameters(whole: Array, motions: Array) -> Array:
    """Return (K, F): the parts of F motions along each of the K motions of `whole`."""
    return np.tensordot(whole, motions, ([1, 2], [1, 2])) / np.square(whole).sum(axis=(1, 2))[:, None]


def _information(pairs: Pairs, pose: Linear, centre: Array) -> tuple[Array, Array]:
    """Return the normal matrix of the motions that the model allows, and those motions."""
    basis = generators(pairs.dimension, pairs.kind == "similarity")
    if pairs.kind == "affine":
        basis = np.eye(pairs.freedom).reshape(-1, pairs.dimension, pairs.dimension + 1)
    elif pairs.model.locks:
        basis = basis[pairs.model.locks.free]
    moved = move(pairs.source, pose.matrix)
    return normal_equations(moved, pairs.target, pairs.weights, pairs.precision, centre, basis)[0], basis
