"""The warp that takes a shape model's mean to one of its instances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from .linear import Linear
from .warp import FramedWarp, Warp, framed

_NEIGHBOURS = 12
_BLOCK = 1 << 16


class Scattered:
    """Continuous interpolation between (N, D) `nodes`, exact at each (Shepard's, as modified by Franke)."""

    def __init__(self, nodes: Array) -> None:
        from scipy.spatial import KDTree

        self.count, self.tree = min(_NEIGHBOURS + 1, len(nodes)), KDTree(nodes)

    def __call__(self, values: Array, points: Array) -> Array:
        """Return the (N, ...) `values` of the nodes at finite points."""
        distances, rows = self.tree.query(points, self.count)
        distances = np.maximum(distances, 1e-100)
        # A node's weight reaches 0 just as it leaves the nearest few.
        weights = (1 / distances - 1 / (distances[:, -1:] * (1 + 1e-9))) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        total = np.zeros((len(points), *values.shape[1:]))
        for weight, row in zip(weights.T, rows.T, strict=True):
            total += np.einsum("n,n...->n...", weight, values[row])
        return total


@dataclass(frozen=True, eq=False)
class ShapeWarp(FramedWarp):
    """p -> pose(q + offset(q)), where q = frame(p). The offsets are exact at the model's own points.

    Attributes:
        nodes, offsets: (N, D) the mean's points, and how far the modes move each, after `frame`.
        coefficients: The amount of each mode, in the unit of the model as it was given.
    """

    pose: Linear
    nodes: Array
    offsets: Array
    coefficients: Array

    def __post_init__(self) -> None:
        shape = len(self.nodes), self.frame.dimension
        if not self.nodes.shape == self.offsets.shape == shape or len(self.nodes) < 3:
            raise InputError("a shape warp needs three or more points, and an offset for each")

    @cached_property
    def corners(self) -> Array:
        return framed(self.frame, np.array([self.nodes.min(axis=0), self.nodes.max(axis=0)]))

    @cached_property
    def _between(self) -> Scattered:
        return Scattered(self.nodes)

    def apply(self, points: Array) -> Array:
        local = self.frame.apply(points)
        finite = np.flatnonzero((abs(local) < 1e50).all(axis=1))
        for start in range(0, len(finite), _BLOCK):
            rows = finite[start : start + _BLOCK]
            local[rows] += self._between(self.offsets, local[rows])
        return self.pose.apply(local)

    def __rmatmul__(self, then: Any) -> Warp:
        if isinstance(then, Linear) and then.dimension == self.dimension:
            return replace(self, pose=then @ self.pose)
        return super().__rmatmul__(then)
