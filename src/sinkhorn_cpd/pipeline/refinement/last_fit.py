"""From a pose that is right to within a cell, to the best that the data allow."""

from functools import partial

from ...recipes.base import Problem
from ...transforms import Linear
from .change import coherent, without_change
from .conclusion import concluded, out_of_reach
from .descent import ROUNDS, State, descend
from .fitted import Fitted
from .residuals import Residuals
from .samples import FULL, QUICK, Sample, on_one_grid, overlapping, sampled, swaps, with_corners
from .soft import noisy, soft_fit, soft_sandwich
from .walls import on_the_right_side

__all__ = ["FULL", "QUICK", "last_fit"]

_REACH = 1.5  # times the pose's greatest error: how far to look for partners
_OVER = 2.5  # in spacings: a point further past the other's edge is not worth describing


def last_fit(
    problem: Problem, start: Linear | Fitted, reach: float, samples: int = FULL, rounds: int = ROUNDS
) -> Fitted:
    """Fit two surfaces, or two curves in 2-D. The pose does not change along motions that they leave open.

    Args:
        start: A rigid or similarity pose that is within `reach`, or a fit to go on from.
        samples: About how many points to fit. With more than `QUICK`, parts that moved are left out.
        rounds: How often partners may be sought anew. With 0, the pose is only judged.
    """
    pose = start.pose if isinstance(start, Fitted) else start
    swapped, far = swaps(problem, pose, reach), _REACH * reach
    if isinstance(start, Fitted) and start.state and start.state.pose is pose:
        fit, state = start, start.state
    elif quick := _quick(problem, pose, reach, swapped, rounds):
        fit, state = concluded(problem, far, quick), quick
    else:
        return out_of_reach(problem, far, pose, swapped)
    if samples <= QUICK or not rounds:
        return fit
    assert fit.residuals is not None
    last = _full(problem, reach, state, fit.residuals, samples)
    return fit if last is None or last is state else concluded(problem, far, last)


def _quick(problem: Problem, pose: Linear, reach: float, swapped: bool, rounds: int) -> State | None:
    """Fit a small sample, from a pose that may be half the `reach` off."""
    far, slack = _REACH * reach, reach / 2 if rounds else 0.0
    state = descend(problem, pose, far, sampled(problem, QUICK, swapped, pose), slack, rounds)
    if state is None or not rounds or not state.residuals.exact:
        return state
    if state.space.weak > 1:  # as on a plate
        state = state.then(
            descend(problem, state.pose, far, with_corners(problem, QUICK, state.pose, swapped), slack)
        )
    return on_the_right_side(problem, far, pose, state)


def _full(problem: Problem, reach: float, state: State, found: Residuals, count: int) -> State | None:
    """Go on from a quick fit with more points, if they can change the answer."""
    far, swapped = _REACH * reach, found.swapped
    if noisy(problem):
        solution = soft_fit(problem, state.pose)
        sample = sampled(problem, count if state.space.free.size else QUICK, swapped, state.pose)
        soft = descend(problem, solution.pose, far, sample, rounds=0)
        if not (soft and solution.matches and solution.matches.weights.any()):
            return None
        scatter = partial(soft_sandwich, solution, soft.space)
        return soft._replace(
            history=(*state.history, *solution.sigmas), converged=solution.converged, scatter=scatter
        )
    if alike := coherent(state):
        state = without_change(problem, far, state)
        if state.change and state.change.distorted and not state.space.free.size:
            return state
    count = int(count / (1 - state.change.share)) if state.change else count
    if state.space.free.size:
        # More points may hold a motion that the few left open, and along that the pose is still rough.
        sample = _more(problem, state, found, count, alike)
        return without_change(problem, far, state.then(descend(problem, state.pose, far, sample, reach / 2)))
    sample = on_one_grid(problem, state.pose, swapped) or _more(problem, state, found, count, alike)
    wide = descend(problem, state.pose, far, sample, rounds=0)
    if wide is None:
        return state
    wide = without_change(problem, far, state.then(wide))
    if wide.sample is not sample:
        return wide
    return wide.then(descend(problem, wide.pose, far, sample, found=wide.residuals))._replace(
        change=wide.change
    )


def _more(problem: Problem, state: State, found: Residuals, count: int, by_area: bool) -> Sample:
    if found.exact and state.space.weak:
        return with_corners(problem, count, state.pose, found.swapped)
    return overlapping(problem, count, state.pose, found.swapped, found.along < _OVER, by_area)
