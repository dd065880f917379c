"""Least squares on the points that two clouds have in common: where Sinkhorn-CPD ends as σ shrinks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...cloud import Array
from ...geometry.correspondence import correspond
from ...models.motion import generators, normal_equations
from ...protocols import Matches
from ...recipes.base import Problem
from ...solvers.loop import Solution
from ...transforms import Linear
from ..verification.coincidence import RESOLUTION, SAME_POINT, Coincidence, coincidence

_PAIRS = 4096  # the most points to fit
_STEPS = 12
_SETTLED = 1e-2  # in root mean square gaps
_LANDMARK_SHARE = 1e-4  # picked points are rough, so they only decide what the pairs leave open


@dataclass(frozen=True, eq=False)
class CoincidentFit:
    """A fit, and the `evidence` at its pose. Lengths are in the target's working frame."""

    problem: Problem
    solution: Solution
    evidence: Coincidence

    @property
    def _gaps(self) -> Array:
        return self.evidence.partners - self.solution.pose.apply(self.evidence.points)

    @property
    def rmse(self) -> float:
        gaps = self._gaps
        return math.sqrt(np.vdot(gaps, gaps) / len(gaps)) if len(gaps) else math.nan

    @property
    def tolerance(self) -> float:
        """The distance within which two points are the same."""
        return SAME_POINT * max(self.rmse, RESOLUTION) if len(self.evidence.points) else 0.0

    @property
    def overlap(self) -> float:
        """The share of the source's points that have a partner."""
        return self.evidence.share * min(
            len(self.problem.target.pyramid) / len(self.problem.source.pyramid), 1
        )

    def inliers(self) -> Array:
        """Return whether each of the source scan's points lies on a point of the target."""
        moved = self.solution.pose.apply(self.problem.source.points)
        return correspond(moved, self.problem.target.pyramid.points, self.tolerance, False).rows >= 0

    def covariance(self) -> Array:
        """Return the covariance of the rigid motions about the source's moved origin, in 2-D and 3-D.

        The noise may differ between the axes, as a microscope's does. Locked motions get zeros.
        """
        pose, model, weights = self.solution.pose, self.problem.model, self.evidence.weights
        basis = generators(pose.dimension, model.scaled)
        rows = np.flatnonzero(model.locks.free) if model.locks else np.arange(len(basis))
        moved, gaps = pose.apply(self.evidence.points), self._gaps
        spare = max(gaps.size - len(rows), 1)
        # Few pairs cannot show the shape of the noise, so it is shrunk toward a ball.
        trust = len(gaps) / (len(gaps) + 20)
        scatter = gaps.T @ gaps * pose.dimension / spare
        ball = max(np.trace(scatter) / pose.dimension, (RESOLUTION / 10) ** 2) * np.eye(pose.dimension)
        noise = np.tile(trust * scatter + (1 - trust) * ball, (len(gaps), 1, 1))
        hessian, force = normal_equations(moved, moved + gaps, weights, None, pose.translation, basis[rows])
        forces = normal_equations(moved, moved, weights**2, noise, pose.translation, basis[rows])[0]
        inverse = np.linalg.pinv(hessian, hermitian=True)
        hotelling = 1 + (1.4 * len(rows) + 2) / spare
        full = np.zeros((len(basis), len(basis)))
        step = inverse @ force
        full[np.ix_(rows, rows)] = hotelling * inverse @ forces @ inverse + np.outer(step, step)
        rigid = len(basis) - model.scaled
        return full[:rigid, :rigid]


def fit_coincident(problem: Problem, pose: Linear, steps: int = _STEPS) -> CoincidentFit:
    """Pair the points that coincide under `pose` and fit them, in turn. With no `steps`, only pair them."""
    model = replace(problem.model, scales=(0.0, math.inf))  # pairs cannot collapse a cloud
    if model.landmarks:
        model = replace(model, landmarks=replace(model.landmarks, share=_LANDMARK_SHARE))
    clouds, sigmas, converged = (problem.source.pyramid, problem.target.pyramid), [], False
    found = coincidence(*clouds, pose.matrix, model.scaled, _PAIRS)
    while len(sigmas) < steps and len(found.points) and not converged:
        noise, before = max(found.noise, RESOLUTION / 10), pose.apply(found.points)
        pose = model.solve(found.points, Matches(found.weights, found.partners), pose)
        converged = bool(abs(pose.apply(found.points) - before).max() < _SETTLED * noise)
        sigmas.append(noise / math.sqrt(pose.dimension))
        found = coincidence(*clouds, pose.matrix, model.scaled, _PAIRS)
    return CoincidentFit(problem, Solution(pose, sigmas, converged), found)
