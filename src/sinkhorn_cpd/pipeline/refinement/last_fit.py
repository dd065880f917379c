"""From a pose that is right to within a cell, to the best that the data allow."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ...cloud import Array
from ...geometry.surface import ROUGH, Surface, quantile
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.covariance import reported, sandwich
from .change import Change, without_change
from .descent import ROUNDS, State, descend
from .fitted import Fitted
from .inliers import agreeing, each_point, limits
from .patches import Patches
from .residuals import SPARSER, Sample, own_surface, residuals, sampled
from .soft import soft_fit
from .walls import on_the_right_side

QUICK, FULL = 1200, 6000  # points in the sample, or in its part that overlaps
_REACH = 1.5  # times the pose's greatest error: how far to look for partners
_SOFT_POINTS = 10_000  # of more, a surface that stays rough when they are averaged is rough, not noisy
_EVENNESS = (
    0.25  # dense parts are mostly the more exact, so the full sample follows the points more than the area
)
_OVER = 2.5  # in spacings: a point further past the other's edge is not worth describing


def last_fit(
    problem: Problem, start: Linear | Fitted, reach: float, samples: int = FULL, rounds: int = ROUNDS
) -> Fitted:
    """Fit two surfaces, or two curves in 2-D. The pose does not change along motions that they leave open.

    Args:
        start: A rigid or similarity pose that is within `reach`, or a quick fit to go on from.
        samples: About how many points to fit. With more than `QUICK`, parts that moved are left out.
        rounds: How often partners may be sought anew. With 0, the pose is only judged.
    """
    if (
        isinstance(start, Fitted)
        and start.residuals is not None
        and len(start.residuals.areas) <= 1.3 * QUICK
    ):
        pose, found, history, space = start.pose, start.residuals, start.history, start.null_space
    else:
        pose = start.pose if isinstance(start, Fitted) else start
        sample = sampled(problem, min(samples, QUICK), _swapped(problem, pose, reach))
        state = descend(problem, pose, _REACH * reach, sample, reach / 2 if rounds else 0.0, rounds)
        if state and rounds and state.residuals.exact:
            state = on_the_right_side(problem, reach, sample, state)
        if state is None or samples <= QUICK:
            return _concluded(problem, reach, pose, sample, state)
        pose, found, history, space = state.pose, state.residuals, state.history, state.space
    sample, change = _overlapping(problem, samples, found.swapped, found.along < _OVER), None
    roughness = _roughness(problem)
    if rounds and roughness > ROUGH:
        solution = soft_fit(problem, pose, roughness)
        state = descend(problem, solution.pose, _REACH * reach, sample, rounds=0)
        state = state and state._replace(history=tuple(solution.sigmas), converged=solution.converged)
    else:
        # More points may hold a motion that the few left open, and along that the pose is still rough.
        slack = reach / 2 if rounds and space and space.free.size else 0.0
        state = descend(problem, pose, _REACH * reach, sample, slack, rounds)
        if state and rounds:
            state, change = without_change(problem, _REACH * reach, sample, state)
    return _concluded(
        problem, reach, pose, sample, state and state._replace(history=history + state.history), change
    )


def _swapped(problem: Problem, pose: Linear, reach: float) -> bool:
    """Say whether to sample the target: it is a scan of a mesh, or the smaller cloud, or the far sparser."""
    source, target = problem.source, problem.target
    if (source.triangles is None) != (target.triangles is None):
        return source.triangles is not None
    own, other = source.pyramid.count_at(reach / pose.scale), target.pyramid.count_at(reach)
    if max(own, other) > 1.5 * min(own, other) or source.triangles is not None:
        return 1.5 * other < own
    own, other = (quantile(Surface.of(scan.pyramid).usual.spacing) for scan in (source, target))
    return other > SPARSER * pose.scale * own


def _roughness(problem: Problem) -> float:
    """Return the noise over the spacing of two small clouds of like density, and 0 for any others."""
    pyramids = problem.source.pyramid, problem.target.pyramid
    if (
        max(map(len, pyramids)) > _SOFT_POINTS
        or not 1 / SPARSER < pyramids[0].dense_spacing / pyramids[1].dense_spacing < SPARSER
    ):
        return 0.0
    return max(Surface.of(pyramid).roughness for pyramid in pyramids)


def _overlapping(problem: Problem, count: int, swapped: bool, over: Array) -> Sample:
    """Return about `count` points beside those of the quick sample that lie `over` the other surface."""
    surface = own_surface(problem, swapped)
    known = surface.sample(QUICK)
    if len(known) != len(over) or len(known) == len(surface):
        return sampled(problem, count, swapped)
    rows = surface.sample(int(count / max(over.mean(), 0.05)), _EVENNESS)
    after = np.searchsorted(known, rows)
    near = over[np.maximum(after - 1, 0)] | over[np.minimum(after, len(known) - 1)]
    return Sample(surface.at(rows[near] if near.any() else rows), 1 / len(rows), swapped)


def _concluded(
    problem: Problem,
    reach: float,
    start: Linear,
    sample: Sample,
    state: State | None,
    change: Change | None = None,
) -> Fitted:
    """Add the statistics to a fit, or say that there is none from the `start`."""
    count, radius = len(problem.source.points), problem.target.radius
    if state is None:
        found, unknown = (
            residuals(problem, start, reach, QUICK, sample.swapped),
            np.eye(3 * (start.dimension - 1)),
        )
        return Fitted(
            start,
            False,
            (),
            lambda: radius**2 * unknown,
            lambda: np.zeros(count, bool),
            0.0,
            math.nan,
            reach,
            None,
            found,
        )
    pose, equations, seen = state.pose, state.equations, state.residuals
    if sample.swapped or len(seen.areas) > 1.3 * QUICK:
        seen = residuals(problem, pose, _REACH * reach, QUICK)
    on = agreeing(seen, state)
    overlap = min(float(seen.areas @ on), 1.0)

    @cache
    def covariance() -> Array:
        scatter = sandwich(equations, state.factor, Patches.of(equations.arms, equations.trust), state.space)
        return reported(scatter + (change.doubt if change else 0.0), state.space, radius, pose.translation)

    def inliers() -> Array:
        return each_point(problem, _REACH * reach, state, change)

    rmse = math.sqrt(np.mean(seen.distances[on] ** 2)) if overlap else math.nan
    tolerance = quantile(limits(seen, state)[on]) if overlap else reach
    fitted = Fitted(
        pose,
        state.converged,
        state.history,
        covariance,
        inliers,
        overlap,
        rmse,
        tolerance,
        state.space,
        state.residuals,
    )
    return replace(fitted, moved=change.share) if change else fitted
