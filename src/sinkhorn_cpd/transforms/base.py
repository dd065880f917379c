"""What every transform can do."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any, Self, TypeVar, overload

from ..cloud import Array, Cloud
from ..errors import InputError
from ..io.frames import Ends, relabelled
from ..io.objects import points_of
from ..io.transforms.files import save_transform
from .clouds import move

T = TypeVar("T", bound="Transform")


class Transform(ABC):
    """A map from source coordinates to target coordinates.

    Attributes:
        crs: The reference systems of the source and the target, if it was found between clouds that have
            any. A `Cloud` that it moves takes the target's.
    """

    crs: Ends | None = None

    def between(self, crs: Ends | None) -> Self:
        """Return the same map, as one between these reference systems."""
        if crs == self.crs:
            return self
        other = copy(self)
        object.__setattr__(other, "crs", crs)
        return other

    def _back(self, inverse: T) -> T:
        return inverse.between(self.crs and Ends(self.crs.target, self.crs.source))

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The number of coordinates of a point."""

    @abstractmethod
    def apply(self, points: Array) -> Array:
        """Map (N, D) float64 points, unchecked."""

    @abstractmethod
    def jacobian(self, points: Array, moved: Array | None = None) -> Array:
        """Return (N, D, D): the derivative at each of the (N, D) points, whose images may be given.

        Its determinant is the change of volume, and is negative where a warp folds.
        """

    @abstractmethod
    def inverse(self) -> "Transform":
        """Return the map from target coordinates back to source coordinates."""

    @abstractmethod
    def __matmul__(self, first: "Transform") -> "Transform":
        """Compose: `(a @ b)(points)` is `a(b(points))`."""

    @overload
    def __call__(self, points: Cloud) -> Cloud: ...
    @overload
    def __call__(self, points: Any) -> Array: ...
    def __call__(self, points: Any) -> Any:
        """Map one point (D,) or many (..., D) from the source frame to the target frame.

        A `Cloud` comes back as a `Cloud`, with its normals turned and all else kept.
        """
        if isinstance(points, Cloud):
            return move(replace(points, metadata=relabelled(points, self.crs)) if self.crs else points, self)
        array = points_of(points, "points")
        if array.ndim == 0 or array.shape[-1] != self.dimension:
            raise InputError(f"this transform maps {self.dimension}-D points, but got shape {array.shape}")
        return self.apply(array.reshape(-1, self.dimension)).reshape(array.shape)

    def save(
        self, path: str | PathLike[str], format: str | None = None, *, ras: bool = False, **notes: Any
    ) -> None:
        """Write the transform, whole or not at all; `load_transform` reads it back.

        Args:
            path: Its ending picks the format: .txt, .npy, .pdal.json, .aln, .tfm, or any other for our own.
            format: Overrides the ending: "matrix", "npy", "pdal", "meshlab", "itk" or "scpd".
            ras: The points are in RAS coordinates, so convert to the LPS of an ITK file.
            notes: Stored in our own format, such as `verdict`. `source` and `target` name MeshLab's scans.
        """
        save_transform(path, self, format, ras=ras, **notes)
