"""A sample of the source against every point of the target: do they hold the very same points?"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.cells import Cells
from ..geometry.pyramid import Pyramid, sample_rows
from ..kernels.bvh import Tiles, pack
from ..kernels.fitting import move
from ..kernels.neighbours import two_nearest
from .pairing import FEW

_SORTED = 20_000  # sorting a larger target costs more than it saves on so few queries
_REACH = 3.0  # in the target's spacings
_RESOLUTION = 1e-6  # in radii: float32 resolves no smaller distance


class Contact(NamedTuple):
    """The sample under one pose.

    Attributes:
        distances: (K,) from each point to the target; infinite if nothing is near.
        partners: (K, D) the nearest target points.
        surprise: Minus the logarithm of the number of poses under which chance would bring as many points
            as close together (Moisan and Stival 2004).
        gaps: (C, D) from each of those points to its partner.
    """

    distances: Array
    partners: Array
    surprise: float
    gaps: Array

    @property
    def noise(self) -> float:
        """The root mean square distance of the points that coincide."""
        return math.sqrt(np.vdot(self.gaps, self.gaps) / len(self.gaps)) if len(self.gaps) else math.inf

    @property
    def gridded(self) -> bool:
        """Whether they coincide along some axes only, as any two rasters with one cell size can."""
        spreads = np.linalg.eigvalsh(self.gaps.T @ self.gaps)
        return self.noise > 10 * _RESOLUTION and spreads[-2] < 0.1 * spreads[-1]


class Probe:
    def __init__(self, source: Pyramid, target: Pyramid, size: int = 1024) -> None:
        self.source, self.target, self.size = source, target, size

    @cached_property
    def sample(self) -> Cells:
        rows, weights = sample_rows(len(self.source), self.size), self.source.weights
        return Cells(self.source.points[rows], None if weights is None else weights[rows], 0.0)

    @property
    def tiles(self) -> Tiles:
        if len(self.target) <= _SORTED:
            return self.target.cells(0).tiles
        if Probe not in self.target.derived:
            self.target.derived[Probe] = pack(self.target.points)
        return self.target.derived[Probe]

    def contact(self, pose: Array, reach: float = 0.0) -> Contact:
        """Lay the sample on the target by a homogeneous matrix, looking at least as far as `reach`."""
        moved, tiles = move(self.sample.points, pose), self.tiles
        rows, _, seconds = two_nearest(pack(moved), tiles, max(reach, _REACH * self.target.spacing))
        partners = tiles.points.take(rows, axis=0)
        gaps = partners - moved
        distances = np.where(rows < 0, np.inf, np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
        ratios = np.maximum(distances, _RESOLUTION) / np.sqrt(np.maximum(seconds, _RESOLUTION**2))
        order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < 0.7)]
        order = order[np.sort(np.unique(rows[order], return_index=True)[1])]  # a target point counts once
        surprise, count = self._surprise(ratios[order])
        return Contact(distances, partners, surprise, gaps[order[:count]])

    def _surprise(self, ratios: Array) -> tuple[float, int]:
        """By chance, (nearest / second nearest distance) ** spread is uniform, whatever the density."""
        dimension, count = self.source.dimension, len(self.sample)
        if len(ratios) < max(dimension, 3):
            return -math.inf, 0
        spread = 2.0 if len(self.target) < FEW else min(max(self.target.spread, 1.0), dimension)
        sizes = np.arange(1.0, len(ratios) + 1)
        spent = (dimension + 1) / 2 + 0.25  # the points' worth of coordinates that the pose has fitted
        # The margin of 1.4 covers evenly spaced points, whose second nearest is further than by chance.
        surprises = -(sizes - spent).clip(0) * spread * np.log(np.minimum(1.4 * ratios, 1))
        surprises -= np.cumsum(np.log((count + 1 - sizes) / sizes))
        best = int(surprises.argmax())
        return float(surprises[best]) - dimension * math.log(len(self.target)), best + 1
