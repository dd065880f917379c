"""The E-step of Coherent Point Drift: a Gaussian mixture on the source, beside a uniform term."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..geometry.pyramid import Pyramid
from ..protocols import Matches, State

# Without outliers, this keeps the posterior of a point with nothing in reach finite.
_FLOOR = 1e-12
_REACH = 3.5, 7.5  # the least and the most, in σ
_STRAY = 5  # points this many times further out than nine in ten do not widen the box
_THINNEST = 0.1  # of the box's longest side


@dataclass(frozen=True)
class Mixture:
    """Each target point is shared among the source's Gaussians and the outlier term.

    `Matches.weights` are the shares of the target's whole weight that each source cell explains.

    Attributes:
        outliers: The prior share w of target points that come from the uniform term.
        volume: The room over which they spread. None stands for the number of target points, as published.
        tail: Pairs are dropped once their posterior is below exp(-tail), even for a lone target point.
    """

    outliers: float = 0.1
    volume: float | None = None
    tail: float = 4.0

    def __post_init__(self) -> None:
        if not (isinstance(self.outliers, Real) and 0 <= self.outliers < 1):
            raise InputError(f"outliers must be a share from 0 up to but not 1, not {self.outliers!r}")

    def uniform(self, state: State) -> float:
        """Return the outlier term, in the unit in which the mixture is Σ prior × exp(-d² / 2σ²)."""
        peak = (2 * math.pi * state.sigma**2) ** (state.moved.shape[1] / 2)
        volume = self.volume or state.target.weights.sum()
        return max(self.outliers / (1 - self.outliers) * peak / volume, _FLOOR)

    def match(self, state: State, previous: Matches | None) -> Matches:
        return posterior(
            state, state.source.weights / state.source.weights.sum(), self.uniform(state), self.tail
        )


def posterior(state: State, priors: Array, uniform: float, tail: float = Mixture.tail) -> Matches:
    """Return the matches of the mixture with the (M,) `priors` and the outlier term `uniform`."""
    backend, sigma = state.backend, state.sigma
    moved, target = backend.load(state.moved), state.target.on(backend)
    square = np.clip(2 * (math.log(priors.max() / uniform) + tail), *np.square(_REACH))
    reach = sigma * math.sqrt(square + 3 * max(state.moved.shape[1] - 3, 0))
    columns, _ = backend.scalings(target, moved, priors, sigma, reach, state.target.weights, 0, 1, uniform)
    sums, goals, variances = backend.moments(moved, target, columns, sigma, reach)
    masses = priors * sums / state.target.weights.sum()
    return Matches(masses, goals, masses.dot(variances) / (masses.sum() or 1.0))


def box_volume(cloud: Pyramid) -> float:
    """Return the volume of a box round the cloud, along its principal axes and never quite flat."""
    centred = cloud.sample - np.median(cloud.sample, axis=0)
    distances = np.linalg.norm(centred, axis=1)
    centred = centred[distances <= _STRAY * np.quantile(distances, 0.9)]
    sides = np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1], axis=0)
    return float(np.prod(np.maximum(sides, _THINNEST * sides.max())))
