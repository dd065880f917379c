"""The motions that two surfaces leave open, and their names."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.surface import quantile
from ...models.motion import generators
from ..refinement.equations import Equations

_CHANCE = 4.0  # in standard deviations of what the normals' noise gives
_SHARED = 0.3  # of that noise, which two clouds may have in common where their sampling patterns coincide
_FLOOR = 1e-6  # slopes of a thousandth hold nothing
_FIRM = 0.02  # and those of eight degrees hold the pose, however rough the surface
_STEEP = 0.02  # a pair of normals with this variance counts half, as in a tree
_WEAK = 0.01  # a motion with less stiffness is held by one point in a hundred
_PATTERN = 0.008  # coinciding sweeps of bare corridors reach 0.006, and those with cabinets mostly 0.02
_MISFIT, _APART = (
    10.0,
    0.6,
)  # times the usual noise, over a corner; in spacings, for points that do not coincide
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

    @property
    def weak(self) -> int:
        """How many motions are open, or held by only a few points."""
        return self.free.shape[1] + int(np.count_nonzero(self.stiffness < _WEAK))

    def in_words(self) -> tuple[str, ...]:
        return in_words(self.free, self.metric, len(self.centre)) if self.free.size else ()


def null_space(equations: Equations, shares: Array, allowed: Array) -> NullSpace:
    """Split the `allowed` motions (K, A) into those that `shares` (N,) of the equations hold, and the rest.

    Noise tilts normals, so that even a plane seems to resist sliding. The two clouds' noise is independent,
    so the product of their normals has only the true slopes in it, however gentle.
    """
    slopes = equations.slopes
    tilts = slopes.tilts + slopes.partner_tilts
    weights = shares / (1 + tilts / _STEEP)
    weights /= weights.sum()
    metric = equations.metric(weights)
    unit = allowed @ np.linalg.inv(np.linalg.cholesky(allowed.T @ metric @ allowed)).T
    product = unit.T @ slopes.product(weights) @ unit
    partner = unit.T @ slopes.partner if equations.residuals.exact else None
    stiffness, axes = np.linalg.eigh(product if partner is None else (partner * weights) @ partner.T)
    motions, products, squares = unit @ axes, slopes.tilts * slopes.partner_tilts, weights * weights
    chance = squares @ products
    if partner is not None:  # a mesh's slopes count if the scan shares them, and not as facets of a curve
        stiffness = np.minimum(stiffness, np.diag(axes.T @ product @ axes))
        chance = (axes.T @ partner) ** 2 @ (squares * slopes.tilts)
    shared = (weights * np.where(slopes.lent, 2.0, _SHARED)) @ np.sqrt(products)
    least = np.minimum(_FLOOR + _CHANCE * np.sqrt(_CROWD * chance) + min(shared, _PATTERN / 2), _FIRM)
    held = stiffness > least
    if partner is None and len(equations.centre) == 3 and (held & (stiffness < _PATTERN)).any():
        apart = np.diag(motions.T @ slopes.product(weights * _independent(equations)) @ motions)
        held &= (stiffness > _PATTERN) | (apart > least)
    return NullSpace(motions[:, ~held], motions[:, held], stiffness[held], equations.centre, metric)


def _independent(equations: Equations) -> Array:
    """Return from 0 to 1 how far the errors of each pair's two normals are independent.

    A quadric over a corner leans as its points happen to lie. Where those coincide, as a lidar's rings do at
    no motion, both lean alike.
    """
    found, rows = equations.residuals, equations.rows
    ratios = found.own.noise[rows] / quantile(found.own.noise[rows])
    return np.where(
        (ratios > _MISFIT) | (ratios < _MISFIT**-2), np.minimum(found.along[rows] / _APART, 1.0) ** 2, 1.0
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
