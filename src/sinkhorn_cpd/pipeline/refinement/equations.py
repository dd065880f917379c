"""Residuals as linear functions of a small motion of the source."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...cloud import Array
from ...geometry.surface import quantile
from ...models.motion import generators, normal_equations
from .residuals import SPARSER, Residuals, dot

CUTOFF = 4.0  # in standard deviations: a residual this large counts a quarter
_KEPT = 0.835  # of the variance of Gaussian residuals, under those weights
_EDGE = 1.3  # in spacings: a random surface leaves one point in 200 this far from the nearest
_SKEW = 0.25  # two normals whose squared sine is this much more than their noise are of different faces
_LAYER = 0.1  # noise over squared spacing: in so thick a layer, such as a tree, every direction is along it
_DRIFT = 4.0  # real ground strays from its tangent plane by this many times what the normal's noise explains
_DETAIL = 0.25  # if two clouds' heights above their quadrics correlate this much, they are shape, not noise
_CORNER = 3.0  # times the usual noise: a quadric that fits worse lies over a corner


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
        whole = len(rows) == len(found.along)
        own, other = (
            (found.own, found.partners) if whole else (found.own.take(rows), found.partners.take(rows))
        )
        distances, spacings, tilts = found.distances[rows], found.spacings[rows], own.tilt + other.tilt
        layer = (
            np.minimum(other.noise / (_LAYER * spacings**2), 1.0)
            * ((distances + other.heights) / spacings) ** 2
        )
        edge = (found.along[rows] ** 2 + layer) / (_EDGE + slack / spacings) ** 2
        skew = ((1 - dot(own.normals, other.normals) ** 2) / (_SKEW + 4 * tilts)) ** 2
        trust = (tilts < 2) / ((1 + edge * edge * edge) * (1 + skew * skew))
        if trust.sum() < 3:
            return None
        weights = own.weights * other.weights
        trust *= weights * (trust.sum() / (trust @ weights))
        if found.exact:
            usual = _CORNER * quantile(own.noise, 0.25)
            smooth = own.noise < _CORNER * usual
            variances = np.where(smooth, own.blur, usual)
            # Of points too sparse to describe the surface, the heights are no noise.
            heights = own.heights * smooth
            variances = np.minimum(variances, usual)
            share = np.clip(
                -(trust * heights) @ np.clip(distances, -1e9, 1e9) / ((trust * heights) @ heights + 1e-300),
                0,
                1,
            )
            gaps = distances + share * heights if share > 0.5 else distances
            variances = variances if share > 0.5 else np.full(len(rows), usual)
        else:
            smooth = own.spacing < SPARSER * other.spacing
            variances = np.where(smooth, own.blur + other.blur, other.noise) + _DRIFT * found.drift[rows]
            a, b = own.heights / np.sqrt(own.noise), other.heights / np.sqrt(other.noise)
            shares = trust * smooth / (variances + quantile(variances, 0.25))
            likeness = (shares * a) @ b / np.sqrt((shares * a) @ a * ((shares * b) @ b) + 1e-300)
            detail = min(max(likeness / _DETAIL, 0.0), 1.0)
            gaps = distances + smooth * (own.heights + detail * (other.heights - own.heights))
        # So few neighbours measure a variance poorly. One that is small by chance must not rule.
        variances = variances + max(quantile(variances, 0.25), 1e-14)
        centre = trust @ own.points / trust.sum()
        arms = own.points - centre
        jacobian = _jacobian(arms, found.directions.take(rows, axis=0), scaled)
        return cls(found, rows, centre, arms, jacobian, -gaps if found.swapped else gaps, variances, trust)

    def along(self, normals: Array) -> Array:
        """Return (K, N): how far each parameter moves each point along (N, D) `normals`."""
        return _jacobian(self.arms, normals, self.scaled)

    @property
    def scaled(self) -> bool:
        return len(self.jacobian) > len(generators(len(self.centre)))

    @cached_property
    def usual_variance(self) -> float:
        return quantile(self.variances)

    def metric(self, weights: Array) -> Array:
        """Return (K, K): the mean squared distance that a motion moves the points."""
        basis, origin = generators(len(self.centre), self.scaled), np.zeros(len(self.centre))
        metric = normal_equations(self.arms, self.arms, weights / weights.sum(), None, origin, basis)[0]
        return metric + 1e-12 * np.eye(len(basis))

    def weighed(self, gaps: Array, factor: float | Array, slack: float = 0.0) -> tuple[Array, float]:
        """Return the weights (N,) of Geman and McClure's loss, and the factor that the gaps then show.

        The variances count `factor` times, and the pose may be `slack` off.
        """
        variances, squares = factor * self.variances + slack * slack, gaps * gaps
        shares = self.trust / (1 + squares / (CUTOFF**2 * variances)) ** 2
        count = shares.sum()
        spare = max(count - len(self.jacobian), count / 4)
        return shares / variances, max(float(shares @ (squares / self.variances)) / (_KEPT * spare), 1e-12)

    def after(self, gaps: Array) -> "Equations":
        """Return the equations after a motion so small that it changed only the gaps."""
        distances = self.residuals.distances.copy()
        distances[self.rows] += self.gaps - gaps if self.residuals.swapped else gaps - self.gaps
        return replace(self, gaps=gaps, residuals=replace(self.residuals, distances=distances))


def _jacobian(arms: Array, normals: Array, scaled: bool) -> Array:
    n, a = normals.T, arms.T
    planes = [(1, 2), (2, 0), (0, 1)] if len(a) == 3 else [(0, 1)]
    return np.array(
        [*n, *(a[i] * n[j] - a[j] * n[i] for i, j in planes), *([dot(arms, normals)] if scaled else [])]
    )
