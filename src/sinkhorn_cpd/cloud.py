"""A point cloud as a plain value, and the conversion of array-like input to points."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points with everything else that their file held.

    Attributes:
        points: (N, D) float64 coordinates in the file's row order, rows that are not finite included.
        attributes: Per-point columns by name, each with N rows.
        faces: (F, 3) rows of `points` that form triangles, or None if this is not a mesh.
        metadata: What the file held besides, kept so that writing can restore it.
    """

    points: Array
    attributes: dict[str, Array] = field(default_factory=dict)
    faces: Array | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", as_array(self.points, "points"))

    def __len__(self) -> int:
        return len(self.points)

    def valid_points(self) -> Array:
        """Return the points to fit and measure: NaN in the rows that are flagged "withheld", as LAS does."""
        flags = next((values for name, values in self.attributes.items() if name.lower() == "withheld"), None)
        if flags is None or np.ndim(flags) != 1 or not (withheld := np.asarray(flags) == 1).any():
            return self.points
        return np.where(withheld[:, None], np.nan, self.points)


def checked_faces(faces: Any, count: int) -> Array:
    """Return `faces` as (F, 3) rows of `count` points."""
    try:
        faces = np.asarray(faces)
    except ValueError as error:
        raise InputError("faces must all be triangles: split the polygons first") from error
    if faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        hint = ": split the polygons into triangles" * (faces.ndim == 2 and faces.shape[1] > 3)
        raise InputError(f"faces must be integers of shape (F, 3), not {faces.dtype} {faces.shape}{hint}")
    if faces.size and not 0 <= faces.min() <= faces.max() < count:
        hint = ": faces count from 0, not from 1" * bool(faces.min() > 0 and faces.max() == count)
        raise InputError(f"a face refers to a point beyond the {count} there are{hint}")
    return faces


def as_array(values: Any, name: str) -> Array:
    """Return real numbers from a sequence, an array or a torch tensor as a C-ordered float64 array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
