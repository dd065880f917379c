"""The motions that two surfaces leave open, and their names."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...cloud import Array
from ...models.motion import generators

if TYPE_CHECKING:
    from ..refinement.equations import Equations

_CHANCE = 5.0  # in standard deviations of what the normals' noise gives
_SHARED = 0.1  # of that noise, which two clouds may have in common where their sampling patterns coincide
_FLOOR = 1e-6  # slopes of a thousandth hold nothing
_FIRM = 0.02  # and those of eight degrees hold the pose, however rough the surface
_VAGUE, _LENT = 0.002, 10.0  # a normal's variance, and times the other's
_SPARSE = 4.0  # times the other cloud's spacing
_CROWD = 3.0  # neighbouring quadrics share points, so about this many count as one


class NullSpace(NamedTuple):
    """Motions as parameter vectors of `models.motion`, about `centre`. Each moves the overlap by 1.

    Attributes:
        free: (K, F) those that only slide the surfaces along themselves.
        firm: (K, G) the others that no lock holds, the least resisted first.
        stiffness: (G,) the mean squared slope that resists each of those.
        metric: (K, K) the mean squared distance that a motion moves the overlap.
    """

    free: Array
    firm: Array
    stiffness: Array
    centre: Array
    metric: Array

    def in_words(self) -> tuple[str, ...]:
        return in_words(self.free, self.metric, len(self.centre)) if self.free.size else ()


def null_space(equations: "Equations", weights: Array, allowed: Array) -> NullSpace:
    """Split the `allowed` motions (K, A) into those that the equations, so weighted, hold or leave open.

    Noise tilts normals, so that even a plane seems to resist sliding. The two clouds' noise is independent,
    so the product of their normals has only the true slopes in it, however gentle.
    """
    found, rows, weights = equations.residuals, equations.rows, weights / weights.sum()
    metric = equations.metric(weights)
    unit = allowed @ np.linalg.inv(np.linalg.cholesky(allowed.T @ metric @ allowed)).T
    tilts, partner_tilts = found.own.tilt[rows], found.partners.tilt[rows]
    normals, partner_normals = found.normals.take(rows, axis=0), found.partner_normals.take(rows, axis=0)
    # Too sparse a sample, or one over the corner of a mesh, has no normal of its own to check the other's.
    sparse = found.exact or (found.own.spacing > _SPARSE * found.spacings)[rows]
    lent = sparse & (tilts > _VAGUE + _LENT * partner_tilts)
    normals[lent], tilts = partner_normals[lent], np.where(lent, partner_tilts, tilts)
    own, other = unit.T @ equations.along(normals), unit.T @ equations.along(partner_normals)
    cross = (own * weights) @ other.T
    stiffness, axes = np.linalg.eigh((cross + cross.T) / 2)
    products, squares = tilts * partner_tilts, weights * weights
    chance = (
        squares @ products
        + np.maximum((axes.T @ other) ** 2 - partner_tilts, 0.0) @ (squares * tilts) * found.exact
    )
    shared = (weights * np.where(lent, 2.0, _SHARED)) @ np.sqrt(products)
    least = np.minimum(_FLOOR + _CHANCE * np.sqrt(_CROWD * chance) + shared, _FIRM)
    motions, held = unit @ axes, stiffness > least
    return NullSpace(motions[:, ~held], motions[:, held], stiffness[held], equations.centre, metric)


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
