"""One level of a pyramid: weighted points in spatial order."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.backend import CPU, Backend
from ..kernels.bvh import Tiles, pack, spatial_order
from ..kernels.neighbours import local_shape
from ..kernels.voxels import voxelize

# A plane is fitted to the cells within this many spacings: about 20 on a surface.
NORMAL_REACH = 2.5
NO_PLANE = 0.3  # the flatness of a lone point or of one scan line is lower
_GROWTH = 2.5, 6.25  # the wider neighbourhoods tried, in turn, for a cell that has no plane


class Shape(NamedTuple):
    """The neighbourhood of each cell; see `kernels.neighbours.local_shape`."""

    normals: Array
    flatness: Array
    support: Array


class Cells:
    """Weighted points, sorted so that neighbours in space are neighbours in memory.

    Attributes:
        points: (N, D) float64, in the pyramid's unit-sized frame.
        weights: (N,) the weight of the points that each stands for.
        rows: (N,) where each was in the arrays given.
        spacing: The usual distance between neighbours.

    Points that are already `ordered` keep their order.
    """

    def __init__(self, points: Array, weights: Array | None, spacing: float, ordered: bool = False) -> None:
        points = np.ascontiguousarray(points)
        self.rows = np.arange(len(points)) if ordered else spatial_order(points)
        self.points = points.take(self.rows, axis=0)
        self.weights = np.ones(len(points)) if weights is None else weights[self.rows]
        self.spacing = spacing
        self._loaded: dict[Backend, Any] = {}

    def __len__(self) -> int:
        return len(self.points)

    def at(self, size: float) -> "Cells":
        """Stand in for a pyramid that has this one level."""
        return self

    def on(self, backend: Backend) -> Any:
        """Return the points as a back end holds them."""
        if backend not in self._loaded:
            self._loaded[backend] = backend.load(self.points)
        return self._loaded[backend]

    @property
    def tiles(self) -> Tiles:
        return self.on(CPU)

    @cached_property
    def presence(self) -> Array:
        """(N,) from 0 to 1: how full each cell is. Dense regions outvote no others; clutter is faint."""
        ranked = np.sort(self.weights)
        mass = np.cumsum(np.sqrt(ranked))
        return np.minimum(self.weights / ranked[np.searchsorted(mass, mass[-1] / 2)], 1.0)

    @cached_property
    def evened(self) -> "Cells":
        """The same cells, weighted by their presence."""
        cells = copy.copy(self)
        cells.weights = self.presence
        return cells

    @cached_property
    def shape(self) -> Shape:
        """The normals and how far to trust them, in 2-D and 3-D."""
        return Shape(*local_shape(self.tiles, self.tiles, self.presence, NORMAL_REACH * self.spacing))

    @cached_property
    def spanning(self) -> tuple[Array, Array]:
        """The normals and the flatness, from neighbourhoods that grow until they span the surface."""
        normals, flatness = self.shape.normals.copy(), self.shape.flatness.copy()
        for growth in _GROWTH:
            if len(rows := np.flatnonzero(flatness < NO_PLANE)):
                size = growth * self.spacing
                wide = np.ascontiguousarray(voxelize(self.points, None, size / 2, len(self))[:, :-2])
                normals[rows], flatness[rows], _ = local_shape(
                    pack(self.points[rows]), pack(wide), np.ones(len(self)), NORMAL_REACH * size
                )
        return normals, flatness
