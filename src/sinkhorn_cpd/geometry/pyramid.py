"""A cloud at every resolution, each built when first asked for."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..cloud import Array
from ..kernels.voxels import voxelize
from .cells import Cells

RATIO = 1.6  # between the cell sizes of neighbouring levels
FEW = 30  # so few points are marks, and have no spacing or surface
_COUNTABLE = 2000
_FINEST_STEP = 35  # cells of 7e-8 radii, the resolution of float32
_MERGED = 0.7  # a level that keeps more than this share of the points is not worth having
_DENSE, _DENSE_FACTOR = (
    0.9,
    1.9,
)  # on a random surface, cells this much finer than the spacing keep this share
_LARGE, BASE_CELLS = 200_000, 60_000  # a large cloud's coarse levels are built from one finer level


@lru_cache(32)
def sample_rows(count: int, wanted: int) -> Array | slice:
    """Choose about `wanted` of `count` rows, each independently, and the same ones every time."""
    if count <= wanted:
        return slice(None)
    rows = np.cumsum(np.random.default_rng(0).geometric(wanted / count, wanted + wanted // 8)) - 1
    return rows[rows < count]


class Pyramid:
    """Voxel grids over (N, D) finite float64 `points` of about unit radius, with optional `weights`."""

    def __init__(self, points: Array, weights: Array | None = None) -> None:
        self.points, self.weights = points, weights
        self._levels: dict[float, Cells] = {}
        self._grids: dict[float, Array] = {}
        self._counts: dict[int, float] = {}
        self.derived: dict[Any, Any] = {}  # what higher layers compute from the levels and want kept

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    def at(self, size: float) -> Cells:
        """Return the coarsest standard level whose cells are at most `size` wide.

        That is the points themselves, if such cells would hardly merge any.
        """
        size = RATIO ** math.floor(math.log(size, RATIO) + 1e-9) if size > 0 else 0.0
        return self.cells(size if size and size > self.spacing else 0.0)

    def cells(self, size: float) -> Cells:
        """Return cells `size` wide, or the points themselves for a size of 0."""
        if size not in self._levels:
            self._levels[size] = self._build(size)
        return self._levels[size]

    def has(self, size: float) -> bool:
        """Whether `cells(size)` is already built."""
        return size in self._levels

    @cached_property
    def tree(self) -> Any:
        """A `scipy.spatial.KDTree` of the points, for a fixed number of neighbours at any distance."""
        from scipy.spatial import KDTree

        return KDTree(self.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def spacing(self) -> float:
        """The usual distance between neighbouring points."""
        return self.size_for(_MERGED * len(self))

    @cached_property
    def dense_spacing(self) -> float:
        """The spacing in the denser parts, which clutter hardly widens."""
        return min(self.spacing, _DENSE_FACTOR * self._size_leaving(_DENSE * len(self)))

    @cached_property
    def spread(self) -> float:
        """The dimension of what the points fill: about 1 for a curve, 2 for a surface and 3 for a volume."""
        size = self.size_for(min(len(self) / 5, 1000))
        return math.log(self.count_at(size) / self.count_at(RATIO * size), RATIO)

    @cached_property
    def local_spread(self) -> float:
        """The same among near neighbours (Levina and Bickel 2004), where cells are too few to count."""
        if len(self) < FEW:
            return 2.0
        if len(self) >= _COUNTABLE:
            return min(max(self.spread, 1.0), self.dimension)
        radii = self.tree.query(self.points[:: 1 + len(self) // 100], [3, 10])[0]
        growth = np.log(radii[:, 1] / radii[:, 0]).mean()
        return float(np.clip(sum(1 / k for k in range(2, 9)) / max(growth, 1e-9), 1, self.dimension))

    def size_for(self, count: float) -> float:
        """Estimate the cell size that leaves `count` cells, or the points' spacing if there are too few."""
        return self._size_leaving(min(count, _MERGED * len(self)))

    def _size_leaving(self, count: float) -> float:
        count = max(count, 1.5)
        step = round(math.log(count, RATIO**2)) - 2
        while step > -_FINEST_STEP and self._count(step) > count:
            step -= 1
        while step < _FINEST_STEP and self._count(step + 1) <= count:
            step += 1
        few, many = self._count(step), self._count(step + 1)
        return RATIO ** -(step + (math.log(count / few) / math.log(many / few) if few <= count < many else 0))

    def count_at(self, size: float) -> float:
        """Estimate the number of cells `size` wide."""
        step, fraction = divmod(-math.log(size, RATIO), 1)
        return self._count(int(step)) ** (1 - fraction) * self._count(int(step) + 1) ** fraction

    @cached_property
    def sample(self) -> Array:
        """Enough of the points to estimate the cloud's size and cell counts."""
        return self.points[sample_rows(len(self), max(4096, 16 * math.isqrt(len(self))))]

    def _count(self, step: int) -> float:
        """Estimate the cells of a level from the sample, by Chao's estimator for a finite population."""
        if step not in self._counts:
            seen = self._grid(RATIO**-step)[:, -1]
            unseen, share = 0.0, len(self.sample) / len(self)
            if share < 1 and (once := np.count_nonzero(seen == 1)):
                unseen = once**2 / (2 * np.count_nonzero(seen == 2) + once * share / (1 - share))
            self._counts[step] = len(seen) + float(unseen)
        return self._counts[step]

    def _grid(self, size: float) -> Array:
        """Return the sample's cells. A small cloud is its own sample, so they serve as its level too."""
        if size not in self._grids:
            self._grids[size] = voxelize(self.sample, None, size, len(self.sample))
        return self._grids[size] if len(self.sample) == len(self) else self._grids.pop(size)

    def _build(self, size: float) -> Cells:
        if size == 0:
            return Cells(self.points, self.weights, self.spacing)
        points, weights, expected = self.points, self.weights, len(self)
        if len(self) > len(self.sample):
            expected = int(2 * self.count_at(size))
        if len(self) > _LARGE and size >= 2 * (base_size := self.size_for(BASE_CELLS)):
            base = self.cells(base_size)
            points, weights = base.points, base.weights
        own_sample = len(self.sample) == len(self) and weights is None
        cells = self._grid(size) if own_sample else voxelize(points, weights, size, expected)
        return Cells(cells[:, :-2], cells[:, -2], size)
