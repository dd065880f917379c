"""The motions that two surfaces leave free."""

import math
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..models.motion import generators, motion_matrix, normal_equations
from ..recipes.base import Problem
from ..transforms import Linear
from .pairing import COARSE, Pairing
from .surfaces import PARAMETERS

_LOOSE_TURN = math.radians(0.45)  # a standard deviation that puts one pose in twenty a degree off
_UNEVEN = 2.5  # such a turn is weak if it is this many times as uncertain as the firmest
_MISFIT = 1.65  # the errors of real poses over what independent residuals would give
_NOISE = 0.2  # noise tilts normals by a variance of about this share of 1 - flatness
_BLUR = 0.005  # 1 - flatness of a perfect plane
_FLOOR = 2e-4  # slopes of under a degree hold nothing
_FIRM = 3e-3  # and those of over three degrees hold the pose, however rough the surface


class Freedom(NamedTuple):
    """Motions as parameter vectors of `models.motion`, about `centre`.

    Attributes:
        free: (K, F) those that only slide the surfaces along themselves.
        loosest: (K,) the least resisted one.
        metric: (K, K) the mean squared distance that a motion moves the source.
        play: In cells, how far the least resisted motion goes before it doubles the residuals.
        excess: The residuals between the surfaces, over their own roughness.
        information: (K, K) the normal equations over the variance of the residuals.
    """

    free: Array
    loosest: Array
    centre: Array
    metric: Array
    play: float
    excess: float
    information: Array

    def covariance(self) -> Array:
        """Return a rough covariance about `centre`, at hardly any cost."""
        return _MISFIT**2 * np.linalg.pinv(self.information, hermitian=True)

    def moved(self, pose: Array, motion: Array) -> Array:
        """Apply a motion of any size as many short ones, which stay on a curved surface."""
        return np.linalg.matrix_power(motion_matrix(motion / 4096, self.centre), 4096) @ pose


def loose_turn(covariance: Array, slack: float = 1.0, hint: bool = False) -> Array | None:
    """Return the standard deviation of a turn in 3-D that is far less certain than others, as a vector.

    For a `hint`, the turn need not stand out as far.
    """
    if len(covariance) < 6:
        return None
    variances, axes = np.linalg.eigh(covariance[3:6, 3:6])
    loose = variances[-1] > max((slack * _LOOSE_TURN) ** 2, (0.6 if hint else 1) * _UNEVEN**2 * variances[0])
    return axes[:, -1] * math.sqrt(variances[-1]) if loose else None


def open_parameters(problem: Problem) -> Array:
    """Return the rows of the parameter vector that no lock holds."""
    count, locks = len(generators(problem.source.dimension, problem.kind != "rigid")), problem.model.locks
    return np.flatnonzero(locks.free) if locks else np.arange(count)


def freedom(problem: Problem, pairing: Pairing, pose: Array, equations: Array) -> Freedom:
    """Find the free motions from the normal `equations` of `pose` on the coarse views."""
    source, target = pairing.views(COARSE)
    dimension, scaled, rows = pairing.dimension, problem.kind != "rigid", open_parameters(problem)
    basis, columns = generators(dimension, scaled), PARAMETERS[dimension] + [6] * scaled
    smaller, points = (
        (source, Linear(pose).apply(source.points)) if len(source) < len(target) else (target, target.points)
    )
    weights = smaller.weights / smaller.weights.sum()
    centre = weights @ points
    mass = np.trace(equations[:3, :3]) + 1e-12
    # The equations turn about the origin.
    about = np.eye(len(basis))
    about[:dimension] -= (basis[:, :, :-1] @ centre).T
    stiffness = about.T @ equations[np.ix_(columns, columns)] @ about / mass
    metric = normal_equations(points, points, weights, None, centre, basis)[0]
    metric += np.diag([0.0] * dimension + [0.1 * target.size**2] * (len(basis) - dimension))
    roughness = max(view.roughness for view in (source, target))
    residual = float(np.sqrt(equations[7, 7] / mass)) / target.size
    if not len(rows):
        return Freedom(
            np.zeros((len(basis), 0)), np.zeros(len(basis)), centre, metric, 0.0, 0.0, np.zeros_like(metric)
        )
    unit = np.linalg.inv(np.linalg.cholesky(metric[np.ix_(rows, rows)])).T
    shares, axes = np.linalg.eigh(unit.T @ stiffness[np.ix_(rows, rows)] @ unit)
    free = np.zeros((len(basis), len(rows)))
    free[rows] = unit @ axes
    own = max(roughness - _BLUR, 0.0)
    return Freedom(
        free[
            :,
            shares
            < min(_FLOOR + _NOISE * own, _FIRM + own / 40, 2 * _FIRM) * pairing.surfaces / target.gain**2,
        ],
        free[:, 0],
        centre,
        metric,
        residual / np.sqrt(max(shares[0], 1e-12)),
        residual / np.sqrt(own + 1e-4),
        stiffness * mass / max(residual * target.size, 1e-12) ** 2,
    )


def in_words(motions: Array, metric: Array, dimension: int) -> tuple[str, ...]:
    """Name a basis of the span of `motions` (K, F): shifts first, along the axes where that is possible."""
    turns = len(generators(dimension))
    motions = np.linalg.qr(motions * np.sqrt(np.diag(metric))[:, None])[0]
    # Combinations with hardly any turn in them are shifts.
    shares, mixes = np.linalg.eigh(motions[dimension:].T @ motions[dimension:])
    shifts, others = motions @ mixes[:, shares < 0.03], motions @ mixes[:, shares >= 0.03]
    words = [f"a shift along {direction(axis)}" for axis in _along_axes(shifts[:dimension])]
    for axis in _along_axes(others[dimension:] / np.sqrt(np.diag(metric))[dimension:, None]):
        turn = axis[: turns - dimension]
        named = direction(turn) if dimension == 3 and turn.any() else "z"
        words.append(f"a turn about {named}" if turn @ turn > 0.5 else "the scale")
    return tuple(words)


def direction(vector: Array) -> str:
    """Name an axis, or give the unit vector."""
    axis = int(abs(vector).argmax())
    vector = vector / np.linalg.norm(vector) * np.sign(vector[axis])
    return "xyz"[axis] if vector[axis] > 0.998 else f"({', '.join(f'{round(v, 2) + 0.0:g}' for v in vector)})"


def _along_axes(vectors: Array) -> list[Array]:
    """Return an orthonormal basis of the columns' span, each as near to an axis as can be."""
    basis = np.linalg.qr(vectors)[0]
    projector, found = basis @ basis.T, []
    for _ in range(basis.shape[1]):
        column = projector[np.diag(projector).round(2).argmax()]
        found.append(column / np.linalg.norm(column))
        projector = projector - np.outer(found[-1], found[-1])
    return found
