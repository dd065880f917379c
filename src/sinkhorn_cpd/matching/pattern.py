"""Match the chance variations in the density of two clouds that are the same samples."""

import math
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.cells import Cells
from ..kernels.backend import Backend
from ..protocols import Matches, State

_WIDER = 1.8  # the blur that a pattern is measured against, in σ
_REACH = 3.2
_STEEPEST = 2.5  # in median slopes
_QUIETEST = 0.01  # the least variance of a residual that is believed, in σ²
_ROUND = 0.25  # the weight of the pull toward the shape, beside that toward the pattern
_CAUCHY = 8.0  # a residual counts half at this many times the mean square


class Pattern(NamedTuple):
    """The logarithm of a cloud's density over that under a wider blur, at some points.

    Attributes:
        slopes: Its gradient.
        shifts: From each point to the mean of its neighbours.
        present: Whether there are any.
    """

    values: Array
    slopes: Array
    shifts: Array
    present: Array

    @classmethod
    def of(cls, cloud: Cells, points: Array, sigma: float, backend: Backend) -> "Pattern":
        clouds = backend.load(points), cloud.on(backend), cloud.weights
        fine, means, _ = backend.moments(*clouds, sigma, _REACH * sigma)
        wide, centres, _ = backend.moments(*clouds, _WIDER * sigma, _REACH * _WIDER * sigma)
        slopes = (means - points - (centres - points) / _WIDER**2) / sigma**2
        return cls(np.log((fine + 1e-30) / (wide + 1e-30)), slopes, means - points, fine > 0.02 * wide)

    def thinness(self, rows: Array) -> float:
        """Return how many dimensions of its space the cloud usually lacks at these points."""
        return float(np.median(self.values[rows])) / math.log(_WIDER) + self.slopes.shape[1]

    def correlation(self, other: "Pattern") -> float:
        """Return how alike two patterns are, from -1 to 1, where both have points."""
        shared = self.present & other.present
        if np.count_nonzero(shared) < 8:
            return 0.0
        first, second = (one.values[shared] - one.values[shared].mean() for one in (self, other))
        return float(first @ second / math.sqrt((first @ first) * (second @ second) + 1e-30))


class Flow:
    """Pull the source's points to where the target has their pattern (Lucas and Kanade 1981).

    The pattern is faint where many points lie within σ, and soft matches would take as many iterations to
    follow it. This step is Newton's.

    Args:
        own: The pattern of the moved source at the points to be matched.
        share: Of the independent observations at this σ, the part that those points are.
    """

    def __init__(self, own: Pattern, share: float) -> None:
        lengths = np.linalg.norm(own.slopes, axis=1)
        # The steepest slopes are the shape's edges, and would drown the pattern.
        self.own, self.steepness = own, np.maximum(np.median(lengths), lengths / _STEEPEST) + 1e-30
        self.gradients = own.slopes / self.steepness[:, None]
        self.share = share
        self.correlation = 0.0  # at the last match

    def match(self, state: State, previous: Matches | None) -> Matches:
        found, gradients = Pattern.of(state.target, state.moved, state.sigma, state.backend), self.gradients
        self.correlation = self.own.correlation(found)
        gaps = self.own.values - found.values
        gaps = (gaps - np.median(gaps)) / self.steepness * found.present
        noise = max(np.mean(abs(gaps)) ** 2, _QUIETEST * state.sigma**2)
        if previous is None:
            metric = gradients[:, :, None] * gradients[:, None] + _ROUND * np.eye(gradients.shape[1])
            precision = self.share * state.sigma**2 / noise * metric
        else:
            precision = previous.precision  # and so the fit keeps its equations
        # The goal is the pull over the metric, by Sherman and Morrison's formula.
        pulls = gradients * gaps[:, None] + _ROUND * (found.shifts - self.own.shifts)
        along = np.einsum("ij,ij->i", gradients, pulls) / (
            _ROUND + np.einsum("ij,ij->i", gradients, gradients)
        )
        goals = state.moved + (pulls - gradients * along[:, None]) / _ROUND
        weights = found.present * state.source.weights / (1 + gaps**2 / (_CAUCHY * noise))
        return Matches(weights, goals, 0.0, precision)
