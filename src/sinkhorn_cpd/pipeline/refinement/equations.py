"""Residuals as linear functions of a small motion of the source."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.surface import Quadrics, quantile
from ...kernels.surface_fit import plane_slopes, trust_pairs
from ...models.motion import generators, normal_equations
from .patches import Patches
from .residuals import Residuals, dot
from .samples import CORNER, SPARSER

CUTOFF = 4.0  # in standard deviations: a residual this large counts a quarter
_KEPT = 0.835  # of the variance of Gaussian residuals, under those weights
_DRIFT = 4.0  # real ground strays from its tangent plane by this many times what the normal's noise explains
_DETAIL = 0.25  # if two clouds' heights above their quadrics correlate this much, they are shape, not noise
_OFFSET = 0.1  # in spacings: where all pairs are offset by this much, that detail counts half
_ALIKE = 0.8  # of the pairs' squared offsets is then common to all; points past an edge give less
_SPARSE = 4.0  # times the other cloud's spacing: the normals of such points cannot check the other's
_VAGUE = 0.002  # nor can one whose variance is this much over ten times the other's


class Slopes(NamedTuple):
    """How each gap grows with each parameter (K, N), by the sample's normals and by the partners'.

    Attributes:
        tilts, partner_tilts: (N,) the variances of those normals.
        lent: (N,) the points that take the partner's normal, being too sparse or on the corner of a mesh.
    """

    own: Array
    partner: Array
    tilts: Array
    partner_tilts: Array
    lent: Array

    def product(self, weights: Array) -> Array:
        """Return (K, K) normal equations in which the two clouds' independent noise averages out."""
        cross = (self.own * weights) @ self.partner.T
        return (cross + cross.T) / 2


@dataclass(frozen=True, eq=False)
class Equations:
    """The sample's points that have a partner. Each asks that `motion @ jacobian + gaps` be 0.

    Motions are the parameter vectors of `models.motion`, about `centre`.

    Attributes:
        rows: (N,) which of the residuals they are.
        arms: (N, D) from the centre to each point.
        jacobian: (K, N) how each gap grows with each parameter.
        gaps: (N,) of the source from the target.
        variances: (N,) as the clouds predict them, up to a common factor.
        trust: (N,) about 1 if the partner is the same piece of surface, whatever the gap; times the weights.
    """

    residuals: Residuals
    rows: Array
    centre: Array
    arms: Array
    jacobian: Array
    gaps: Array
    variances: Array
    trust: Array

    @classmethod
    def of(cls, found: Residuals, scaled: bool, slack: float = 0.0) -> "Equations | None":
        """State the equations of a pose that may be `slack` off, or return None if there are hardly any."""
        rows = np.flatnonzero(found.along < np.inf)
        trust, columns = np.empty(len(rows)), (tuple(found.own), tuple(found.partners))
        trust_pairs(*columns, rows, found.distances, found.along, found.spacings, float(slack), trust)
        if trust.sum() < 3:
            return None
        own, other, distances = found.own, found.partners, found.distances[rows]
        if len(rows) < len(found.along):
            own, other = own.take(rows), other.take(rows)
        weights = own.weights * other.weights
        trust *= weights * (trust.sum() / (trust @ weights))
        gaps, variances = (
            _on_mesh(own, distances, trust)
            if found.exact
            else _between(own, other, distances, trust, found.drift[rows], _usable_detail(found, trust, rows))
        )
        # So few neighbours measure a variance poorly. One that is small by chance must not rule.
        variances = variances + max(quantile(variances, 0.25), 1e-14)
        centre = trust @ own.points / trust.sum()
        arms = own.points - centre
        jacobian = plane_jacobian(arms, found.directions, rows, scaled)
        return cls(found, rows, centre, arms, jacobian, -gaps if found.swapped else gaps, variances, trust)

    @cached_property
    def slopes(self) -> Slopes:
        """The Jacobian by each cloud's own normals."""
        found, rows = self.residuals, self.rows
        tilts, partner_tilts = found.own.tilt[rows], found.partners.tilt[rows]
        sparse = found.exact or (found.own.spacing > _SPARSE * found.spacings)[rows]
        lent = sparse & (tilts > _VAGUE + 10 * partner_tilts)
        own = plane_jacobian(self.arms, found.normals, rows, self.scaled)
        partner = (
            self.jacobian
            if found.exact
            else plane_jacobian(self.arms, found.partner_normals, rows, self.scaled)
        )
        if lent.any():
            own, tilts = np.where(lent, partner, own), np.where(lent, partner_tilts, tilts)
        return Slopes(own, partner, tilts, partner_tilts, lent)

    def response(self, weights: Array, hessian: Array, motions: Array, least: float) -> Array:
        """Return the part of the `hessian` (G, G) of `motions` (K, G) that is not the normals' noise.

        It is how the gaps respond to a motion once they have found new partners: at `least` this share of it.
        """
        if self.residuals.exact:
            return hessian
        root = np.linalg.cholesky(hessian)
        unit = np.linalg.solve(root, motions.T)
        shares, axes = np.linalg.eigh(unit @ self.slopes.product(weights) @ unit.T)
        return root @ axes * np.clip(shares, least, 1.0) @ (root @ axes).T

    @property
    def scaled(self) -> bool:
        return len(self.jacobian) > len(generators(len(self.centre)))

    @property
    def trusted(self) -> Array:
        return self.trust >= min(0.5, self.trust.max())

    @cached_property
    def patches(self) -> Patches:
        return Patches.of(self.arms, self.trust)

    @cached_property
    def usual_variance(self) -> float:
        return quantile(self.variances)

    def metric(self, weights: Array) -> Array:
        """Return (K, K): the mean squared distance that a motion moves the points."""
        basis, origin = generators(len(self.centre), self.scaled), np.zeros(len(self.centre))
        metric = normal_equations(self.arms, self.arms, weights / weights.sum(), None, origin, basis)[0]
        return metric + 1e-12 * np.eye(len(basis))

    def weighed(self, gaps: Array, factor: float | Array, slack: float = 0.0) -> tuple[Array, Array, float]:
        """Return the weights (N,) of Geman and McClure's loss, those times the variances, and a new factor.

        The variances count `factor` times, and the pose may be `slack` off.
        """
        variances, squares = factor * self.variances + slack * slack, gaps * gaps
        shares = self.trust / (1 + squares / (CUTOFF**2 * variances)) ** 2
        count = shares.sum()
        spare = max(count - len(self.jacobian), count / 4)
        return (
            shares / variances,
            shares,
            max(float(shares @ (squares / self.variances)) / (_KEPT * spare), 1e-12),
        )

    def after(self, gaps: Array) -> "Equations":
        """Return the equations after a motion so small that it changed only the gaps."""
        distances = self.residuals.distances.copy()
        distances[self.rows] += self.gaps - gaps if self.residuals.swapped else gaps - self.gaps
        return replace(self, gaps=gaps, residuals=replace(self.residuals, distances=distances))


