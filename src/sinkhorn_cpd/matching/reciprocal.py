"""Nearest neighbours that choose each other (Pajdla and Van Gool 1995)."""

from dataclasses import dataclass

import numpy as np

from ..kernels.bvh import pack
from ..kernels.neighbours import nearest
from ..protocols import Matches, State


@dataclass(frozen=True)
class Reciprocal:
    """A source cell counts if the way to its nearest target cell and back ends within about σ of it.

    What lies beyond the other cloud's rim then has no pull, on either side, however near it is.

    Attributes:
        radius: The furthest match, in σ.
    """

    radius: float = 4.0

    def match(self, state: State, previous: Matches | None) -> Matches:
        moved, target, radius = pack(state.moved), state.target, self.radius * state.sigma
        there, back = nearest(moved, target.tiles, radius)[0], nearest(target.tiles, moved, radius)[0]
        squares = ((state.moved[back[there]] - state.moved) ** 2).sum(axis=1)
        weights = (there >= 0) * np.exp(-squares / state.sigma**2) * state.source.presence
        goals = np.where(there[:, None] >= 0, target.points[there], state.moved)
        return Matches(weights * target.presence[there], goals)
