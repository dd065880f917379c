"""Point-to-plane steps under a robust loss whose scale shrinks from the pose's error to the noise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.surface import quantile
from ...models.motion import generators, motion_matrix
from ...models.rigid import Rigid
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace, null_space
from .equations import Equations
from .patches import Change
from .residuals import Residuals, measured
from .samples import Sample

ROUNDS = 12  # the most searches for partners
_SHRINK = 0.6  # of the slack at each step: any faster, and the few points on a rim would be left behind
_STEPS = 16  # at most, on one set of partners
_STALE = 0.3  # of the spacing or the slack: after a longer motion the partners are sought again
_LINEAR = 10.0  # in standard deviations of the pose: after a longer motion the equations are stated again
_RESPONSE = 0.55  # at least. A motion carried twice as far would overshoot as much as it gains
_SETTLED = 0.4  # in standard deviations of the pose: a shorter step is the last on these partners


class State(NamedTuple):
    """A pose, and the equations there. `factor` is their variances', and `history` the scale at each step.

    `scatter` computes the covariance of a pose that other equations gave.
    """

    pose: Linear
    sample: Sample
    equations: Equations
    space: NullSpace
    factor: float
    history: tuple[float, ...]
    converged: bool
    change: Change | None = None
    scatter: Callable[[], Array] | None = None

    def then(self, later: "State | None") -> "State":
        """Return a later state with the whole history, or this one if there is none."""
        return later._replace(history=self.history + later.history) if later else self

    @property
    def residuals(self) -> Residuals:
        return self.equations.residuals


def descend(
    problem: Problem,
    pose: Linear,
    reach: float,
    sample: Sample,
    slack: float = 0.0,
    rounds: int = ROUNDS,
    facing: Array | None = None,
    found: Residuals | None = None,
) -> State | None:
    """Fit a sample from a pose that is `slack` off, or return None if hardly any of it is within `reach`.

    `facing` is as for `measured`, and `found` are the residuals at the pose if they are known.
    """
    history: list[float] = []
    model, factor = problem.model, 0.0
    last = np.zeros(len(generators(pose.dimension, model.scaled)))
    while True:
        found = found if found and not history else measured(problem, pose, reach, sample, facing)
        equations = Equations.of(found, model.scaled, slack)
        if equations is None:
            return None
        gaps = equations.gaps
        if not factor:  # the median of a squared normal variable is 0.45
            factor = quantile((gaps * gaps / equations.variances)[equations.trusted]) / 0.45 + 1e-12
        weights, shares, factor = equations.weighed(gaps, factor, slack)
        allowed = allowed_motions(model, pose, equations)
        space = null_space(equations, shares, allowed)
        if not rounds or not space.firm.size:
            return State(
                pose, sample, equations, space, factor, tuple(history), not history or not space.firm.size
            )
        jacobian, motion = space.firm.T @ equations.jacobian, np.zeros(space.firm.shape[1])
        spacing, ridge, settled = quantile(found.spacings[equations.rows]), 1e-9 * np.eye(len(motion)), False
        for _ in range(_STEPS):
            weighted = jacobian * weights
            hessian = weighted @ jacobian.T + weights.sum() * ridge
            step = -np.linalg.solve(hessian, weighted @ gaps)
            motion, gaps = motion + step, gaps + step @ jacobian
            noise = math.sqrt(factor * equations.usual_variance)
            settled = not slack and step @ hessian @ step < _SETTLED**2 * len(step)
            slack = max(_SHRINK * slack, min(slack, math.sqrt(step @ step)))
            slack *= slack > noise / 2
            history.append(math.hypot(noise, slack))
            if settled or math.sqrt(motion @ motion) > max(spacing, slack) * _STALE:
                break
            weights, _, factor = equations.weighed(gaps, factor, slack)
        # New partners would take the pose further, since part of its stiffness is only the normals' noise.
        rest = (
            np.linalg.solve(equations.response(weights, hessian, space.firm, _RESPONSE), hessian @ motion)
            - motion
        )
        # A motion that undoes the last one shows two sets of partners that each lead to the other.
        cycle = last @ space.metric @ space.firm @ motion < -(last @ space.metric @ last) / 2
        small = max(rest @ hessian @ rest, motion @ hessian @ motion / _LINEAR**2) < len(rest)
        done = (settled and small) or (
            cycle and math.sqrt(motion @ motion) < _STALE * spacing and slack < 3 * noise
        )
        motion = motion if done or cycle else motion + rest
        motion = motion * min(1.0, reach / (math.sqrt(motion @ motion) + 1e-300))
        last = space.firm @ motion
        pose, rounds = advanced(model, pose, space.firm @ motion, equations), rounds - 1
        if done:
            return State(pose, sample, equations.after(gaps), space, factor, tuple(history), True)
        slack = max(slack, length if (length := math.sqrt(motion @ motion)) > noise else 0.0)


def allowed_motions(model: Rigid, pose: Linear, equations: Equations) -> Array:
    """Return (K, A): the motions that no lock holds."""
    if model.locks is None:
        return np.eye(len(equations.jacobian))
    return model.locks.motions(model.locks.parameters(pose.matrix, model.scaled), equations.centre)


def advanced(model: Rigid, pose: Linear, motion: Array, equations: Equations) -> Linear:
    """Return the pose after a small allowed motion, unless that takes the scale out of its range."""
    if model.locks is None:
        moved = Linear(motion_matrix(motion, equations.centre) @ pose.matrix)
    else:
        parameters = model.locks.parameters(pose.matrix, model.scaled)
        parameters[model.locks.free] += np.linalg.lstsq(
            allowed_motions(model, pose, equations), motion, rcond=None
        )[0]
        moved = Linear(model.locks.matrix(parameters))
    return moved if not model.scaled or model.scales[0] <= moved.scale <= model.scales[1] else pose
