"""Rigid, similarity and affine transforms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cloud import Array
from .base import Transform


@dataclass(frozen=True, eq=False)
class Linear(Transform):
    """A homogeneous (D + 1, D + 1) float64 `matrix` that acts on column vectors."""

    matrix: Array

    @classmethod
    def identity(cls, dimension: int) -> "Linear":
        return cls(np.eye(dimension + 1))

    @classmethod
    def from_parts(cls, linear: Array, translation: Array) -> "Linear":
        """Return the transform p -> linear @ p + translation."""
        matrix = np.eye(len(translation) + 1)
        matrix[:-1, :-1] = linear
        matrix[:-1, -1] = translation
        return cls(matrix)

    @property
    def dimension(self) -> int:
        return len(self.matrix) - 1

    @property
    def linear(self) -> Array:
        """The (D, D) part that turns, scales and shears."""
        return self.matrix[:-1, :-1]

    @property
    def translation(self) -> Array:
        return self.matrix[:-1, -1]

    @property
    def scale(self) -> float:
        """The mean factor by which lengths change."""
        return float(abs(np.linalg.det(self.linear)) ** (1 / self.dimension))

    def apply(self, points: Array) -> Array:
        moved = points @ self.linear.T
        moved += self.translation
        return moved

    def jacobian(self, points: Array, moved: Array | None = None) -> Array:
        return np.broadcast_to(self.linear, (len(points), *self.linear.shape))

    def inverse(self) -> "Linear":
        back = np.linalg.inv(self.linear)
        return self._back(Linear.from_parts(back, -back @ self.translation))

    def __matmul__(self, first: Any) -> Any:
        return Linear(self.matrix @ first.matrix) if isinstance(first, Linear) else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype=dtype, copy=copy)
