"""Surface elements: even cells with normals, however the instrument sampled the surface."""

from dataclasses import dataclass, replace

import numpy as np

from ..cloud import Array
from ..kernels.backend import CPU
from .cells import NO_PLANE
from .pyramid import Pyramid

_RIM_SIGMA = 1.3  # in cells
_RIM_OFFSET = 0.42  # in cells: the neighbours' mean lies 0.6 to 0.9 inside a straight rim, and 0.1 by chance


@dataclass(frozen=True, eq=False)
class Surfels:
    """Oriented points that each stand for the same area, in spatial order, in 2-D or 3-D.

    Attributes:
        points: (N, D).
        normals: (N, D) unit vectors of either sign.
        flatness: (N,) from 0 to 1: how far to trust each normal.
        rims: (N, D) where the surface ends, the unit vector along it that points outward; elsewhere 0.
        size: The width of a cell.
    """

    points: Array
    normals: Array
    flatness: Array
    rims: Array
    size: float

    @classmethod
    def of(cls, pyramid: Pyramid, size: float) -> "Surfels":
        """Return those of a pyramid's cells `size` wide, which the pyramid remembers."""
        if (cls, size) not in pyramid.derived:
            pyramid.derived[cls, size] = _described(pyramid, size)
        return pyramid.derived[cls, size]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array | slice) -> "Surfels":
        return Surfels(self.points[rows], self.normals[rows], self.flatness[rows], self.rims[rows], self.size)

    def moved(self, pose: Array) -> "Surfels":
        """Return them under a homogeneous similarity, which may mirror."""
        scale = float(np.linalg.norm(pose[:-1, 0]))
        turn = pose[:-1, :-1].T / scale
        points = self.points @ pose[:-1, :-1].T + pose[:-1, -1]
        return Surfels(points, self.normals @ turn, self.flatness, self.rims @ turn, scale * self.size)

    def thinned(self, size: float) -> "Surfels":
        """Return the flattest in each cell `size` wide."""
        order = np.argsort(-self.flatness, kind="stable")
        keys = np.floor(self.points[order] / size) @ np.array([1.0, 2.0**17, 2.0**34])[: self.points.shape[1]]
        return replace(self[np.sort(order[np.unique(keys, return_index=True)[1]])], size=size)


def _described(pyramid: Pyramid, size: float) -> Surfels:
    cells = pyramid.cells(size)
    points, ones = cells.points, np.ones(len(cells))
    normals, flatness, _ = cells.shape
    rims = np.zeros_like(points)
    if pyramid.dimension == 3:
        offsets = points - CPU.moments(cells.tiles, cells.tiles, ones, _RIM_SIGMA * size, 3 * size)[1]
        offsets -= normals * np.einsum("ij,ij->i", offsets, normals)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        rows = np.flatnonzero((lengths > _RIM_OFFSET * size) & (flatness > NO_PLANE))
        rims[rows] = offsets[rows] / lengths[rows, None]
    return Surfels(points, *cells.spanning, rims, size)
