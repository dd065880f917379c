"""The uncertainty of a pose, from the scatter of the data round it."""

import numpy as np

from ...cloud import Array
from ...geometry.surface import quantile
from ...models.motion import generators, recentred
from ..refinement.equations import CUTOFF, Equations
from .degeneracy import NullSpace

_BORDERS = 1.3  # for the errors that neighbouring patches share, as measured on simulated noise
_LEFT_OUT = 0.9  # of a patch, so that one which alone holds a motion leaves it finite
_FEWEST_SPARE = 8.0  # patches
_ALIASING = (
    0.2  # between two grids all pairs are offset alike, and the pose is off by about this share of that
)
_RESPONSE = 0.3  # at least; with less, the motion counts as open
_FOLLOWING = 2.5  # as measured on simulated noise
_ROUNDING = 1e-7  # in radii


def sandwich(equations: Equations, factor: float, space: NullSpace) -> Array:
    """Return the (K, K) covariance of the firm motions, about the equations' centre.

    Neighbouring residuals share points and errors, so only patches count as independent, and each is left out
    in turn. The step that the fit would still take is added, which covers the bias of any other method.
    """
    firm, gaps, patches, found = space.firm, equations.gaps, equations.patches, equations.residuals
    weights, count = equations.weighed(gaps, factor)[0], firm.shape[1]
    sums = patches.products(np.vstack([firm.T @ equations.jacobian, gaps]) * np.sqrt(weights))
    hessians, forces = sums[:, :-1, :-1], sums[:, :-1, -1]
    hessian = hessians.sum(axis=0) + 1e-9 * weights.sum() * np.eye(count)
    step = np.linalg.solve(hessian, forces.sum(axis=0))
    spread = np.linalg.solve(hessian - _LEFT_OUT * hessians, (forces - hessians @ step)[:, :, None])[:, :, 0]
    shares = np.bincount(patches.labels, weights) / weights.sum()
    spare = max(1 / (shares @ shares) - count, _FEWEST_SPARE)
    scatter = few(spare, count) * spread.T @ spread + np.outer(step, step)
    # Weights that fall with the gap and noisy normals make the fit respond less than its equations say.
    squares = gaps * gaps / (CUTOFF**2 * factor * equations.variances)
    softening = max(weights @ ((1 - 3 * squares) / (1 + squares)) / weights.sum(), 0.5)
    # In a layer as thick as its spacing, the nearest partners follow a point part of the way.
    softening /= 1 + _FOLLOWING * quantile((found.partners.noise / found.spacings**2)[equations.rows], 0.3)
    gain = firm @ np.linalg.solve(softening * equations.response(weights, hessian, firm, _RESPONSE), hessian)
    offset = np.zeros(len(firm))
    if not found.exact:
        offset[: len(space.centre)] = (
            weights @ (found.points - found.partners.points)[equations.rows] / weights.sum()
        )
    offset = firm @ (firm.T @ space.metric @ offset) * _ALIASING
    return _BORDERS * gain @ scatter @ gain.T + np.outer(offset, offset)


def few(degrees: float, parameters: int) -> float:
    """Scatter estimated from few residuals widens the 95 % region by about this factor (Hotelling's T²)."""
    return 1 + (1.4 * parameters + 2) / degrees


def reported(covariance: Array, space: NullSpace, slack: float, origin: Array) -> Array:
    """Return the rigid motions' block about `origin`, with the open motions uncertain by `slack`."""
    count = len(generators(len(origin)))
    open_, allowed = slack * space.free, _ROUNDING * np.hstack([space.free, space.firm])
    about = recentred(len(covariance), space.centre, origin)[:count]
    return about @ (covariance + open_ @ open_.T + allowed @ allowed.T) @ about.T
