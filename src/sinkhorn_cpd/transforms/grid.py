"""A warp given by displacements on a grid, as ITK stores one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..cloud import Array
from ..errors import InputError
from .linear import Linear
from .warp import Warp, framed

_TREND_NODES = 5000  # to which the affine trend is fitted


@dataclass(frozen=True, eq=False)
class GridWarp(Warp):
    """p -> p + the displacement at p, interpolated linearly.

    Beyond the grid the displacements follow their affine trend. ITK drops them to 0 there, a jump that would
    leave the warp without an inverse.

    Attributes:
        frame: To the nodes' numbers along x, y and z.
        vectors: (..., NY, NX, D) the displacements at the nodes.
    """

    frame: Linear
    vectors: Array

    def __post_init__(self) -> None:
        if self.vectors.shape[self.frame.dimension :] != (self.frame.dimension,) or self._last.min() < 1:
            raise InputError("a displacement field has a vector at each node, and two nodes or more each way")

    @property
    def _last(self) -> Array:
        return np.array(self.vectors.shape[-2::-1]) - 1.0

    @property
    def corners(self) -> Array:
        return framed(self.frame, np.array([0 * self._last, self._last]))

    @cached_property
    def _trend(self) -> Array:
        rows = self.vectors.reshape(-1, self.vectors.shape[-1])
        picked = np.random.default_rng(0).permutation(len(rows))[:_TREND_NODES]
        nodes = np.column_stack(np.unravel_index(picked, self.vectors.shape[:-1])[::-1])
        return np.linalg.lstsq(nodes - nodes.mean(axis=0), rows[picked])[0]

    def apply(self, points: Array) -> Array:
        from scipy.ndimage import map_coordinates

        nodes = self.frame.apply(points)
        inside = np.nan_to_num(nodes).clip(0, self._last)
        parts = [
            map_coordinates(self.vectors[..., axis], inside.T[::-1], order=1, mode="nearest")
            for axis in range(points.shape[1])
        ]
        return points + np.column_stack(parts) + (nodes - inside) @ self._trend
