"""The uncertainty of a pose, from the scatter of the data round it."""

from typing import TYPE_CHECKING

import numpy as np

from ...cloud import Array
from ...models.motion import generators, recentred
from .degeneracy import NullSpace

if TYPE_CHECKING:
    from ..refinement.equations import Equations
    from ..refinement.patches import Patches

_BORDERS = 1.3  # for the errors that neighbouring patches share, as measured on simulated noise
_ROUNDING = 1e-7  # in radii


def sandwich(equations: "Equations", factor: float, patches: "Patches", space: NullSpace) -> Array:
    """Return the (K, K) covariance of the firm motions, about the equations' centre.

    Neighbouring residuals share points and errors, so only the `patches` count as
    independent. The step that the fit would still take is added, which covers the bias of any other method.
    """
    firm = space.firm
    weights, squares = (
        equations.weighed(equations.gaps, factor)[0],
        equations.gaps**2 / (factor * equations.variances),
    )
    jacobian = firm.T @ equations.jacobian
    # Weights that fall with the residual make the fit respond less than its equations say.
    response = np.diag(space.stiffness) * max(
        weights @ ((16 - 3 * squares) / (16 + squares)), 0.3 * weights.sum()
    )
    forces = patches.sums(jacobian * (weights * equations.gaps)).T
    inverse = firm @ np.linalg.inv(response)
    shares = np.bincount(patches.labels, weights) / weights.sum()
    step = inverse @ forces.sum(axis=1)
    spread = inverse @ forces - np.outer(step, shares)
    spare = max(1 / (shares @ shares) - len(jacobian), 2)
    return _BORDERS * few(spare, len(jacobian)) * spread @ spread.T + np.outer(step, step)


def few(degrees: float, parameters: int) -> float:
    """Scatter estimated from few residuals widens the 95 % region by about this factor (Hotelling's T²)."""
    return 1 + (1.4 * parameters + 2) / degrees


def reported(covariance: Array, space: NullSpace, slack: float, origin: Array) -> Array:
    """Return the rigid motions' block about `origin`, with the open motions uncertain by `slack`."""
    count = len(generators(len(origin)))
    open_, allowed = slack * space.free, _ROUNDING * np.hstack([space.free, space.firm])
    about = recentred(len(covariance), space.centre, origin)[:count]
    return about @ (covariance + open_ @ open_.T + allowed @ allowed.T) @ about.T
