"""The statistics of a fit: which points lie on the other surface, how near, and how sure the pose is."""

import math
from functools import cache, partial

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import sample_rows
from ...geometry.surface import Surface, quantile
from ...kernels.bvh import spatial_order
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.covariance import reported, sandwich
from .descent import State
from .equations import CUTOFF
from .fitted import Fitted
from .residuals import Residuals, measured, residuals
from .samples import QUICK, Sample, own_surface, sampled

_OVER = 2.0  # in spacings: a point any further along the surface is past its edge
_WIDER = 3.0  # a point's own roughness widens its limit to at most this many times the usual one
_CHUNK = 1 << 18  # points measured at once


def concluded(problem: Problem, reach: float, state: State) -> Fitted:
    """Return a fit with its statistics. `reach` is how far to look for partners."""
    pose, found, change = state.pose, state.residuals, state.change
    share = state.sample.share
    if not share or len(found.along) > 1.3 * QUICK:
        sample = sampled(problem, QUICK, found.swapped, pose)
        found, share = measured(problem, pose, reach, sample), sample.share
    seen, surface = found, own_surface(problem, False)
    if isinstance(surface, Surface) and surface.size and share == 1 and not found.swapped:
        points = problem.source.points[sample_rows(len(problem.source.points), QUICK)]
        seen = _of_points(problem, reach, pose, points[spatial_order(points)])
    elif found.swapped:
        sample = sampled(problem, QUICK, False, pose)
        seen, share = measured(problem, pose, reach, sample), sample.share
    limits, on = _agreement(seen, state)

    @cache
    def covariance() -> Array:
        scatter = state.scatter() if state.scatter else sandwich(state.equations, state.factor, state.space)
        scatter = scatter + (change.doubt if change else 0.0)
        return reported(scatter, state.space, problem.target.radius, pose.translation)

    rmse, tolerance = (
        (math.sqrt(np.mean(seen.distances[on] ** 2)), quantile(limits[on])) if on.any() else (math.nan, reach)
    )
    inliers, moved = partial(_inliers, problem, reach, state), change.share if change else 0.0
    figures = share * float(on.mean()), rmse, tolerance
    return Fitted(
        pose, state.converged, state.history, covariance, inliers, *figures, state.space, found, moved, state
    )


def out_of_reach(problem: Problem, reach: float, pose: Linear, swapped: bool) -> Fitted:
    """Return the fit of a pose under which the clouds hardly touch."""
    unknown, count = problem.target.radius**2 * np.eye(3 * (pose.dimension - 1)), len(problem.source.points)
    found = residuals(problem, pose, reach, QUICK, swapped)
    return Fitted(
        pose, False, (), lambda: unknown, lambda: np.zeros(count, bool), 0.0, math.nan, reach, None, found
    )


def _agreement(found: Residuals, state: State) -> tuple[Array, Array]:
    """Return how far off each point may lie, by the clouds' own noise and the fit's, and whether it does."""
    equations = state.equations
    usual = max(1.48 * quantile(abs(state.residuals.distances[equations.rows[equations.trusted]])), 1e-7)
    # The fit's scatter says nothing of how well the sampled cloud's own quadrics stand for its surface.
    widest = np.maximum(_WIDER * usual, np.sqrt(found.partners.noise) * state.residuals.swapped)
    limits = CUTOFF * np.clip(found.sigmas, usual, widest)
    past = limits / found.spacings if found.exact else _OVER
    return limits, (abs(found.distances) <= limits) & (found.along <= past)


def _of_points(problem: Problem, reach: float, pose: Linear, points: Array) -> Residuals:
    """Measure any (N, D) of the source's points, in spatial order, though its surface be of voxel means."""
    surface = own_surface(problem, False)
    own = surface.nearest(points, np.inf)[0]
    noise = own.noise * (quantile(surface.counts) if isinstance(surface, Surface) else 1.0)
    return measured(problem, pose, reach, Sample(own._replace(points=points, noise=noise), False))


def _inliers(problem: Problem, reach: float, state: State) -> Array:
    """Say for each of the source's points whether it agrees with the pose, and is in no part that moved."""
    points = problem.source.points
    inliers = np.empty(len(points), bool)
    for start in range(0, len(points), _CHUNK):
        rows = start + spatial_order(points[start : start + _CHUNK])
        found = _of_points(problem, reach, state.pose, points[rows])
        inliers[rows] = _agreement(found, state)[1]
        if state.change and state.change.share:
            inliers[rows] &= ~state.change.holds(found.points)
    return inliers
