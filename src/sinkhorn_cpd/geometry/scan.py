"""A user's cloud, checked, cleaned and moved into a frame where float32 is exact enough."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cloud import Array, Cloud, as_array
from ..errors import InputError
from ..kernels.fitting import move
from ..kernels.voxels import voxelize
from .mesh import outward_triangles
from .pyramid import Pyramid, sample_rows

MAX_DIMENSION = 32  # beyond it, Gaussians of typical distances underflow in float32
_SAME_POINT = 1e-10  # in radii
_STRAY = 30  # points this many times further out than nine in ten do not count toward a cloud's size
_FAR = 100  # in radii: a point further out is a placeholder for a missing value, with a huge lever
_NEGLIGIBLE = 1e-10  # of the largest weight: products of two lighter ones vanish in float32
_LARGEST = 1e150  # squares must stay finite


@dataclass(frozen=True, eq=False)
class Scan:
    """A prepared cloud. It remembers every pyramid level and normal that a registration asks for.

    Attributes:
        points: (N, D) the usable rows, as (p - centre) / unit.
        weights: (N,) their positive weights, or None if they are equal.
        rows: (N,) their row numbers in the input, or None if every row is usable.
        count: The input's number of rows.
        dropped: How many of those were not finite.
        centre: (D,) in the input's coordinates.
        unit: The length, in the input's unit, that is 1 in the working frame.
        radius: The root mean square distance from the centre, in the working frame, strays aside.
        cloud: What was prepared, in its own coordinates, with its faces and attributes. The `points` of a
            mesh are samples of its surface.
        cloud_weights: The weights that were given for the rows of `cloud`.
    """

    points: Array
    weights: Array | None
    rows: Array | None
    count: int
    dropped: int
    centre: Array
    unit: float
    radius: float
    cloud: Cloud | None = None
    cloud_weights: Any = None

    @classmethod
    def of(
        cls,
        data: Any,
        weights: Any = None,
        name: str = "the cloud",
        unit: float | None = None,
        fewest: int = 3,
        lightest: float = _NEGLIGIBLE,
    ) -> "Scan":
        """Check an array of points and prepare it. The `unit` is by default the cloud's radius.

        A weight that is at most `lightest` times the largest counts as 0.
        """
        points = checked_points(data, name)
        count, dimension = points.shape
        usable = None if np.isfinite(points).all() else np.isfinite(points).all(axis=1)
        dropped = 0 if usable is None else count - int(usable.sum())
        if weights is not None:
            weights = checked_weights(weights, count, name)
            weights = weights if usable is None else weights * usable
            usable = weights > lightest * weights.max()
        rows = None if usable is None else np.flatnonzero(usable)
        if rows is not None:
            points, weights = points[rows], None if weights is None else weights[rows]
        if len(points) < max(dimension, fewest):
            weighty = "" if weights is None else f" and have a weight above {lightest:g} times the largest"
            raise InputError(
                f"{name} has too few points: {len(points)} of its {count} rows are finite{weighty}, "
                f"and at least {max(dimension, fewest)} are needed"
            )
        centre, radius = _extent(points, name)
        unit = unit or radius
        working = move(points, _frame(centre, unit))
        weights = None if weights is None else weights / weights.max()
        return cls(working, weights, rows, count, dropped, centre, unit, radius / unit)

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def frame(self) -> Array:
        """The homogeneous matrix from the input's coordinates to the working frame."""
        return _frame(self.centre, self.unit)

    def in_unit(self, unit: float) -> "Scan":
        """Return this cloud with another working unit."""
        factor = self.unit / unit
        return (
            self
            if factor == 1
            else replace(self, points=self.points * factor, unit=unit, radius=self.radius * factor)
        )

    def original(self) -> Array:
        """Return the input's rows in its own coordinates, with NaN in those that are not used."""
        points = np.full((self.count, self.dimension), np.nan)
        points[slice(None) if self.rows is None else self.rows] = self.points * self.unit + self.centre
        return points

    @cached_property
    def origins(self) -> Array:
        """(N,) the input's row for each point; for a cell or a sample of a mesh, the nearest."""
        if self.cloud is None or (self.cloud.faces is None and len(self.cloud) == self.count):
            return np.arange(self.count) if self.rows is None else self.rows
        from scipy.spatial import KDTree

        finite = np.flatnonzero(np.isfinite(self.cloud.points).all(axis=1))
        tree = KDTree((self.cloud.points[finite] - self.centre) / self.unit, balanced_tree=False)
        return finite[tree.query(self.points)[1]]

    @cached_property
    def triangles(self) -> Array | None:
        """(F, 3, 3) the corners of a 3-D mesh's triangles in the working frame, or None for points."""
        cloud = self.cloud
        if cloud is None or cloud.faces is None or not len(cloud.faces) or self.dimension != 3:
            return None
        return (outward_triangles(cloud.points, cloud.faces) - self.centre) / self.unit

    @cached_property
    def pyramid(self) -> Pyramid:
        """The cloud at every resolution. Duplicates count once, and far strays not at all."""
        points, weights, limit = self.points, self.weights, _FAR * self.radius
        if max(points.max(), -points.min()) > limit:
            near = abs(points).max(axis=1) <= limit
            points, weights = points[near], None if weights is None else weights[near]
        # Repeats that a sample of this size misses are too rare to matter.
        sample = points[sample_rows(len(points), max(8192, 24 * math.isqrt(len(points))))]
        size = _SAME_POINT * self.radius
        if len(voxelize(sample, None, size, len(sample))) == len(sample):
            return Pyramid(points, weights)
        cells = voxelize(points, weights, size, len(points))
        weights = None if weights is None else cells[:, -2] / cells[:, -1]
        return Pyramid(np.ascontiguousarray(cells[:, :-2]), weights)


