"""Lay a few points on a far denser surface, as a touch probe's on a CAD model.

At the resolution that both clouds share, most of what the dense one knows would be lost.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..losses import LOSSES
from ..matching.closest import Closest
from ..protocols import Matches, State
from ..schedules import Annealed
from ..solvers.loop import Solution, alternate
from ..transforms import Linear
from .contest import Candidate, Contest
from .covariance import Covariance, plane_covariance
from .pairing import rounded
from .refine import quiet_model

_SPARSER = 3.0  # times the other's spacing
_MOST, _FEW = 20_000, 500  # points. More fill the common cells; fewer leave the search in doubt
_DENSE_CELLS = 40_000
_OUTLIER = 4.0  # in usual heights
_WORSE = 2.0  # a pose whose heights are this many times the best one's is no rival
_CLOSEST = Closest(LOSSES["tukey"], cost="plane")


class Heights:
    """Nearest tangent planes. A point counts less the further it lies off its plane, or past the edge."""

    def __init__(self) -> None:
        self.history: list[float] = []

    def match(self, state: State, previous: Matches | None) -> Matches:
        matches = _CLOSEST.match(state, previous)
        heights = _heights(state, matches)
        usual = 1.48 * np.median(heights[matches.weights > 0]) if matches.weights.any() else 0.0
        limit = max(_OUTLIER * usual, 1e-4 * state.sigma)
        self.history.append(float(limit / _OUTLIER))
        along = ((matches.goals - state.moved) ** 2).sum(axis=1) - heights**2
        misfit = (heights / limit) ** 2 + (along / (state.target.spacing**2 + limit**2)) ** 2
        return matches._replace(weights=matches.weights / (1 + misfit) ** 2)


class Laid(NamedTuple):
    candidate: Candidate
    solution: Solution
    covariance: Covariance


def on_dense_surface(contest: Contest, best: Candidate) -> Laid | None:
    """Refine the best candidates and strike out those that then fit clearly worse, if that applies."""
    problem, pairing = contest.problem, best.pairing
    ratio = pairing.scale * pairing.source.spacing / pairing.target.spacing
    swapped = ratio < 1
    sparse, dense = (pairing.target, pairing.source) if swapped else (pairing.source, pairing.target)
    if max(ratio, 1 / ratio) < _SPARSER or len(sparse) > _MOST or (swapped and problem.model.locks):
        return None
    points = sparse.cells(0)
    surface = dense.cells(rounded(max(dense.size_for(_DENSE_CELLS), 1.2 * dense.spacing)))
    if surface.shape.flatness.mean() < 0.85:
        return None
    model = quiet_model(problem)
    model = replace(model, landmarks=None, scales=(0.0, np.inf)) if swapped else model
    reach = 1.5 * pairing.spacing / (pairing.scale if swapped else 1)

    def lay(candidate: Candidate) -> tuple[float, Laid]:
        start = Linear(candidate.pose).inverse() if swapped else Linear(candidate.pose)
        schedule = Annealed(reach, 1.0, 40, stretch=1.0, tolerance=2e-4)
        matcher = Heights()
        solution = alternate(points, surface, matcher, model, schedule, start, reach)
        assert solution.state is not None and solution.matches is not None
        pose = solution.pose.inverse() if swapped else solution.pose
        covariance = partial(plane_covariance, problem, pose, solution.state, solution.matches, swapped)
        heights = np.where(solution.matches.weights > 0, _heights(solution.state, solution.matches), reach)
        return float(np.quantile(heights, 0.7)), Laid(
            candidate, Solution(pose, matcher.history, solution.converged), covariance
        )

    tried = [lay(c) for c in (contest.ranked()[:8] if len(points) < _FEW else [best])]
    least = min(height for height, _ in tried)
    kept = [laid for height, laid in tried if height <= _WORSE * least]
    if least < reach / 10 and len(tried) > 1:
        for laid in kept:
            laid.candidate.pose = laid.solution.pose.matrix
        contest.keep([laid.candidate for laid in kept])
        return next(laid for laid in kept if laid.candidate is contest.best)
    return tried[0][1]


def _heights(state: State, matches: Matches) -> Array:
    normals = state.target.shape.normals.take(matches.memory, axis=0)
    return abs(np.einsum("ij,ij->i", matches.goals - state.moved, normals))
