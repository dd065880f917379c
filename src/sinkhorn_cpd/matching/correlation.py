"""Matchers that climb the correlation of two densities, by mean shift. No row or column is normalised."""

import math
from dataclasses import dataclass

import numpy as np

from ..kernels.shaped import TRICUBE
from ..protocols import Matches, State

# Each kernel's reach in σ. The two that end there have, in 3-D, about the Gaussian's variance.
KERNELS = {"gaussian": 4.0, "epanechnikov": 2.6, "tricube": 3.0}
_FLAT = 1e6  # a Gaussian this much wider than its reach is constant


@dataclass(frozen=True)
class Correlation:
    """Maximise Σ K(|x - y|) over all pairs: each pair weighs as the slope of K in the squared distance."""

    kernel: str = "gaussian"

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, target, sigma = state.backend, state.target, state.sigma
        reach = sigma * math.sqrt(KERNELS[self.kernel] ** 2 + 3 * max(state.moved.shape[1] - 3, 0))
        if self.kernel == "tricube":
            sums, offsets, *_ = backend.shaped_sums(
                backend.load(state.moved),
                target.on(backend),
                target.weights,
                np.zeros(1),
                TRICUBE,
                sigma,
                reach,
            )
            return Matches(state.source.weights * sums, state.moved + offsets)
        width = sigma if self.kernel == "gaussian" else _FLAT * sigma
        sums, goals, _ = backend.moments(
            backend.load(state.moved), target.on(backend), target.weights, width, reach
        )
        return Matches(state.source.weights * sums, goals)


@dataclass(frozen=True)
class Overlap:
    """Minimise ∫ (f - g)² for two mixtures of Gaussians σ / √2 wide.

    The target attracts each source component and the source's others repel it, so it cannot collapse.
    """

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, source, target = state.backend, state.source, state.target
        moved, reach = backend.load(state.moved), KERNELS["gaussian"] * state.sigma
        priors = source.weights / source.weights.sum()
        pull, toward, _ = backend.moments(
            moved, target.on(backend), target.weights / target.weights.sum(), state.sigma, reach
        )
        push, away, _ = backend.moments(moved, moved, priors, state.sigma, reach)
        force = pull[:, None] * (toward - state.moved) - push[:, None] * (away - state.moved)
        stiffness = np.maximum(pull, push)
        return Matches(priors * stiffness * (pull > 0), state.moved + force / stiffness[:, None])
