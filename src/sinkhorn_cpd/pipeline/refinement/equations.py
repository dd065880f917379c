"""Residuals as linear functions of a small motion of the source."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...cloud import Array
from ...models.motion import generators, normal_equations
from .residuals import Residuals

_EDGE = 1.3  # in spacings: a random surface leaves one point in 200 this far from the nearest
_SKEW = 0.25  # two normals whose squared sine is this much more than their noise are of different faces
_CUTOFF = 4.0  # in standard deviations: a residual this large counts a quarter
_KEPT = 0.835  # of the variance of Gaussian residuals, under those weights


@dataclass(frozen=True, eq=False)
class Equations:
    """The sample's points that have a partner. Each asks that `jacobian @ motion + gaps` be 0.

    Motions are the parameter vectors of `models.motion`, about `centre`.

    Attributes:
        rows: (N,) which of the residuals they are.
        arms: (N, D) from the centre to each point.
        gaps: (N,) of the source from the target.
        variances: (N,) as the clouds predict them, up to a common factor.
        trust: (N,) from 0 to 1: whether the partner is the same piece of surface, whatever the gap.
    """

    residuals: Residuals
    rows: Array
    centre: Array
    scaled: bool
    arms: Array
    gaps: Array
    variances: Array
    trust: Array

    @classmethod
    def of(cls, found: Residuals, scaled: bool, slack: float = 0.0, kept: Array | None = None) -> "Equations":
        """State the equations of the `kept` (N,) share of each residual, if the pose may be `slack` off."""
        rows = np.flatnonzero(
            np.isfinite(found.gaps) if kept is None else np.isfinite(found.gaps) & (kept > 0)
        )
        tilts = (found.tilts + found.partner_tilts)[rows]
        edge = (found.along[rows] / (_EDGE + slack / found.spacings[rows])) ** 2
        skew = (1 - found.cosines[rows] ** 2) / (_SKEW + 4 * tilts)
        trust = (1.0 if kept is None else kept[rows]) * (tilts < 2) / ((1 + edge**3) * (1 + skew**4))
        points, variances = found.points.take(rows, axis=0), found.variances[rows]
        # So few neighbours measure a variance poorly, and one small by chance must not rule.
        if len(rows):
            variances = variances + max(np.partition(variances, len(rows) // 4)[len(rows) // 4], 1e-14)
        centre = trust @ points / max(trust.sum(), 1e-300)
        gaps = found.gaps[rows] * (-1 if found.swapped else 1)
        return cls(found, rows, centre, scaled, points - centre, gaps, variances, trust)

    @cached_property
    def jacobian(self) -> Array:
        """(K, N) how each gap grows with each parameter."""
        return self.along(self.residuals.directions)

    def along(self, normals: Array) -> Array:
        """Return (K, N): how far each parameter moves each point along `normals`, one for each residual."""
        n, a = normals.take(self.rows, axis=0).T, self.arms.T
        planes = [(1, 2), (2, 0), (0, 1)] if len(a) == 3 else [(0, 1)]
        growth = [np.einsum("ij,ij->j", a, n)] if self.scaled else []
        return np.array([*n, *(a[i] * n[j] - a[j] * n[i] for i, j in planes), *growth])

    def metric(self, weights: Array) -> Array:
        """Return (K, K): the mean squared distance that a motion moves the points."""
        basis, origin = generators(len(self.centre), self.scaled), np.zeros(len(self.centre))
        metric = normal_equations(self.arms, self.arms, weights / weights.sum(), None, origin, basis)[0]
        return metric + 1e-12 * np.eye(len(basis))

    def weighed(self, gaps: Array, factor: float, slack: float = 0.0) -> tuple[Array, Array]:
        """Return the weights (N,) of Geman and McClure's loss, and the squared gaps in standard deviations.

        The variances count `factor` times, and the pose may be `slack` off.
        """
        precisions = 1 / (factor * self.variances + slack * slack)
        squares = gaps * gaps * precisions
        return self.trust * precisions / (1 + squares / _CUTOFF**2) ** 2, squares

    def factor(self, gaps: Array, squares: Array) -> float:
        """Return the variances' common factor, as the gaps show it that now have these `squares`."""
        shares = self.trust / (1 + squares / _CUTOFF**2) ** 2
        count = shares.sum()
        spare = max(count - len(self.jacobian), count / 4, 1e-300)
        return max(float(shares @ (gaps * gaps / self.variances)) / (_KEPT * spare), 1e-12)

    def after(self, gaps: Array) -> "Equations":
        """Return the equations after a motion so small that it changed only the gaps."""
        found, change = self.residuals, np.zeros(len(self.residuals.gaps))
        change[self.rows] = (gaps - self.gaps) * (-1 if found.swapped else 1)
        return replace(
            self,
            gaps=gaps,
            residuals=replace(found, gaps=found.gaps + change, distances=found.distances + change),
        )
