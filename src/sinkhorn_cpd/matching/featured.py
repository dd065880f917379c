"""A feature term in the cost of any soft matcher, weighted by how well the features are seen to agree."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..cloud import Array
from ..geometry.appearance import Appearance, feature_weights
from ..geometry.cells import Cells
from ..kernels.backend import Backend
from ..kernels.bvh import pack
from ..kernels.neighbours import nearest
from ..protocols import Matcher, Matches, State

_WINDOW = 0.35  # in cells: the σ over which a cell's features are averaged
_PROBES = 1000  # cells on which the agreement is measured
_TINY = 1e-4  # in σ: an axis so short changes no distance, but its mean still comes back


@dataclass(frozen=True)
class Featured:
    """Adds Σ w (f - g)² / 2 to the cost of a `matcher`, in units of its ε. It serves one run.

    The weights are measured in each iteration between nearest neighbours. Those know nothing of the
    features, so features that disagree get no weight, and the matcher is then left alone.
    """

    matcher: Matcher
    features: tuple[Appearance, Appearance]
    _values: dict[tuple[int, Cells], Array] = field(default_factory=dict)

    def match(self, state: State, previous: Matches | None) -> Matches:
        own, other = self._of(0, state.source), self._of(1, state.target)
        step, reach = len(own) // _PROBES + 1, 2 * state.sigma + state.target.spacing
        near = nearest(pack(np.ascontiguousarray(state.moved[::step])), state.target.tiles, reach)[0]
        weights, offsets = feature_weights(own[::step][near >= 0], other[near[near >= 0]])
        if not (kept := weights > 0).any():
            return self.matcher.match(state, previous)
        own, other = (one[:, kept] * np.sqrt(weights[kept]) for one in (own + offsets, other))
        own, other = (
            _filled(own, state.moved, other, state.target.points),
            _filled(other, state.target.points, own, state.moved),
        )
        target = Cells(state.target.points, state.target.weights, state.target.spacing, ordered=True)
        # Pairs drawn by chance keep their mean likelihood, so that outliers cost what they did.
        gain = math.sqrt(np.prod(1 + 2 * weights))
        backend: Any = _Lifted(state.backend, state.sigma, own, other, target.points, gain)
        return self.matcher.match(state._replace(target=target, backend=backend), previous)

    def _of(self, side: int, cells: Cells) -> Array:
        if (side, cells) not in self._values:
            self._values[side, cells] = self.features[side].means(cells, _WINDOW * cells.spacing)
        return self._values[side, cells]


def _filled(values: Array, points: Array, others: Array, places: Array) -> Array:
    """Give cells without features those of the other cloud there, so that their position alone counts."""
    if not len(rows := np.flatnonzero(np.isnan(values[:, 0]))):
        return values
    values = values.copy()
    values[rows] = np.nan_to_num(others[nearest(pack(points[rows]), pack(places), np.inf)[0]])
    return values


@dataclass(frozen=True, eq=False)
class _Lifted:
    """A back end for one iteration, in which the features, times σ, are further axes of space."""

    backend: Backend
    sigma: float
    own: Array
    other: Array
    fixed: Array
    gain: float

    def load(self, points: Array) -> tuple[Any, Array, Array]:
        values = self.other if points is self.fixed else self.own
        squares = _TINY * np.einsum("nc,nc->n", values, values)
        lifted = np.column_stack([points, self.sigma * values, self.sigma * squares])
        return self.backend.load(lifted), points, values

    def sums(self, queries: Any, references: Any, weights: Array, sigma: float, reach: float) -> Array:
        return self.backend.sums(*self._lifted(queries, references, weights, sigma, reach))

    def scalings(
        self, queries: Any, references: Any, weights: Array, sigma: float, reach: float, *others: Any
    ) -> tuple[Any, Any]:
        return self.backend.scalings(*self._lifted(queries, references, weights, sigma, reach), *others)

    def moments(
        self, queries: Any, references: Any, weights: Array, sigma: float, reach: float
    ) -> tuple[Array, Array, Array]:
        sums, means, scatter = self.backend.moments(*self._lifted(queries, references, weights, sigma, reach))
        dimension = queries[1].shape[1]
        values = means[:, dimension:-1]
        among_features = means[:, -1] * (self.sigma / _TINY) - np.einsum("nc,nc->n", values, values)
        return sums, means[:, :dimension].copy(), (scatter - among_features).clip(0)

    def _lifted(self, queries: Any, references: Any, weights: Array, sigma: float, reach: float) -> Any:
        reach = math.sqrt(reach**2 + 2 * math.log(self.gain) * sigma**2)
        return queries[0], references[0], self.gain * np.asarray(weights), sigma, reach
