"""A cloud as a surface (in 2-D, a curve), described round each point that is asked for.

Nothing here rests on one spacing for the whole cloud: a lidar sweep is a hundred times denser along its
rings than across them, and near the sensor than far from it.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.closest import closest
from ..kernels.quadrics import BREADTH, LEVERAGE, NOISE, RADIUS, SPREAD, TILT, local_quadrics
from ..kernels.simd import WIDTH
from .pyramid import BASE_CELLS, RATIO, Pyramid

_NEIGHBOURS = {2: 6, 3: 16}  # at least, which leaves half of them to measure the noise
_DOUBLINGS = 4  # of that number, where the neighbours do not span the surface
_BREADTH = 0.15  # half a disc has 0.28, and a scan line that noise has widened to a ribbon far less
_SPREAD = 0.06  # nine in ten sets of 16 random points have more, and two scan lines less
_RESOLUTION = 1e-7  # of float32, in radii
_PROBES = 200  # points that tell what is usual for a cloud


class Quadrics(NamedTuple):
    """Small pieces of a surface, each fitted round one point. Variances are in squared working units.

    Attributes:
        points: (N, D) the points themselves.
        normals: (N, D) unit vectors of either sign.
        heights: (N,) from each point to the fitted surface, along its normal.
        noise: (N,) the variance of the point about it: noise, roughness and corners, not curves.
        blur: (N,) the variance of the fitted surface's height.
        tilt: (N,) the variance of its slope; 1 where the points span no surface, as on a wire.
        spacing: (N,) the distance between neighbours, or between scan lines.
    """

    points: Array
    normals: Array
    heights: Array
    noise: Array
    blur: Array
    tilt: Array
    spacing: Array


class Sample(NamedTuple):
    """Points spread evenly over a surface, in spatial order, with the share of the area (N,) of each."""

    quadrics: Quadrics
    areas: Array
    weights: Array


class Surface:
    """The quadrics of one level of a pyramid. Each is fitted when first asked for, and then remembered."""

    def __init__(self, pyramid: Pyramid, size: float) -> None:
        self.pyramid, self.size = pyramid, size
        self.cells = pyramid.cells(size)
        self._table = np.empty((len(self.cells), 8))
        self._known = np.zeros(len(self.cells), bool)
        self._samples: dict[int, Sample] = {}

    @classmethod
    def of(cls, pyramid: Pyramid) -> "Surface":
        """Return the surface of the points, or of voxel means where they are very many."""
        if cls not in pyramid.derived:
            pyramid.derived[cls] = cls(
                pyramid, pyramid.size_for(BASE_CELLS) if len(pyramid) > 1.5 * BASE_CELLS else 0.0
            )
        return pyramid.derived[cls]

    def __len__(self) -> int:
        return len(self.cells)

    def at(self, rows: Array) -> Quadrics:
        """Return the quadrics of some rows of `cells`."""
        missing = rows[~self._known[rows]]
        if len(missing):
            missing = np.unique(missing)
            self._table[missing] = self._fitted(missing)
            self._known[missing] = True
        table, points = self._table.take(rows, axis=0), self.cells.points.take(rows, axis=0)
        return Quadrics(points, table[:, : points.shape[1]], *table[:, 3:].T)

    def sample(self, count: int) -> Sample:
        """Return about `count` points, or all if there are hardly more. They are the same every time."""
        if count not in self._samples:
            if len(self) <= 1.3 * count:
                rows, presence = np.arange(len(self)), np.ones(len(self))
            else:
                size = RATIO ** (round(4 * np.log(self.pyramid.size_for(count)) / np.log(RATIO)) / 4)
                cells = self.pyramid.cells(size)
                rows = closest(cells.tiles, self.cells.tiles, np.inf, None)[0].astype(np.intp)
                presence = cells.presence
            self._samples[count] = Sample(self.at(rows), presence / presence.sum(), np.ones(len(rows)))
        return self._samples[count]

    @cached_property
    def usual(self) -> Quadrics:
        """A few quadrics, to take medians over."""
        return self.at(np.arange(0, len(self), len(self) // _PROBES + 1))

    @cached_property
    def _guesses(self) -> Array:
        """For each tile, half its diagonal: about the radius that holds as many points."""
        boxes = self.cells.tiles.boxes[: -(-len(self) // WIDTH**2)].astype(float)
        return np.maximum(0.5 * np.linalg.norm(boxes[:, 3:] - boxes[:, :3], axis=1).ravel(), _RESOLUTION)

    def _fitted(self, rows: Array) -> Array:
        """Fit the neighbours of each row, and more of them until they span the surface."""
        cells, dimension = self.cells, self.pyramid.dimension
        points, wanted = cells.points.take(rows, axis=0), _NEIGHBOURS[dimension]
        radii = self._guesses[rows // WIDTH] * (wanted / WIDTH) ** (1 / (dimension - 1))
        fits = local_quadrics(points, cells.tiles, cells.weights, radii, wanted)
        narrow = np.flatnonzero(~_spans(fits)) if dimension == 3 else rows[:0]
        for _ in range(_DOUBLINGS):
            if not len(narrow) or wanted >= len(cells):
                break
            wanted, radii = 2 * wanted, 1.6 * fits[narrow, RADIUS].astype(float)
            fits[narrow] = wider = local_quadrics(points[narrow], cells.tiles, cells.weights, radii, wanted)
            narrow = narrow[~_spans(wider)]
        table = fits[:, :8].astype(float)
        noise = np.maximum(table[:, NOISE], _RESOLUTION**2)
        tilt = np.minimum(noise * table[:, TILT], 1.0)
        tilt[narrow] = 1.0
        # A disc of this radius holds the first number of neighbours, if they are evenly spread.
        spacing = fits[:, RADIUS] / (2.5 if dimension == 3 else 3.5)
        table[:, 4:] = np.column_stack(
            [noise / cells.weights[rows], noise * table[:, LEVERAGE], tilt, spacing]
        )
        return table


def _spans(fits: Array) -> Array:
    """Say which neighbourhoods are more than one scan line, or two, or one that bends over a corner."""
    return (fits[:, BREADTH] > _BREADTH) & (fits[:, SPREAD] > _SPREAD)
