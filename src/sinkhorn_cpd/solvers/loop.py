"""The one loop that alternates matching and fitting."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple, Protocol

from ..geometry.cells import Cells
from ..kernels.backend import CPU, Backend
from ..kernels.pool import each
from ..protocols import Matcher, Matches, Model, Schedule, State, moved_by
from ..transforms import Linear

_LEVEL_WORK = 50  # of building a level, in pairs for each point
_SHORT = 0.2  # a longer step of the linear part, carried further, could shrink the source through a point


class Levels(Protocol):
    def __len__(self) -> int: ...

    def at(self, size: float) -> Cells:
        """Return the cloud on the cells to use where the schedule allows them to be `size` wide."""


class Solution(NamedTuple):
    """How a run ended.

    Attributes:
        pose: The last fitted `Transform`.
        sigmas: The first σ, and its value after each fit.
        state, matches: The last iteration, from before its fit.
    """

    pose: Any
    sigmas: list[float]
    converged: bool
    state: State | None = None
    matches: Matches | None = None


def alternate(
    source: Levels,
    target: Levels,
    matcher: Matcher,
    model: Model,
    schedule: Schedule,
    pose: Any,
    sigma: float,
    backend: Backend = CPU,
    progress: Callable[[float], None] | None = None,
) -> Solution:
    """Match, fit and update σ from `pose` until the schedule stops, or nothing is in reach."""
    sigmas, state, matches, done = [sigma], None, None, False
    size = schedule.cell_size(sigma)
    for iteration in range(schedule.iterations):
        # Levels only get finer, or a σ on the border between two would hop between them for ever.
        size = min(size, schedule.cell_size(sigma))
        cells, others = each(methodcaller("at", size), (source, target), _LEVEL_WORK * len(source))
        if state is None or cells is not state.source or others is not state.target:
            moved, matches = moved_by(pose, cells.points), None
        state = State(cells, others, pose, moved, sigma, iteration, backend)
        matches = matcher.match(state, matches)
        if not matches.weights.any():
            break
        pose = model.fit(state, matches)
        moved = moved_by(pose, cells.points)
        if scatter := getattr(pose, "scatter", 0.0):  # a Bayesian fit is unsure where it puts the points
            matches = matches._replace(scatter=matches.scatter + scatter)
        sigma, done = schedule.advance(state, matches, moved)
        sigmas.append(sigma)
        if progress:
            progress((iteration + 1) / schedule.iterations)
        if done:
            break
        if schedule.relaxation != 1 and _short_step(state.pose, pose):
            beyond = state.moved + schedule.relaxation * (moved - state.moved)
            pose = model.fit(state, Matches(matches.weights, beyond))
            moved = moved_by(pose, cells.points)
    return Solution(pose, sigmas, done, state, matches)


def _short_step(before: Any, after: Any) -> bool:
    """Say whether a step may be carried further. A warp has its own momentum."""
    return isinstance(after, Linear) and abs(after.linear - before.linear).max() < _SHORT
