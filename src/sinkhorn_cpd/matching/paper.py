"""The paper's E-step, to the precision that following it iterate for iterate takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Array
from ..protocols import Matches, State
from .sinkhorn import FLOOR, Sinkhorn

_FORGOTTEN = 1e-4  # if the sweeps contract this much, their start does not matter and a warm one serves
_SETTLED = 3e-3  # a sweep that changes log u by less, beyond a common factor, is the last
_RANGE = 60.0  # exp(±60) leaves room for sums in float32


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

        def updater(queries: Any, references: Any, counts: Array, power: float) -> Callable[..., Any]:
            """The back end holds counts × scaling / exp(top). The number `top` keeps that within float32."""
            shares = counts / counts.sum() ** power

            def update(weights: Any, top: float) -> tuple[Any, Any, float]:
                floor = math.exp(min(max(math.log(FLOOR) - top - log_k, -_RANGE), _RANGE))
                held = backend.scalings(
                    queries, references, weights, state.sigma, reach, shares, floor, power
                )
                return *held, -power * (top + log_k)

            return update

        update_u, update_v = updater(moved, target, counts_y, alpha), updater(target, moved, counts_x, beta)
        trail = previous.memory if previous else Trail(np.zeros(len(counts_x)), 0.0, math.inf, math.inf)
        warm = (alpha * beta) ** self.sweeps < _FORGOTTEN
        log_v = trail.log_v + trail.drift if warm else np.zeros(len(counts_x))
        top = float(log_v.min())
        columns = counts_x * np.exp(np.minimum(log_v - top, _RANGE))
        for left in reversed(range(self.sweeps)):
            rows, _, top_u = update_u(columns, top)
            columns, sums, top = update_v(rows, top_u)
            if left and not warm:
                continue
            received = np.asarray(columns)
            before, log_v = log_v, _logarithms(received, counts_x, top)
            received = received * np.asarray(sums)
            received /= received.sum() or 1.0
            change = log_v - before
            if received.dot(abs(change - received.dot(change))) * alpha * beta < _SETTLED / 4:
                break
        sums, goals, variances = backend.moments(moved, target, columns, state.sigma, reach)
        rows = np.asarray(rows)
        masses, log_u = rows * sums, _logarithms(rows, counts_y, top_u)
        total = masses.sum()
        sent = masses / (total or 1.0)
        # With Γ = u K v, the objective ⟨C, Γ⟩ + Σ Γ (log Γ - 1) is Σ Γ (log u + log v - 1).
        objective = total * math.exp(log_k + top_u + top) * (sent.dot(log_u) + received.dot(log_v) - 1)
        drift = np.clip(log_v - trail.log_v, -0.5, 0.5) if previous else 0.0
        trail = Trail(log_v, drift, objective, abs(objective - trail.objective))
        return Matches(masses, goals, sent.dot(variances), memory=trail)


def _logarithms(held: Array, counts: Array, top: float) -> Array:
    """Return the logarithms of the scalings."""
    return np.log(held / counts) + top
