"""The warp that follows a surface: each point moves with the nearest points of the source."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from .linear import Linear
from .shape import Scattered
from .warp import FramedWarp, Warp, framed

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class GraphWarp(FramedWarp):
    """p -> Σ_k w_k(q) (images_k + slopes_k (q - nodes_k)), with q = frame(p) and w_k large near node k.

    Attributes:
        nodes, images: (N, D) points of the source after `frame`, and where each goes.
        slopes: (N, D, D) the derivative at each.
    """

    nodes: Array
    images: Array
    slopes: Array

    def __post_init__(self) -> None:
        shape = len(self.nodes), self.frame.dimension
        if not self.nodes.shape == self.images.shape == shape or self.slopes.shape != (*shape, shape[1]):
            raise InputError("a graph warp needs an image and a derivative for each of its nodes")
        if len(self.nodes) < 3:
            raise InputError("a graph warp needs three or more nodes")

    @cached_property
    def corners(self) -> Array:
        return framed(self.frame, np.array([self.nodes.min(axis=0), self.nodes.max(axis=0)]))

    @cached_property
    def _between(self) -> tuple[Scattered, Array]:
        translations = self.images - np.einsum("nij,nj->ni", self.slopes, self.nodes)
        return Scattered(self.nodes), np.dstack([self.slopes, translations])

    @cached_property
    def rough_inverse(self) -> Warp:
        back = GraphWarp(
            Linear.identity(self.dimension), self.images, self.nodes, np.linalg.pinv(self.slopes)
        )
        return self.frame.inverse() @ back

    def apply(self, points: Array) -> Array:
        local, (between, maps) = self.frame.apply(points), self._between
        finite = np.flatnonzero((abs(local) < 1e50).all(axis=1))
        for start in range(0, len(finite), _BLOCK):
            rows = finite[start : start + _BLOCK]
            blend = between(maps, local[rows])
            local[rows] = np.einsum("nij,nj->ni", blend[:, :, :-1], local[rows]) + blend[:, :, -1]
        return local

    def __rmatmul__(self, then: Any) -> Warp:
        if isinstance(then, Linear) and then.dimension == self.dimension:
            return replace(self, images=then.apply(self.images), slopes=then.linear @ self.slopes)
        return super().__rmatmul__(then)
