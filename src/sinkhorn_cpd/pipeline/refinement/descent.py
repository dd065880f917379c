"""Point-to-plane steps under a robust loss whose scale shrinks from the pose's error to the noise."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.surface import Sample
from ...models.motion import motion_matrix
from ...models.rigid import Rigid
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace, null_space
from .equations import Equations
from .residuals import measured

_SHRINK = 0.6  # of the slack at each step: any faster, and the few points on a rim would be left behind
_STEPS = 12  # at most, on one set of partners
_STALE = 0.3  # in spacings: after a longer motion the partners are sought again
_SETTLED = 0.3  # in standard deviations of the pose: a shorter step ends the fit
_FEWEST = 3.0  # points with a partner


class State(NamedTuple):
    """A pose, and the equations there. `factor` is their variances', and `history` the scale at each step."""

    pose: Linear
    equations: Equations
    space: NullSpace | None
    factor: float
    history: tuple[float, ...]
    converged: bool


def descend(
    problem: Problem,
    pose: Linear,
    reach: float,
    sample: Sample,
    swapped: bool,
    slack: float,
    rounds: int,
    kept: Array | None = None,
) -> State:
    """Fit the `kept` (N,) share of each point, from a pose `slack` off, with up to `rounds` searches."""
    model, factor, history = problem.model, 0.0, []
    for done in range(rounds + 1):
        found = measured(problem, pose, reach, sample.quadrics, sample.areas, swapped)
        equations = Equations.of(found, model.scaled, slack, kept)
        if equations.trust.sum() < _FEWEST:
            return State(pose, equations, None, 1.0, tuple(history), False)
        gaps, variance = equations.gaps, float(np.median(equations.variances))
        factor = factor or float(np.median(gaps * gaps / equations.variances)) / 0.45 + 1e-12
        allowed = _allowed(model, pose, equations)
        weights, squares = equations.weighed(gaps, factor, slack)
        space = null_space(equations, weights, allowed)
        if done == rounds or not space.firm.size:
            for _ in range(3):
                factor = equations.factor(gaps, equations.weighed(gaps, factor)[1])
            return State(pose, equations, space, factor, tuple(history), not space.firm.size or not rounds)
        jacobian, motion = space.firm.T @ equations.jacobian, np.zeros(space.firm.shape[1])
        stale, ridge = _STALE * float(np.median(found.spacings)), 1e-9 * np.eye(len(motion))
        for _ in range(_STEPS):
            weighted = jacobian * weights
            hessian = weighted @ jacobian.T + weights.sum() * ridge
            step = -np.linalg.solve(hessian, weighted @ gaps)
            motion += step
            gaps = gaps + step @ jacobian
            factor = equations.factor(gaps, squares)
            noise = np.sqrt(factor * variance)
            slack = max(_SHRINK * slack, min(slack, float(np.linalg.norm(step))))
            slack = slack if slack > 0.3 * noise else 0.0
            history.append(float(np.hypot(noise, slack)))
            if np.linalg.norm(motion) > max(stale, slack) or (
                not slack and step @ hessian @ step < _SETTLED**2
            ):
                break
            weights, squares = equations.weighed(gaps, factor, slack)
        pose = _advanced(model, pose, space.firm @ motion, allowed, equations.centre)
        if not slack and motion @ hessian @ motion < len(motion):
            return State(pose, equations.after(gaps), space, factor, tuple(history), True)
    raise AssertionError


def _allowed(model: Rigid, pose: Linear, equations: Equations) -> Array:
    """Return (K, A): the motions that no lock holds."""
    if model.locks is None:
        return np.eye(len(equations.jacobian))
    return model.locks.motions(model.locks.parameters(pose.matrix, model.scaled), equations.centre)


def _advanced(model: Rigid, pose: Linear, motion: Array, allowed: Array, centre: Array) -> Linear:
    if model.locks is None:
        moved = Linear(motion_matrix(motion, centre) @ pose.matrix)
    else:
        parameters = model.locks.parameters(pose.matrix, model.scaled)
        parameters[model.locks.free] += np.linalg.lstsq(allowed, motion, rcond=None)[0]
        moved = Linear(model.locks.matrix(parameters))
    return moved if not model.scaled or model.scales[0] <= moved.scale <= model.scales[1] else pose
