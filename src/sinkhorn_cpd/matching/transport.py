"""Transport at a width that the schedule sets: partial, and unbalanced with a fixed reach."""

import math
from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..protocols import Matches, State
from .sinkhorn import Sinkhorn

_NOTHING = 1e-300
_SHARPEST = 60.0  # α / σ²: beyond it the kernel would underflow before it met the slack
_SHUNNED = 4.0  # pairs are dropped once even a lone one would carry exp(-4) of a point's mass


@dataclass(frozen=True)
class Partial:
    """Entropic partial transport with the cost d² and ε = 2σ².

    Each cloud has the mass 1. No point sends or takes more than its own, and at most `mass` moves in all.
    Each of the three bounds has a scaling of at most 1, and these carry over between iterations.
    """

    mass: float = 0.8
    sweeps: int = 2

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, sigma, source, target = state.backend, state.sigma, state.source, state.target
        moved, fixed = backend.load(state.moved), target.on(backend)
        row_cap, column_cap = 1 / source.weights.sum(), 1 / target.weights.sum()
        rows, total = previous.memory if previous else (np.zeros(len(source)), 1.0)
        reach = sigma * math.sqrt(2 * (max(math.log(total / row_cap), 1) + _SHUNNED))
        for sweep in range(self.sweeps):
            sums = backend.sums(fixed, moved, rows, sigma, reach)
            columns = target.weights * np.minimum(1, column_cap / (total * sums + _NOTHING))
            if sweep < self.sweeps - 1:
                sums = backend.sums(moved, fixed, columns, sigma, reach)
            else:
                sums, goals, _ = backend.moments(moved, fixed, columns, sigma, reach)
            total = self._total(sums, source.weights, row_cap, total)
            rows = source.weights * np.minimum(1, row_cap / (total * sums + _NOTHING))
        return Matches(total * rows * sums, goals, memory=(rows, total))

    def _total(self, sums: Array, weights: Array, cap: float, total: float) -> float:
        """Return the scaling, at most 1, at which the capped rows carry `mass`, by Newton's method."""
        total = min(total, self.mass / (weights @ sums + _NOTHING))
        for _ in range(50):
            full = total * sums >= cap
            missing, slope = self.mass - cap * (weights @ full), (weights * sums) @ ~full
            if missing >= slope:
                return 1.0
            if missing <= total * slope * 1.001:
                break
            total = missing / slope
        return total


@dataclass(frozen=True)
class Unbalanced:
    """Transport with the cost d² / 2, ε = σ² and the marginal penalty ρ = reach²."""

    reach: float
    sweeps: int = 3

    def match(self, state: State, previous: Matches | None) -> Matches:
        tau = (self.reach / state.sigma) ** 2
        matches = Sinkhorn(tau, tau, self.sweeps).match(state, previous)
        # With a large τ, unequal masses make the scalings drift apart, which changes only the plan's size.
        live = (
            matches.weights
            > 0.5 * matches.weights.max(initial=0) * state.source.weights / state.source.weights.max()
        )
        level = np.median(matches.memory[live] / state.source.weights[live]) if live.any() else 1.0
        return matches._replace(memory=matches.memory / level)


@dataclass(frozen=True)
class Softassign:
    """A match matrix exp((α - d²) / 2σ²) whose rows and columns each sum to 1 with a slack entry.

    The slack row and column are not normalised themselves, so any number of points can go unmatched.

    Attributes:
        tolerance: √α. As σ falls, a pair that is further apart loses to the slack.
    """

    tolerance: float
    sweeps: int = 2

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, sigma, source, target = state.backend, state.sigma, state.source, state.target
        moved, fixed = backend.load(state.moved), target.on(backend)
        square = min((self.tolerance / sigma) ** 2, _SHARPEST)
        slack, reach = math.exp(-square / 2), sigma * math.sqrt(square + 4 * _SHUNNED)
        columns = previous.memory if previous else target.weights
        for _ in range(self.sweeps):
            rows = source.weights / (backend.sums(moved, fixed, columns, sigma, reach) + slack)
            columns = target.weights / (backend.sums(fixed, moved, rows, sigma, reach) + 1)
        sums, goals, _ = backend.moments(moved, fixed, columns, sigma, reach)
        return Matches(source.weights * sums / (sums + slack), goals, memory=columns)
