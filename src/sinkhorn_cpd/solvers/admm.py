"""The ℓp fit of Sparse ICP, by the alternating direction method of multipliers."""

from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..protocols import Matches, Model, State, moved_by
from ..transforms import Linear

_ROUNDS = 6
_GROWTH = 1.2  # of the penalty in each round, as in the paper
# In reaches. While the reach is wide, few residuals are excused, so the many local minima hold nothing.
_FIRST_THRESHOLD = 0.7


@dataclass(frozen=True)
class Sparse:
    """A `Model` that minimises Σ w |z|^power subject to z being the residual of `inner`."""

    inner: Model
    power: float

    def fit(self, state: State, matches: Matches) -> Linear:
        if matches.memory is None:  # no neighbours, but the loop carrying a step further
            return self.inner.fit(state, matches)
        pose, moved, goals = state.pose, state.moved, matches.goals
        threshold = _FIRST_THRESHOLD * state.sigma
        multipliers = np.zeros_like(goals)  # over the penalty
        for _ in range(_ROUNDS):
            pulled = moved - goals + multipliers
            excused = shrink(pulled, self.power, threshold)
            targets = goals + excused - multipliers
            pose = self.inner.fit(state._replace(pose=pose, moved=moved), Matches(matches.weights, targets))
            moved = moved_by(pose, state.source.points)
            multipliers = (moved - targets) / _GROWTH
            threshold /= _GROWTH ** (1 / (2 - self.power))
        return pose


def shrink(vectors: Array, power: float, threshold: float) -> Array:
    """Return the z that minimises |z|^power + μ |z - h|² / 2 for each row h.

    The penalty μ is given by the `threshold` on |h|, below which z is 0.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) / threshold
    far = np.flatnonzero(lengths > 1)
    # In thresholds, |z| jumps to `least` and then solves |z| = |h| - slope |z|^(power - 1).
    least = 2 * (1 - power) / (2 - power)
    slope = (1 - least) * least ** (1 - power)
    outside = lengths[far]
    sizes = outside - (1 - least) * outside ** (power - 1)
    for _ in range(2):
        sizes = outside - slope * sizes ** (power - 1)
    factors = np.zeros(len(vectors))
    factors[far] = sizes / outside
    return vectors * factors[:, None]
