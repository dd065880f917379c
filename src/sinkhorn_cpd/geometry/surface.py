"""A cloud as a surface (in 2-D, a curve), described round each point that is asked for.

Nothing here rests on one spacing for the whole cloud: a lidar sweep is a hundred times denser along its
rings than across them, and near the sensor than far from it.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.bvh import pack
from ..kernels.fitting import move
from ..kernels.neighbours import nearest
from ..kernels.pool import each
from ..kernels.quadrics import BREADTH, LEVERAGE, NOISE, RADIUS, SPREAD, TILT, local_quadrics
from ..kernels.simd import WIDTH
from ..kernels.voxels import voxelize
from .cells import Cells
from .pyramid import BASE_CELLS, Pyramid

ROUGH = 0.3  # noise over spacing: with more, a point's neighbours fill a layer rather than a surface
_NEIGHBOURS = {2: 6, 3: 16}  # at least, which leaves half of them to measure the noise
_SPACINGS = {2: 3.5, 3: 2.5}  # the radius that holds them
_MOST = 256  # the number doubles up to this, where the neighbours do not span the surface
_CROWDED = 27  # at most this many times as many for all the points of a noisy cloud,
_SMOOTHER = 0.75  # if that leaves no more than this share of its roughness
_BREADTH = 0.15  # half a disc has 0.28, and a scan line that noise has widened to a ribbon far less
_SPREAD = 0.06  # nine in ten sets of 16 random points have more, and two scan lines less
_THINNEST = 16.0  # a sampled point stands for at most this many times the area of one in the denser parts
_MANY = 50_000  # more points are averaged, in threes at least
_FEWEST = {2: 150, 3: 1000}  # points for each of those times, or the neighbourhoods would outgrow the shape
_RESOLUTION = 1e-7  # of float32, in radii
_WORK = 400  # of sorting one point, in the pool's unit
_PROBES = 128  # points that tell what is usual for a cloud


class Quadrics(NamedTuple):
    """Small pieces of a surface, each fitted round one point.

    Attributes:
        points: (N, D) the points themselves.
        normals: (N, D) unit vectors of either sign.
        heights: (N,) from each point to the fitted surface, along its normal.
        noise: (N,) the point's variance about that surface: noise, roughness and corners, but not curvature.
        blur: (N,) the variance of the fitted surface's height.
        tilt: (N,) the variance of its slope; 1 where the points span no surface, as on a wire.
        spacing: (N,) the distance between neighbours, or between scan lines.
        weights: (N,) the caller's.
    """

    points: Array
    normals: Array
    heights: Array
    noise: Array
    blur: Array
    tilt: Array
    spacing: Array
    weights: Array

    def take(self, rows: Array) -> "Quadrics":
        return Quadrics(*(column.take(rows, axis=0) for column in self))

    def moved(self, pose: Array) -> "Quadrics":
        """Return them under a homogeneous similarity, which may mirror."""
        points, normals, heights, noise, blur, tilt, spacing, weights = self
        scale = math.hypot(*pose[:-1, 0])
        if abs(scale - 1) > 1e-9:
            heights, noise, blur, spacing = (
                scale * heights,
                scale**2 * noise,
                scale**2 * blur,
                scale * spacing,
            )
        normals = normals @ (pose[:-1, :-1].T / scale)
        return Quadrics(move(points, pose), normals, heights, noise, blur, tilt, spacing, weights)


class Surface:
    """The quadrics of the points, or of their means in voxels `size` wide. Each is fitted when first needed.

    Attributes:
        counts: (N,) how many points each of the `cells` stands for.
        crowding: How many times as many neighbours as usual a quadric takes.
        roughness: Noise over spacing, in the cleaner parts.
    """

    def __init__(self, pyramid: Pyramid, size: float) -> None:
        self.size, self.dimension = size, pyramid.dimension
        if size and pyramid.weights is not None:
            means = voxelize(pyramid.points, pyramid.weights, size, 2 * BASE_CELLS)
            self.cells = Cells(means[:, :-2], means[:, -2], size)
            self.counts = means[self.cells.rows, -1]
        else:
            self.cells = pyramid.cells(size)
            self.counts = self.cells.weights if size else np.ones(len(self.cells))
        self._table = np.empty((len(self), 9))
        self._known = np.zeros(len(self), bool)
        self.crowding, self.roughness = 1, self._roughness(1)
        # Points denser than their noise show their surface only from further off. A tree never does.
        crowding, roughness = self.crowding, self.roughness
        while roughness > ROUGH and 3 * crowding <= min(len(self) / _FEWEST[self.dimension], _CROWDED):
            crowding, roughness = 3 * crowding, self._roughness(3 * crowding)
        if roughness < _SMOOTHER * self.roughness:
            self.crowding, self.roughness = crowding, roughness

    @classmethod
    def of(cls, pyramid: Pyramid) -> "Surface":
        """Return the surface of the points, or of their voxel means if they are very many."""
        if cls not in pyramid.derived:
            count = len(pyramid)
            pyramid.derived[cls] = cls(
                pyramid, pyramid.size_for(min(count / 3, BASE_CELLS)) if count > _MANY else 0.0
            )
        return pyramid.derived[cls]

    @classmethod
    def of_both(cls, source: Pyramid, target: Pyramid) -> list["Surface"]:
        """Return two clouds' surfaces, built side by side."""
        missing = sum(len(pyramid) for pyramid in (source, target) if cls not in pyramid.derived)
        return each(cls.of, (source, target), _WORK * missing)

    def __len__(self) -> int:
        return len(self.cells)

    def at(self, rows: Array) -> Quadrics:
        """Return the quadrics of some rows of `cells`."""
        missing = rows[~self._known[rows]]
        if len(missing):
            missing = np.sort(missing)
            missing = missing[np.diff(missing, prepend=-1) > 0]
            self._table[missing] = self._fitted(missing, self.crowding)
            self._known[missing] = True
        table, points = self._table.take(rows, axis=0), self.cells.points.take(rows, axis=0)
        return Quadrics(points, table[:, : self.dimension].copy(), *table[:, 3:].T.copy())

    def nearest(self, queries: Array, reach: float) -> tuple[Quadrics, Array]:
        """Return the quadric nearest to each (N, D) query, and whether that is within `reach`."""
        rows = nearest(pack(queries), self.cells.tiles, reach)[0].astype(np.intp)
        return self.at(np.maximum(rows, 0)), rows >= 0

    @property
    def points(self) -> Array:
        return self.cells.points

    def sample(self, count: int, among: Array | None = None, by_area: bool = True) -> Array:
        """Return about `count` ascending rows, of all or `among` some, even by area or else by number."""
        rows = np.arange(len(self)) if among is None else among
        if len(rows) <= 1.3 * count:
            return rows
        areas = self._radii[rows[::WIDTH] // WIDTH] ** ((self.dimension - 1) * by_area)
        areas = np.minimum(areas, _THINNEST * quantile(areas, 0.25))
        for _ in range(3):  # the thinnest parts are taken whole, and count no more for that
            areas = np.minimum(areas, areas.sum() * WIDTH / count)
        ends = np.cumsum(np.r_[0, areas])
        places = np.interp(
            (np.arange(count) + 0.5) * (ends[-1] / count), ends, WIDTH * np.arange(len(ends))
        ).astype(np.intp)
        return rows[places[(np.diff(places, prepend=-1) > 0) & (places < len(rows))]]

    @cached_property
    def usual(self) -> Quadrics:
        """A few quadrics, to take medians over."""
        return self.at(np.arange(0, len(self), len(self) // _PROBES + 1))

    def _roughness(self, crowding: int) -> float:
        table = self._fitted(np.arange(0, len(self), len(self) // _PROBES + 1), crowding)
        return quantile(np.sqrt(table[:, 4]) / table[:, 7], 0.25)

    @cached_property
    def _radii(self) -> Array:
        """For each tile, half its diagonal: about the radius that holds as many points."""
        boxes = self.cells.tiles.boxes[: -(-len(self) // WIDTH**2)].astype(float)
        diagonals = np.linalg.norm(boxes[:, 3:] - boxes[:, :3], axis=1).ravel()
        return np.maximum(diagonals[: len(self.cells.tiles.coords)] / 2, _RESOLUTION)

    def _fitted(self, rows: Array, crowding: int) -> Array:
        """Fit the neighbours of each row, and more of them until they span the surface."""
        tiles, dimension, counts = self.cells.tiles, self.dimension, self.counts[rows]
        points, wanted = tiles.points.take(rows, axis=0), crowding * _NEIGHBOURS[dimension]
        radii = self._radii[rows // WIDTH] * (wanted / WIDTH) ** (1 / (dimension - 1))
        fits = local_quadrics(points, tiles, self.counts, radii, wanted)
        narrow = np.flatnonzero(~_spans(fits)) if dimension == 3 else rows[:0]
        while len(narrow) and wanted < min(len(self), _MOST):
            wanted, radii = 2 * wanted, 1.6 * fits[narrow, RADIUS].astype(float)
            fits[narrow] = wider = local_quadrics(points[narrow], tiles, self.counts, radii, wanted)
            narrow = narrow[~_spans(wider)]
        table = fits[:, :9].astype(float)
        noise = np.maximum(table[:, NOISE], _RESOLUTION**2)
        tilt = np.minimum(noise * table[:, TILT], 1.0)
        tilt[narrow] = 1.0
        blur, spacing = noise * table[:, LEVERAGE], fits[:, RADIUS] / _SPACINGS[dimension]
        table.T[4:] = noise / counts, blur, tilt, spacing, self.cells.weights[rows] / counts
        return table


def quantile(values: Array, share: float = 0.5) -> float:
    """Return a quantile of some hundreds of the values, at hardly any cost."""
    some = np.sort(values[:: len(values) // 500 + 1])
    return float(some[round(share * (len(some) - 1))])


def _spans(fits: Array) -> Array:
    """Say which neighbourhoods are more than one scan line, or two, or one that bends over a corner."""
    return (fits[:, BREADTH] > _BREADTH) & (fits[:, SPREAD] > _SPREAD)
