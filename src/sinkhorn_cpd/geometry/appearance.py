"""The features that points carry, such as colour, as a smooth function of position at every resolution."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.bvh import Tiles, pack, spatial_order
from ..kernels.regression import local_lines
from .cells import Cells
from .pyramid import Pyramid, sample_rows
from .surface import quantile

BLUR = 0.8  # in cells: the σ of a level's smoothing, which is the least that interpolates between them
_MOST_POINTS = 200_000
_RIM = 0.45  # in σ: a window whose centre of mass is this far off lies over an edge, and counts half
_SAMPLED = 0.15  # a window with less than this share of the usual mass counts less
_FAINT = 0.01  # of a cloud's variance: features that vary less where the clouds meet are mostly rounding
_CHANCE = 3.0  # in standard deviations: a weaker correlation is none
_MOST_ALIKE = 0.9  # features count for no more, or a change of light would keep true pairs apart


class Level(NamedTuple):
    """Cells in spatial order, with the features smoothed over `BLUR` times their `size`.

    Attributes:
        points: (D, N) and `tiles`, the same packed.
        values, slopes: (C, N) and their gradients (C, D, N).
        normals: (D, N) unit vectors of either sign; 0 in a cloud that fills its space.
        weights: (N,) from 0 to 1: low on rims and where there are few points.
    """

    size: float
    points: Array
    tiles: Tiles
    values: Array
    slopes: Array
    normals: Array
    weights: Array


class Appearance:
    """The features of (N, D) `points` with optional `weights`. Nothing is computed before it is needed.

    `values` returns them as (N, C) float32 of about unit variance, with NaN in the rows that have none.
    `pyramid` returns that of the same cloud, if there is one already.
    """

    def __init__(
        self,
        points: Array,
        weights: Array | None,
        values: Callable[[], Array],
        pyramid: Callable[[], Pyramid] | None = None,
    ) -> None:
        self.points, self.weights, self._values, self._pyramid = points, weights, values, pyramid
        self._levels: dict[tuple[float, bool], Level] = {}

    @cached_property
    def values(self) -> Array:
        return self._values()

    @cached_property
    def pyramid(self) -> Pyramid:
        return self._pyramid() if self._pyramid else Pyramid(self.points, self.weights)

    def projected(self, axes: Array) -> "Appearance":
        """Return the same features on the points' coordinates along the rows of `axes`."""
        return Appearance(self.points @ axes.T, self.weights, lambda: self.values)

    def level(self, size: float, surface: bool) -> Level:
        if (size, surface) not in self._levels:
            cells, sigma = self.pyramid.cells(size), BLUR * size
            masses, offsets, values, slopes = local_lines(cells.tiles, *self._known, sigma)
            rims = np.einsum("dn,dn->n", offsets, offsets) / (_RIM * sigma) ** 2
            usual = quantile(masses[masses > 0]) if masses.any() else 1.0
            weights = np.minimum(masses / (_SAMPLED * usual), 1.0) / (1 + rims * rims)
            points = cells.points + offsets.T
            normals = cells.shape.normals.T.copy() if surface else np.zeros_like(offsets)
            self._levels[size, surface] = Level(
                size, points.T.copy(), pack(np.ascontiguousarray(points)), values, slopes, normals, weights
            )
        return self._levels[size, surface]

    def means(self, cells: Cells, sigma: float) -> Array:
        """Return (N, C) the mean features in a Gaussian round each cell; NaN where there are none."""
        masses, _, values, _ = local_lines(cells.tiles, *self._known, sigma)
        return np.where(masses > 0, values, np.nan).T

    @cached_property
    def _known(self) -> tuple[Tiles, Array, Array]:
        """The tiles, weights and values of enough of the points that have features."""
        rows = np.flatnonzero(np.isfinite(self.values[:, 0]))
        rows = rows[sample_rows(len(rows), _MOST_POINTS)]
        rows = rows[spatial_order(self.points.take(rows, axis=0))]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return pack(self.points.take(rows, axis=0)), weights, self.values.take(rows, axis=0)


def feature_weights(own: Array, other: Array) -> tuple[Array, Array]:
    """Return each channel's weight in a cost Σ w (f - g)² / 2, and the offset to add to the source's first.

    `own` and `other` (N, C) are of pairs chosen by position alone. For Gaussian features that correlate by ρ,
    that cost is the log likelihood ratio of a pair, but for terms of one point only. So w is about the
    inverse of their residual variance where they agree, and 0 where chance explains ρ.
    """
    known = np.isfinite(own[:, 0] + other[:, 0])
    if (count := np.count_nonzero(known)) < 3:
        return np.zeros(own.shape[1]), np.zeros(own.shape[1])
    own, other = own[known], other[known]
    offsets = other.mean(axis=0) - own.mean(axis=0)
    variances = (own.var(axis=0) + other.var(axis=0)) / 2 + _FAINT
    shared = ((own - own.mean(axis=0)) * (other - other.mean(axis=0))).mean(axis=0) / variances
    shared = np.where(shared > _CHANCE / np.sqrt(count), np.minimum(shared, _MOST_ALIKE), 0.0)
    return shared / (1 - shared**2) / variances, offsets
