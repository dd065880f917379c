"""Schedules: each updates σ, picks the resolution and says when to stop."""

import math
from dataclasses import dataclass

from .cloud import Array
from .kernels.fitting import mean_square_gap
from .seam import Matches, State

# In radii. Below it, float32 distances are mostly rounding.
SMALLEST_SIGMA = 1e-5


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
