"""Schedules: each updates σ, picks the resolution and says when to stop."""

import math
from dataclasses import dataclass, field

from .cloud import Array
from .kernels.fitting import mean_square_gap
from .protocols import Matches, State

# In radii. Below it, float32 distances are mostly rounding.
SMALLEST_SIGMA = 1e-5
_TURNS = 3  # after turning back this often at one σ, steps get ever shorter
_WATCHED = 64  # points whose steps set the relaxation


@dataclass(frozen=True)
class Estimated:
    """σ² is the plan's own mean squared residual, which anneals the problem with no timetable.

    Attributes:
        cell: The widest cell, in σ.
        finest: The narrowest cell worth its cost; 0 to go down to the points.
        relaxation, cooling: Over-relaxation of the pose and of log σ.
        tolerance: Stop when a step moves the source by less than this many σ, and σ has settled.
    """

    iterations: int = 100
    cell: float = 2.0
    finest: float = 0.0
    relaxation: float = 1.7
    cooling: float = 1.6
    tolerance: float = 4e-3

    def cell_size(self, sigma: float) -> float:
        return max(self.cell * sigma, self.finest)

    def advance(self, state: State, matches: Matches, moved: Array) -> tuple[float, bool]:
        ratio = math.sqrt(matches.variance(moved)) / state.sigma
        sigma = state.sigma * (max(ratio**self.cooling, 0.4) if ratio < 1 else ratio)
        sigma = max(sigma, SMALLEST_SIGMA, self.finest / (2 * self.cell))
        step = math.sqrt(mean_square_gap(moved, state.moved, matches.weights))
        return sigma, step < self.tolerance * sigma and abs(sigma - state.sigma) < 4 * self.tolerance * sigma


@dataclass(frozen=True)
class Paper:
    """The paper's updates, stopping when its objective changes by less than `tolerance`."""

    iterations: int
    tolerance: float
    cell: float
    floor: float
    relaxation: float = 1.0

    def cell_size(self, sigma: float) -> float:
        return self.cell * sigma

    def advance(self, state: State, matches: Matches, moved: Array) -> tuple[float, bool]:
        return max(math.sqrt(matches.variance(moved)), self.floor), matches.memory.gain < self.tolerance


@dataclass
class Annealed:
    """σ falls by the factor `rate` in each iteration, and the fit then settles at `final`. It serves one run.

    The relaxation follows the last two steps (Barzilai and Borwein 1988): it grows while they agree, as on a
    slow slide along a surface, and shrinks while they alternate, which ends the cycles of hard matches.

    Attributes:
        patience: σ waits while a step moves the source by more than this many σ.
        stretch: The greatest relaxation.
        cell, finest, tolerance: As in `Estimated`.
    """

    final: float
    rate: float
    iterations: int
    patience: float = math.inf
    cell: float = 2.0
    finest: float = 0.0
    stretch: float = 8.0
    tolerance: float = 2e-3
    relaxation: float = field(default=1.0, init=False)
    _turns: int = field(default=0, init=False)
    _last: tuple[State, Array] | None = field(default=None, init=False)

    def cell_size(self, sigma: float) -> float:
        return max(self.cell * sigma, self.finest)

    def floor(self, state: State, matches: Matches, moved: Array) -> float:
        return self.final

    def advance(self, state: State, matches: Matches, moved: Array) -> tuple[float, bool]:
        sigma = state.sigma
        self._relax(state, moved)
        step = (
            math.sqrt(mean_square_gap(moved, state.moved, matches.weights)) / sigma * min(self.relaxation, 1)
        )
        if step > self.patience:
            return sigma, False
        floor = self.floor(state, matches, moved)
        if sigma > floor * (1 + 1e-9):
            return max(sigma * self.rate, floor), False
        return sigma, step < self.tolerance

    def _relax(self, state: State, moved: Array) -> None:
        stride = len(moved) // _WATCHED + 1
        step = (moved[::stride] - state.moved[::stride]).ravel()
        last, self._last = self._last, (state, step)
        if last is None or last[0].source is not state.source or last[0].target is not state.target:
            self.relaxation = 1.0
            return
        change = last[1] - step
        along = float(last[1] @ change)
        factor = along / float(change @ change) if along > 0 else 2.0
        # A step at another σ aims at another optimum, so turning back is then no sign of a cycle.
        if last[0].sigma != state.sigma:
            self._turns, self.relaxation = 0, min(max(self.relaxation * factor, 1.0), self.stretch)
            return
        self._turns += bool(last[1] @ step < 0)
        self.relaxation = min(self.relaxation * factor, self.stretch * 0.7 ** max(self._turns - _TURNS, 0))


@dataclass
class Narrowing(Annealed):
    """For nearest neighbours, σ is the largest residual allowed. It falls to `margin` usual ones."""

    margin: float = 3.0

    def floor(self, state: State, matches: Matches, moved: Array) -> float:
        floor = self.margin * math.sqrt(mean_square_gap(matches.goals, moved, matches.weights))
        # A gain of less than a tenth is not worth another round.
        return max(floor if floor < 0.9 * state.sigma else state.sigma, self.final)
