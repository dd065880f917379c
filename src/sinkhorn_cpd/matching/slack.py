"""Matchers for warps: transport with slack on both sides, and its restriction to what the shape shows."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..cloud import Array
from ..kernels.backend import Backend
from ..protocols import Matcher, Matches, State

_REACH = 4.0  # in σ
_FLOOR = 1e-12
_FIRST_SWEEPS = 3  # on new cells, where no scalings carry over
_OUTLIERS = 0.005, 0.9  # the least and the greatest share that is learnt
_CROP_WIDTH = 1.4  # of the blur that finds a rim, in σ
_RIM = 0.33, 0.62  # the relative densities between which a share fades in
# A direction is seen in full if the neighbours spread along it by less than this share of the kernel's
# variance, and not at all above the second. Within a surface the share is 1, and at its rim 0.36.
_SEEN = 0.08, 0.35
_SHAPE_WIDTH = 2.0  # of that kernel, in σ
_LOOSE = 0.01  # what is left of the pull in the other directions
_CAUCHY = 6.0  # a residual counts half at this many times the mean square


@dataclass
class Slack:
    """Transport in which part of the source may be absent, and part of the target clutter. It serves one run.

    A source cell with the share a and the kernel sum s gets the scaling a / (present × s + 1 - present), so
    it never carries more than a / present. With `present` 1 that is Sinkhorn's update, with 0 CPD's.

    Attributes:
        present: The share of the source that the target shows.
        outliers: The share of the target that is spread evenly over `volume`. It follows the plan, down
            to `fewest`.
        debiased: Blur draws goals toward the inside of a shape, and a warp would follow. Take out the same
            pull of the source on itself (Feydy et al. 2019), so that the true warp is at rest at any σ.
        cropped: Leave out of each cloud what lies beyond the other's rim. Otherwise every rim pulls inward,
            and a warp feeds a missing part into the rest, or stretches a part over the whole.
    """

    present: float
    outliers: float
    volume: float
    debiased: bool = True
    fewest: float = _OUTLIERS[0]
    cropped: bool = False

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, sigma, reach = state.backend, state.sigma, _REACH * state.sigma
        moved, target = backend.load(state.moved), state.target.on(backend)
        shares = [cells.weights / cells.weights.sum() for cells in (state.source, state.target)]
        if self.cropped:
            clouds = moved, target
            shares = [_cropped(state, clouds[k], clouds[1 - k], shares[k], shares[1 - k]) for k in (0, 1)]
        scalings, own = previous.memory if previous else (1 - self.outliers, None)
        rows = scalings * shares[0]
        clutter = self.outliers / self.volume * (2 * math.pi * sigma**2) ** (state.moved.shape[1] / 2)
        for _ in range(1 if previous else _FIRST_SWEEPS):
            columns, _ = backend.scalings(
                target, moved, rows, sigma, reach, shares[1], 0.0, 1.0, clutter + _FLOOR
            )
            sums, goals, variances = backend.moments(moved, target, columns, sigma, reach)
            scalings = (1 - self.outliers) / (self.present * sums + (1 - self.present))
            rows = scalings * shares[0]
        masses = rows * sums
        total = masses.sum()
        self.outliers = min(max(1 - total, self.fewest), _OUTLIERS[1])
        if self.debiased:
            goals, own = _debiased(state, moved, masses + 1e-30, goals, own)
        return Matches(masses, goals, masses.dot(variances) / (total or 1.0), memory=(scalings, own))


def _cropped(state: State, cloud: Any, other: Any, shares: Array, others: Array) -> Array:
    """Return a cloud's shares, cut off at the other's rim: there its blurred density has fallen by half."""
    sums, width = state.backend.sums, _CROP_WIDTH * state.sigma
    ratios = sums(cloud, other, others, width, 3 * width) / (
        sums(cloud, cloud, shares, width, 3 * width) + 1e-30
    )
    shares = shares * ((ratios / usual_ratio(ratios, shares) - _RIM[0]) / (_RIM[1] - _RIM[0])).clip(0.01, 1)
    return shares / shares.sum()


def usual_ratio(ratios: Array, shares: Array) -> float:
    """Return the median ratio of two clouds' densities, over the part that they have in common."""
    order = np.argsort(ratios)
    mass = np.cumsum((shares * np.minimum(ratios, 1))[order])
    return ratios[order[np.searchsorted(mass, mass[-1] / 2)]] + _FLOOR


def _debiased(
    state: State, moved: Any, masses: Array, goals: Array, own: Array | None
) -> tuple[Array, Array]:
    """Take one step toward the symmetric plan of the source on itself, whose scalings are `own` × √mass."""
    backend, sigma, reach, roots = state.backend, state.sigma, _REACH * state.sigma, np.sqrt(masses)
    if own is None:
        own = roots / np.sqrt(backend.sums(moved, moved, masses, sigma, reach) + 1e-30)
    sums, means, _ = backend.moments(moved, moved, own * roots, sigma, reach)
    return goals - (means - state.moved), np.sqrt(own * roots / (sums + 1e-30))


@dataclass
class Across:
    """Another matcher's pulls, but only across surfaces, wires and rims, and so not toward denser samples.

    Along a surface the prior then decides. The precision is in the unit 1 / σ², as that of a round Gaussian.
    """

    matcher: Matcher
    refresh: int = 3  # iterations for which one precision, and so one Gram matrix, serves
    _seen: tuple[Array, Array] = field(init=False)

    def match(self, state: State, previous: Matches | None) -> Matches:
        matches = self.matcher.match(state, previous)
        pulls, size = matches.goals - state.moved, state.moved.shape[1]
        if not matches.weights.any():
            return matches
        if previous is None or state.iteration % self.refresh == 0:
            seen = seen_directions(state.moved, _SHAPE_WIDTH * state.sigma, state.backend)
            squares = np.einsum("ni,ni->n", np.einsum("nij,nj->ni", seen, pulls), pulls)
            directions = matches.weights @ np.trace(seen, axis1=1, axis2=2) + _FLOOR
            noise = max(matches.weights @ squares / directions, 1e-4 * state.sigma**2)
            # Neighbouring pulls share their targets, so there are fewer observations than cells.
            precision = 0.2 * state.sigma**2 / noise * seen + _LOOSE * np.eye(size)
            self._seen = 1 / (1 + squares / (_CAUCHY * noise)), precision
        return matches._replace(weights=matches.weights * self._seen[0], precision=self._seen[1])


def seen_directions(points: Array, width: float, backend: Backend) -> Array:
    """Return (M, D, D): at each point, the projection on the directions in which the cloud is thin there."""
    moved, (count, size) = backend.load(points), points.shape
    sums, means, _ = backend.moments(moved, moved, np.ones(count), width, 3 * width)
    covariances = np.empty((count, size, size))
    for axis, values in enumerate(points.T.clip(-8, 8)):
        # Weighting by a coordinate shifts the mean by the covariance with it.
        tilted, shifted, _ = backend.moments(moved, moved, values + 9, width, 3 * width)
        covariances[:, axis] = (tilted / sums)[:, None] * (shifted - means)
    spreads, axes = np.linalg.eigh(covariances / width**2)
    seen = ((_SEEN[1] - spreads) / (_SEEN[1] - _SEEN[0])).clip(0, 1)
    return axes * seen[:, None] @ axes.transpose(0, 2, 1)
