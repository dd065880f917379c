"""Matchers that give each source point one goal."""

from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.auction import assignment
from ..protocols import Matches, State

_CANDIDATES = 32
_PRECISION = 1e-3  # of the costs, as a share of the furthest candidate's


class Given(NamedTuple):
    """The goals are known."""

    matches: Matches

    def match(self, state: State, previous: Matches | None) -> Matches:
        return self.matches


class OneToOne:
    """Balanced transport with no blur, between equally many points. It serves one target."""

    def __init__(self, target: Array) -> None:
        from scipy.spatial import KDTree

        self.tree = KDTree(target)

    def match(self, state: State, previous: Matches | None) -> Matches:
        distances, candidates = self.tree.query(state.moved, min(_CANDIDATES, self.tree.n))
        rows = assignment(candidates, distances**2, _PRECISION * np.median(distances[:, -1]) ** 2)
        return Matches(state.source.weights * (rows >= 0), state.target.points[rows])
