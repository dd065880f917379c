"""From a pose that is right to within a cell, to the best that the data allow."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.surface import Surface
from ...kernels.bvh import pack
from ...kernels.closest import closest
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.covariance import reported, sandwich
from .descent import State, descend
from .fitted import Fitted
from .residuals import SPARSER, residuals

QUICK, FULL = 1200, 8000  # points in the sample
_ROUNDS = 12
_PATCHES = 150
_ON, _OVER = 4.0, 2.0  # a point lies on a surface within this many standard deviations and spacings


def last_fit(
    problem: Problem, pose: Linear, reach: float, samples: int = FULL, rounds: int = _ROUNDS
) -> Fitted:
    """Fit two surfaces, or two curves in 2-D, from a rigid or similarity `pose` that is within `reach`.

    Args:
        samples: About how many points to fit. Change is looked for with more than `QUICK`.
        rounds: How often partners may be sought anew. With 0, the pose is only judged.
    """
    swapped = _swapped(problem, pose, reach)
    surface = Surface.of((problem.target if swapped else problem.source).pyramid)
    history: tuple[float, ...] = ()
    slack = reach / 2 if rounds else 0.0
    if rounds and samples > QUICK and len(surface) > 2 * QUICK:
        state = descend(problem, pose, 1.5 * reach, surface.sample(QUICK), swapped, slack, rounds)
        pose, history, slack = state.pose, state.history, 0.0
    state = descend(problem, pose, 1.5 * reach, surface.sample(samples), swapped, slack, rounds)
    return _concluded(problem, reach, state._replace(history=history + state.history))


def _swapped(problem: Problem, pose: Linear, reach: float) -> bool:
    """Say whether to sample the target: it is a scan of a mesh, or the far sparser cloud, or the smaller."""
    source, target = problem.source, problem.target
    if (source.triangles is None) != (target.triangles is None):
        return source.triangles is not None
    own, other = (np.median(Surface.of(scan.pyramid).usual.spacing) for scan in (source, target))
    if not 1 / SPARSER < pose.scale * own / other < SPARSER:
        return bool(other > pose.scale * own)
    return 1.5 * target.pyramid.count_at(reach) < source.pyramid.count_at(reach / pose.scale)


def _concluded(problem: Problem, reach: float, state: State) -> Fitted:
    pose, equations, space = state.pose, state.equations, state.space
    found = equations.residuals
    seen = residuals(problem, pose, 1.5 * reach, QUICK) if found.swapped else found
    limits = _ON * np.maximum(seen.sigmas, state.history[-1] if state.history else 0.0)
    on = (abs(seen.distances) <= limits) & (seen.along <= _OVER)
    overlap = float(seen.areas @ on)
    rmse = math.sqrt(seen.areas[on] @ seen.distances[on] ** 2 / overlap) if overlap else math.nan

    def covariance() -> Array:
        if space is None:
            return np.diag(np.full(3 * (pose.dimension - 1), problem.target.radius**2))
        count = int(np.clip(len(equations.rows) // 40, 24, _PATCHES))
        patches = np.arange(len(equations.rows)) * count // len(equations.rows)
        scatter = sandwich(equations, state.factor, patches, space)
        return reported(scatter, space, problem.target.radius, pose.translation)

    def inliers() -> Array:
        rows = closest(pack(pose.apply(problem.source.points)), pack(seen.points), np.inf, None)[0]
        return on[rows]

    return Fitted(
        pose,
        state.converged,
        state.history,
        covariance,
        inliers,
        overlap,
        rmse,
        float(np.median(limits)),
        space,
        found,
    )
