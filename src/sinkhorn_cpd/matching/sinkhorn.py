"""Unbalanced entropic optimal transport: the matcher of Sinkhorn-CPD."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError
from ..protocols import Matches, State

# Keeps the scaling of a point with nothing in reach finite.
FLOOR = 1e-12
_WIDEST = 8.0  # in σ: further out, every kernel value is far below the floor


@dataclass(frozen=True)
class Sinkhorn:
    """Soft matches under a KL penalty on both marginals, so that either cloud can shed outliers.

    The scalings carry over from one iteration to the next, so one sweep does the work of twenty. The
    constant factors of the kernel and the marginals only scale the plan, and are left out.

    Attributes:
        tau_x, tau_y: How firmly each target and each source point is held to its own mass.
        sweeps: Sinkhorn sweeps in each iteration.
        tail: Pairs are dropped beyond the distance at which a lone point keeps exp(-tail² / 2) of its mass.
    """

    tau_x: float = 1.0
    tau_y: float = 1.0
    sweeps: int = 1
    tail: float = 2.8

    def __post_init__(self) -> None:
        for name, tau in (("tau_x", self.tau_x), ("tau_y", self.tau_y)):
            if not (isinstance(tau, Real) and tau > 0):
                raise InputError(f"{name} must be a positive number, not {tau!r}")

    @property
    def exponents(self) -> tuple[float, float]:
        """The powers α and β of the source's and the target's updates."""
        return 1 / (1 + 1 / self.tau_y), 1 / (1 + 1 / self.tau_x)

    def reach(self, state: State) -> float:
        """A lone point's mass falls as exp(-d² / 2σ²(τ + 1)), until its kernel sum meets the floor."""
        square = min(self.tail**2 * (max(self.tau_x, self.tau_y) + 1), _WIDEST**2)
        return state.sigma * math.sqrt(square + 3 * max(state.moved.shape[1] - 3, 0))

    def _columns(self, state: State, moved: Any, rows: Any, reach: float) -> Any:
        backend, counts, beta = state.backend, state.target.weights, self.exponents[1]
        target = state.target.on(backend)
        return backend.scalings(target, moved, rows, state.sigma, reach, counts, FLOOR, beta)[0]

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, alpha, reach = state.backend, self.exponents[0], self.reach(state)
        moved, target, counts = backend.load(state.moved), state.target.on(backend), state.source.weights
        if previous is None:
            columns, sweeps = state.target.weights, self.sweeps
        else:
            columns, sweeps = self._columns(state, moved, previous.memory, reach), self.sweeps - 1
        for _ in range(sweeps):
            rows, _ = backend.scalings(moved, target, columns, state.sigma, reach, counts, FLOOR, alpha)
            columns = self._columns(state, moved, rows, reach)
        sums, goals, variances = backend.moments(moved, target, columns, state.sigma, reach)
        rows = counts / np.maximum(sums, FLOOR) ** alpha
        masses = rows * sums
        return Matches(masses, goals, masses.dot(variances) / (masses.sum() or 1.0), memory=rows)
