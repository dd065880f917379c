"""Which points lie on the other surface, as near as the noise allows."""

from typing import TYPE_CHECKING

import numpy as np

from ...cloud import Array
from ...geometry.surface import quantile
from ...kernels.bvh import spatial_order
from ...recipes.base import Problem
from .descent import State
from .equations import CUTOFF
from .residuals import Residuals, Sample, measured, own_surface

if TYPE_CHECKING:
    from .change import Change

_OVER = 2.0  # in spacings: a point any further along the surface is past its edge
_WIDER = 3.0  # a point's own roughness widens its limit to at most this many times the usual one
_CHUNK = 1 << 18  # points measured at once


def limits(found: Residuals, state: State) -> Array:
    """Return (N,) how far off each point may lie: by the clouds' own noise, or the fit's if more."""
    fitted = state.residuals
    rows = state.equations.rows[state.equations.trust >= min(0.5, state.equations.trust.max())]
    usual = 1.48 * quantile(abs(fitted.distances[rows]))
    return CUTOFF * np.maximum(
        np.minimum(found.sigmas, np.maximum(_WIDER * usual, 4 * np.sqrt(found.partners.blur))),
        max(usual, 1e-7),
    )


def agreeing(found: Residuals, state: State) -> Array:
    """Say which points lie over the other surface, and within their `limits` of it."""
    limit = limits(found, state)
    return (abs(found.distances) <= limit) & (
        found.along <= (limit / found.spacings if found.exact else _OVER)
    )


def source_points(problem: Problem, state: State, reach: float, points: Array) -> Residuals:
    """Measure any (N, D) of the source's points, in spatial order, though its surface be of voxel means."""
    surface = own_surface(problem, False)
    own = surface.nearest(points, np.inf)[0]
    noise = own.noise * quantile(getattr(surface, "counts", np.ones(1)))
    return measured(
        problem, state.pose, reach, Sample(own._replace(points=points, noise=noise), 1 / len(points), False)
    )


def each_point(problem: Problem, reach: float, state: State, change: "Change | None") -> Array:
    """Say for each of the source's points whether it agrees with the pose, and is in no part that moved."""
    points = problem.source.points
    inliers = np.empty(len(points), bool)
    for start in range(0, len(points), _CHUNK):
        rows = start + spatial_order(points[start : start + _CHUNK])
        found = source_points(problem, state, reach, points[rows])
        inliers[rows] = agreeing(found, state) & ~(change.holds(found.points) if change else np.False_)
    return inliers
