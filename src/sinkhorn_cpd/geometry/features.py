"""A cloud as the search sees it: even cells without clutter, with oriented normals and descriptors."""

from functools import cached_property
from typing import Any

import numpy as np

from ..cloud import Array
from ..kernels.backend import CPU
from ..kernels.bvh import pack
from ..kernels.histograms import most_alike, pair_histograms
from .cells import Cells
from .pyramid import Pyramid

# In cells. Wider descriptors tell more apart, but fewer of them lie wholly in a small overlap.
_DESCRIPTOR_REACH = 7.0
_HOLLOW_SIGMA = 3.5  # in cells: the scale at which a surface's hollow side is found
_FILLED = {2: 0.6, 3: 0.45}  # points that fill space have a lower mean flatness
_SPARSE_PLANE, _SPARSE = 0.85, 0.4  # clutter is seldom this flat; the least weight of a cell that is
_CLUTTER = 0.1  # cells fainter than this are left out


class View:
    """The cells of one size that stand for the shape, in 2-D or 3-D.

    Attributes:
        points: (N, D) in spatial order.
        weights: (N,) from 0 to 1: near 1 on any well-sampled part, whatever its density.
        normals, flatness: As in `kernels.neighbours.local_shape`.
        counts: (N,) the weight of the points in each cell.
        gain: How many times its slopes and heights count; see `steepened`.
    """

    def __init__(self, cells: Cells, gain: float = 1.0) -> None:
        self._cells, self.gain, shape = cells, gain, cells.shape
        typical = np.partition(shape.support, rank := len(cells) * 7 // 8)[rank]
        weights = np.minimum(shape.support / (0.4 * typical), 1.0) ** 2 * np.sqrt(cells.presence)
        normals, flatness = cells.spanning
        sparse = flatness > _SPARSE_PLANE  # it is surface, however thinly sampled
        weights = np.maximum(weights, _SPARSE * sparse)
        normals, flatness = (
            np.where(sparse[:, None], normals, shape.normals),
            np.where(sparse, flatness, shape.flatness),
        )
        kept = np.flatnonzero(weights >= min(_CLUTTER, weights.max()))
        self.size = cells.spacing
        self.points, self.normals = cells.points.take(kept, axis=0), normals.take(kept, axis=0)
        self.weights, self.flatness = weights[kept], flatness[kept]
        self.counts, self.tiles = cells.weights[kept], pack(self.points)
        self.derived: dict[Any, Any] = {}  # what higher layers compute from it and want kept

    @classmethod
    def of(cls, pyramid: Pyramid, size: float) -> "View":
        """Return the view of a pyramid's cells `size` wide, which the pyramid remembers."""
        if (cls, size) not in pyramid.derived:
            pyramid.derived[cls, size] = cls(pyramid.cells(size))
        return pyramid.derived[cls, size]

    def steepened(self, gain: float) -> "View":
        """Return the view with its relief exaggerated, as on a map of gentle ground."""
        return self if gain == self.gain else View(self._cells, gain)

    @cached_property
    def relief(self) -> float:
        """The root mean square slope about the best plane."""
        shares = np.linalg.eigvalsh(self.normals.T * self.weights @ self.normals / self.weights.sum())
        return float(np.sqrt(max(1 - shares[-1], 0.0)))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def traits(self) -> Array:
        """(N, 5): the normal padded to 3-D, the flatness and the weight."""
        traits = np.zeros((len(self), 5))
        traits[:, : self.normals.shape[1]], traits[:, 3], traits[:, 4] = (
            self.normals,
            self.flatness,
            self.weights,
        )
        return traits

    @cached_property
    def mean_flatness(self) -> float:
        """Near 1 for a clean surface, and under a half for points that fill a volume."""
        return float(self.weights @ self.flatness / self.weights.sum())

    @cached_property
    def roughness(self) -> float:
        """The usual 1 - flatness, edges and corners aside."""
        return float(1 - np.partition(self.flatness, len(self) // 2)[len(self) // 2])

    @cached_property
    def filled(self) -> bool:
        """Whether the cells fill a volume (in 2-D, an area), and are no surface, wires or thin rod."""
        dimension, size = self.points.shape[1], self.size
        if self.mean_flatness > _FILLED[dimension]:
            return False
        spreads = np.linalg.eigvalsh(np.cov(self.points.T, bias=True))
        if spreads[0] < max(size**2, 0.01 * spreads[-1]):
            return False
        # Neighbours scatter by σ² for each direction in which there are any.
        _, means, variances = CPU.moments(self.tiles, self.tiles, self.weights, size, 3.5 * size)
        return np.mean(variances + ((means - self.points) ** 2).sum(axis=1)) > 0.65 * dimension * size**2

    @cached_property
    def oriented_normals(self) -> Array:
        """The normals, turned to the hollow side. That suits scans, solids and terrain alike."""
        sigma = _HOLLOW_SIGMA * self.size
        means = CPU.moments(self.tiles, self.tiles, self.weights, sigma, 2 * sigma)[1]
        side = np.einsum("ij,ij->i", means - self.points, self.normals)
        return self.normals * np.where(side < 0, -1.0, 1.0)[:, None]

    @cached_property
    def descriptors(self) -> Array:
        """(N, 64) float32 square roots of point feature histograms.

        They are FPFH's pair angles (Rusu, Blodow and Beetz 2009). Two radial shells take the place of its
        second pass over the neighbours' histograms, which costs more and gives fewer true matches.
        """
        counts = pair_histograms(
            self.tiles, self.oriented_normals, self.weights, _DESCRIPTOR_REACH * self.size, self.gain
        )
        return np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + np.float32(1e-9)))


def match_descriptors(source: Array, target: Array, mutual: bool = False) -> tuple[Array, Array]:
    """Return source rows and target rows of which either is the other's nearest, or both if `mutual`."""
    forward, backward = most_alike(source, target)
    if mutual:
        rows = np.flatnonzero(backward[forward] == np.arange(len(source)))
        return rows, forward[rows]
    others = np.flatnonzero(forward[backward] != np.arange(len(target)))
    return np.concatenate([np.arange(len(source)), backward[others]]), np.concatenate([forward, others])
