"""The `Backend` on Numba kernels."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..cloud import Array
from .bvh import Tiles, pack
from .gauss import gauss_sums
from .shaped import shaped_sums


class CpuBackend:
    load = staticmethod(pack)
    sums = staticmethod(gauss_sums)
    shaped_sums = staticmethod(shaped_sums)

    def moments(
        self, queries: Tiles, references: Tiles, weights: Array, sigma: float, reach: float
    ) -> tuple[Array, Array, Array]:
        means, variances = np.empty(queries.points.shape), np.empty(len(queries.points))
        return self.sums(queries, references, weights, sigma, reach, means, variances), means, variances

    def scalings(
        self,
        queries: Tiles,
        references: Tiles,
        weights: Array,
        sigma: float,
        reach: float,
        counts: Array,
        floor: float,
        power: float,
        uniform: float = 0.0,
    ) -> tuple[Array, Array]:
        sums = self.sums(queries, references, weights, sigma, reach)
        base = np.maximum(sums, floor) if floor else sums
        return counts / (base + uniform if uniform else base) ** power, sums

    def together(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return [function(item) for item in items]