def checked_points(data: Any, name: str) -> Array:
    """Return `data` as writable (N, D) float64 points, or say what is wrong with its shape."""
    points = as_array(data, name)
    if points.ndim != 2:
        raise InputError(f"{name} must have the shape (points, dimensions), not {points.shape}")
    count, dimension = points.shape
    if dimension > count:
        cause = (
            "it is probably transposed" if count > 1 and dimension > 3 else "too few points, or transposed"
        )
        raise InputError(f"{name} has the shape {points.shape}, with more columns than rows: {cause}")
    if not 2 <= dimension <= MAX_DIMENSION:
        raise InputError(f"{name} has {dimension}-D points; the dimension must be 2 to {MAX_DIMENSION}")
    return points if points.flags.writeable else points.copy()  # a read-only array would compile kernels anew


def checked_weights(data: Any, count: int, name: str) -> Array:
    """Return `data` as one weight for each of the `count` rows of the cloud `name`."""
    weights = as_array(data, f"the weights of {name}")
    if weights.shape != (count,):
        raise InputError(f"{name} has {count} rows, but its weights have the shape {weights.shape}")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError(f"the weights of {name} must be finite and not negative")
    return weights


def _frame(centre: Array, unit: float) -> Array:
    matrix = np.eye(len(centre) + 1)
    matrix[:-1, -1] = -centre
    matrix[:-1] /= unit
    return matrix


def _distinct(columns: Array) -> Array:
    """Return the points (D, N) without repeats, if a good share of them are repeats."""
    bits = columns.view(np.uint64)
    keys = np.sort(bits[0] ^ (bits[1] << np.uint64(7)) ^ (bits[-1] >> np.uint64(9)))
    return np.unique(columns, axis=1) if np.mean(keys[1:] == keys[:-1]) > 0.01 else columns


def _extent(points: Array, name: str) -> tuple[Array, float]:
    """Return a centre and a radius that strays and repeated points do not move."""
    for wanted in (4096, len(points)):
        sample = points[sample_rows(len(points), wanted)]
        columns = _distinct(np.ascontiguousarray(sample.T).clip(-_LARGEST, _LARGEST))
        if columns.shape[1] >= 32 or len(sample) == len(points):
            break
    count = columns.shape[1]
    if count == 1:
        raise InputError(f"{name} has too few distinct points: they all coincide")
    median = np.partition(columns, count // 2, axis=1)[:, count // 2]
    columns -= median[:, None]
    squares = np.einsum("ij,ij->j", columns, columns)
    typical = np.partition(squares, rank := (count - 1) * 9 // 10)[rank]
    if count > len(columns) + 1 and typical > 0 and squares.max() > _STRAY**2 * typical:
        columns = columns[:, squares <= _STRAY**2 * typical]
    mean = columns.mean(axis=1)
    columns -= mean[:, None]
    if not (radius := math.sqrt(np.einsum("ij,ij->", columns, columns) / columns.shape[1])):
        raise InputError(f"{name} has too few distinct points: they all coincide")
    return median + mean, radius
