"""What every transform can do."""

from abc import ABC, abstractmethod
from typing import Any

from ..cloud import Array, as_array
from ..errors import InputError


class Transform(ABC):
    """A map from source coordinates to target coordinates."""

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The number of coordinates of a point."""

    @abstractmethod
    def apply(self, points: Array) -> Array:
        """Map (N, D) float64 points, unchecked."""

    @abstractmethod
    def inverse(self) -> "Transform":
        """Return the map from target coordinates back to source coordinates."""

    @abstractmethod
    def __matmul__(self, first: "Transform") -> "Transform":
        """Compose: `(a @ b)(points)` is `a(b(points))`."""

    def __call__(self, points: Any) -> Array:
        """Map one point (D,) or many (..., D) from the source frame to the target frame."""
        array = as_array(points, "points")
        if array.ndim == 0 or array.shape[-1] != self.dimension:
            raise InputError(f"this transform maps {self.dimension}-D points, but got shape {array.shape}")
        return self.apply(array.reshape(-1, self.dimension)).reshape(array.shape)
