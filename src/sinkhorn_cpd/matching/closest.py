"""Nearest-neighbour matchers. Here σ is the reach: no pair is further apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.bvh import pack
from ..kernels.neighbours import nearest
from ..kernels.plane_metrics import plane_metrics
from ..protocols import Matches, State

Cost = Literal["point", "plane", "planes"]

_THINNESS = 1e-3  # a plane's variance across, over that along it (Segal, Haehnel and Thrun 2009)
_ONE_PLANE = np.empty((0, 0))
_DAMPING = 0.02, 1e-4  # the first and the least


@dataclass(frozen=True)
class Closest:
    """Each source cell goes to its nearest target cell.

    Attributes:
        loss: Gives the weights of the squared distances over σ².
        trim: The share of the source, furthest first, that is left out.
        cost: What is measured: the distance to the "point", to its "plane", or between both "planes".
    """

    loss: Callable[[Array], Array]
    trim: float = 0.0
    cost: Cost = "point"

    def match(self, state: State, previous: Matches | None) -> Matches:
        rows, squares = nearest(
            pack(state.moved), state.target.tiles, state.sigma, previous and previous.memory
        )
        weights = self.loss(np.multiply(squares, state.sigma**-2, dtype=np.float64))
        weights *= presence(state, rows)
        if self.trim:
            weights[squares > np.quantile(squares, 1 - self.trim, method="higher")] = 0
        return Matches(weights, state.target.points.take(rows, axis=0), 0.0, self._metric(state, rows), rows)

    def _metric(self, state: State, rows: Array) -> Array | None:
        if self.cost == "point":
            return None
        normals = state.target.shape.normals.take(rows, axis=0)
        if self.cost == "plane":
            return plane_metrics(normals, _ONE_PLANE, 0.0)
        return plane_metrics(normals, state.source.shape.normals @ state.pose.linear.T, _THINNESS)


def presence(state: State, rows: Array) -> Array:
    """Return each pair's own weight: 0 if there is no neighbour."""
    return state.source.presence * state.target.presence.take(rows) * (rows >= 0)


class _Accepted(NamedTuple):
    """The best pose so far, by its moved source and its neighbours."""

    moved: Array
    matches: Matches
    squares: Array
    damping: float


@dataclass(frozen=True)
class Marquardt:
    """Levenberg–Marquardt steps on each source cell's distance from the target, as one number.

    Its gradient is the direction to the neighbour, so only that direction resists, beside the damping.
    A step that raised the cost is taken again from where it began, with more damping.

    Attributes:
        closest: Finds the neighbours and weighs them.
        cost: The loss that gives those weights.
    """

    closest: Closest
    cost: Callable[[Array], Array]

    def match(self, state: State, previous: Matches | None) -> Matches:
        last = previous.memory if previous else None
        found = self.closest.match(state, last and last.matches)
        gaps = found.goals - state.moved
        squares = np.where(found.memory < 0, np.inf, np.einsum("ij,ij->i", gaps, gaps))
        best = _Accepted(
            state.moved, found, squares, max(last.damping / 3, _DAMPING[1]) if last else _DAMPING[0]
        )
        if last and self._total(state, squares) > self._total(state, last.squares):
            best = last._replace(damping=10 * last.damping)
            gaps = best.matches.goals - best.moved
        directions = gaps / np.sqrt(best.squares + 1e-300)[:, None]
        # Damping pulls each point toward where it stood, which is the same as a nearer goal.
        goals = best.moved + gaps / (1 + best.damping)
        return Matches(
            best.matches.weights, goals, 0.0, plane_metrics(directions, _ONE_PLANE, best.damping), best
        )

    def _total(self, state: State, squares: Array) -> float:
        return float(state.source.presence @ self.cost(np.minimum(squares / state.sigma**2, 1)))
