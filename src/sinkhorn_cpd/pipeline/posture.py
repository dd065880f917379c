"""Fit one body to another as rigidly as possible, and measure how well that went."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.surface_graph import SurfaceGraph
from ..kernels.fitting import move, procrustes
from ..matching.dense import barycentres, distortion_costs, gibbs, squared_distances, transport
from ..models.arap import AsRigidAsPossible, Posture
from ..models.rigid import Landmarks

_BALANCE = 0.9  # how far each side's areas are enforced; bodies differ a little in their proportions
_TAIL = 8.0  # the cost above which it grows as a logarithm, so that a limb feels its partner from afar
_GEODESIC = 10.0  # the mean cost of a pair by its distances along the surface
_STRAIN = 2.0  # the weight of the mean strain beside the misfit
_LANDMARK = 30.0  # the weight of a node with a landmark


class Misfit(NamedTuple):
    """How a posture differs from the target.

    Attributes:
        own, other: For each node of the source and of the target, log(1 + d²), where d is the distance to the
            other's nearest node in position and normal, and 1 for neighbours.
        strains: For each node of the source.
        total: The sum of their means, with that of the strain weighted.
    """

    own: Array
    other: Array
    strains: Array
    total: float


@dataclass(frozen=True, eq=False)
class Fitting:
    """One level of two bodies. Lengths are in the `unit`: the root of the scaled source's area.

    Attributes:
        one_sided: Whether the target shows only one side, so that half of the source has no partner.
        affinities: Those of both bodies, if distances along the surface are to count.
    """

    model: AsRigidAsPossible
    target: SurfaceGraph
    one_sided: bool
    landmarks: Landmarks | None
    smoothness: float
    affinities: tuple[Array, Array] | None = None

    @property
    def unit(self) -> float:
        return self.model.scale * self.model.graph.size

    def from_plan(self, plan: Array, tolerance: float) -> Posture:
        """Bend the source, from its best rigid fit, toward where a plan takes it."""
        goals, masses = barycentres(plan, self.target.points)
        rest, shares = self.model.scale * self.model.graph.points, self.model.graph.shares
        posture = self.model.posture(
            move(rest, procrustes(rest, goals.astype(float), shares, np.eye(4), False))
        )
        for looser in (2, 1):
            posture = self.pulled(posture, goals, masses / shares, looser * tolerance, 6)
        return posture

    def pulled(self, posture: Posture, goals: Array, weights: Array, tolerance: float, steps: int) -> Posture:
        goals, weights = goals.astype(float), np.minimum(weights, 2.0)
        if (marks := self.landmarks) is not None:
            rows = self.model.graph.tree.query(marks.source)[1]
            arms = Posture(*(part[rows] for part in posture)).turned(
                marks.source - self.model.graph.points[rows]
            )
            goals[rows], weights[rows] = marks.target - self.model.scale * arms, _LANDMARK
        return self.model.fit(posture, goals, weights, tolerance * self.smoothness * self.unit, steps)

    def annealed(self, posture: Posture, sigmas: Array, tolerances: Array) -> Posture:
        """Alternate transport on positions and normals with fits, for each σ and tolerance."""
        shares, plan = self.model.graph.shares, None
        for sigma, tolerance in zip(sigmas, tolerances, strict=True):
            own, other = self._features(posture, 2**0.5 * sigma)
            costs = squared_distances(own, other)
            if self.affinities and plan is not None and not self.one_sided:
                along = distortion_costs(plan, *self.affinities)
                costs += along * np.float32(_GEODESIC / (along.mean() + 1e-20))
            balance = 0.0 if self.one_sided else _BALANCE, _BALANCE
            plan = transport(_TAIL * np.log1p(costs / _TAIL), shares, self.target.shares, balance, 5)
            goals, masses = barycentres(plan, self.target.points)
            # Blur draws goals into a limb. Take out the same pull of the source on itself.
            blurred = barycentres(
                gibbs(squared_distances(own, own)) * shares.astype(np.float32), posture.points
            )[0]
            posture = self.pulled(posture, goals + posture.points - blurred, masses / shares, tolerance, 2)
        return posture

    def misfit(self, posture: Posture) -> Misfit:
        squares = squared_distances(*self._features(posture, 0.7 / len(posture.points) ** 0.5)).clip(0)
        own, other, shares = (
            np.log1p(squares.min(axis=1)),
            np.log1p(squares.min(axis=0)),
            self.model.graph.shares,
        )
        strains, theirs = self.model.strains(posture), self.target.shares @ other
        total = (theirs if self.one_sided else shares @ own) + theirs + _STRAIN * shares @ strains
        return Misfit(own, other, strains, float(total))

    def _features(self, posture: Posture, width: float) -> tuple[Array, Array]:
        normals, width = posture.turned(self.model.graph.normals), width * self.unit
        return np.hstack([posture.points / width, normals]), np.hstack(
            [self.target.points / width, self.target.normals]
        )