def _usable_detail(found: Residuals, trust: Array, rows: Array) -> float:
    """Return from 0 to 1 how far the heights above the quadrics may count.

    Between two grids all pairs are offset alike, so the slope of that detail does not average out.
    """
    weights = np.zeros(len(found.along))
    weights[rows] = trust / (found.spacings[rows] * trust.sum())
    offsets = found.points - found.partners.points
    shared = weights @ offsets - (weights * dot(offsets, found.directions)) @ found.directions
    square = float(shared @ shared)
    alike = square * trust.sum() > _ALIKE * (trust @ found.along[rows] ** 2)
    return 0.0 if found.crowded else 1 / (1 + alike * square / _OFFSET**2)


def _between(
    own: Quadrics, other: Quadrics, distances: Array, trust: Array, drift: Array, usable: float
) -> tuple[Array, Array]:
    """Return the gaps between two clouds, and their variances.

    Between the fitted surfaces there is less noise than between the points, but also less detail.
    """
    smooth = own.spacing < SPARSER * other.spacing
    blur, noise, drift = own.blur + other.blur, own.noise + other.noise, _DRIFT * drift
    a, b = own.heights / np.sqrt(own.noise), other.heights / np.sqrt(other.noise)
    shares = trust * smooth / (noise + drift + quantile(noise, 0.25))
    likeness = (shares * a) @ b / np.sqrt((shares * a) @ a * ((shares * b) @ b) + 1e-300)
    detail = usable * min(max(likeness / _DETAIL, 0.0), 1.0)
    variances = np.where(smooth, blur + detail * (noise / 4 - blur), other.noise) + drift
    return distances + smooth * (own.heights + detail * (other.heights - own.heights)), variances


def _on_mesh(own: Quadrics, distances: Array, trust: Array) -> tuple[Array, Array]:
    """Return the gaps from a mesh, and their variances. On corners and thin walls points are not smoothed."""
    usual = quantile(own.noise)
    smooth = own.noise < CORNER * usual
    heights = own.heights * smooth
    # Heights that the distances do not show are no noise: the points are too sparse for the shape.
    if -(trust * heights) @ distances < (trust * heights) @ heights / 2:
        return distances, np.full(len(distances), usual)
    return distances + heights, np.where(smooth, own.blur + 0.2 * usual, usual)


def plane_jacobian(arms: Array, normals: Array, rows: Array, scaled: bool) -> Array:
    """Return (K, N): how fast each parameter moves the ends of `arms` along some `rows` of the normals."""
    out = np.empty((len(generators(arms.shape[1], scaled)), len(rows)))
    plane_slopes(arms, normals, rows, out)
    return out
