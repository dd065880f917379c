"""The paper's E-step, to the precision that following it iterate for iterate takes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..seam import Matches, State
from .sinkhorn import FLOOR, Sinkhorn

_FORGOTTEN = 1e-4  # if the sweeps contract this much, their start does not matter and a warm one serves
_SETTLED = 3e-3  # a sweep that changes log u by less, beyond a common factor, is the last


class Trail(NamedTuple):
    """log v, its last change, and the paper's objective with its last change."""

    log_v: Array
    drift: Array | float
    objective: float
    gain: float


@dataclass(frozen=True)
class PaperSinkhorn(Sinkhorn):
    """The plan after `sweeps` sweeps from v = 1, with the paper's constants and so its objective."""

    sweeps: int = 20
    tail: float = 4.25

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, (alpha, beta), reach = state.backend, self.exponents, self.reach(state)
        moved, target = backend.load(state.moved), state.target.on(backend)
        counts_y, counts_x = state.source.weights, state.target.weights
        log_k = -state.moved.shape[1] / 2 * math.log(2 * math.pi * state.sigma**2)
        log_b, log_a = -math.log(counts_y.sum()), -math.log(counts_x.sum())

        def update(sums: Array, top: float, log_mass: float, power: float) -> Array:
            return power * (log_mass - np.maximum(np.log(sums + 1e-300) + (top + log_k), math.log(FLOOR)))

        trail = previous.memory if previous else Trail(np.zeros(len(counts_x)), 0.0, math.inf, math.inf)
        warm = (alpha * beta) ** self.sweeps < _FORGOTTEN
        log_v = trail.log_v + trail.drift if warm else np.zeros(len(counts_x))
        for _ in range(self.sweeps):
            columns, top = _scaled(counts_x, log_v)
            log_u = update(backend.sums(moved, target, columns, state.sigma, reach), top, log_b, alpha)
            rows, top_u = _scaled(counts_y, log_u)
            sums = backend.sums(target, moved, rows, state.sigma, reach)
            before, log_v = log_v, update(sums, top_u, log_a, beta)
            columns, top = _scaled(counts_x, log_v)
            received = columns * sums
            received /= received.sum() or 1.0
            change = log_v - before
            if warm and received.dot(abs(change - received.dot(change))) * alpha * beta < _SETTLED / 4:
                break
        sums, goals, variances = backend.moments(moved, target, columns, state.sigma, reach)
        masses = rows * sums
        total = masses.sum()
        sent = masses / (total or 1.0)
        # With Γ = u K v, the objective ⟨C, Γ⟩ + Σ Γ (log Γ - 1) is Σ Γ (log u + log v - 1).
        objective = total * math.exp(log_k + top_u + top) * (sent.dot(log_u) + received.dot(log_v) - 1)
        drift = np.clip(log_v - trail.log_v, -0.5, 0.5) if previous else 0.0
        trail = Trail(log_v, drift, objective, abs(objective - trail.objective))
        return Matches(masses, goals, sent.dot(variances), memory=trail)


def _scaled(counts: Array, logs: Array) -> tuple[Array, float]:
    """Return counts × exp(logs - top) and top, which is chosen to keep typical values near 1."""
    top = float(logs.min())
    return counts * np.exp(np.minimum(logs - top, 60.0)), top
