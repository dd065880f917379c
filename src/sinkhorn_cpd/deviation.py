"""How far each point of one cloud lies from another cloud, or from a mesh."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .cloud import Array
from .errors import InputError
from .geometry.mesh import outward_triangles
from .inputs import as_cloud
from .kernels.distances import distances
from .kernels.pool import thread_limit

_PERCENTILES = (50, 90, 95, 99)
_FARTHEST = 1e60  # products of larger coordinates overflow, so they count as not finite


@dataclass(frozen=True, eq=False)
class Deviation:
    """Distances in the clouds' unit, and their statistics over the finite rows.

    Attributes:
        distances: One for each row of the first cloud; NaN where the row is not finite.
        signed: Whether they are to a mesh: positive outside it, negative inside.
        mean: Of the distances with their signs.
        rms, maximum, percentiles: Of their sizes.
        within: The share of points no farther than `tolerance`; None without one.
    """

    distances: Array = field(repr=False)
    signed: bool
    count: int
    mean: float
    rms: float
    maximum: float
    percentiles: dict[int, float]
    tolerance: float | None
    within: float | None


def compare(
    a: Any,
    b: Any,
    *,
    tolerance: float | None = None,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Deviation:
    """Measure each point of `a` against `b`, as they stand: to its triangles, or else to its nearest point.

    Args:
        a, b: Arrays, `Cloud`s, paths, or Open3D or trimesh objects. Of a mesh `a`, the vertices count.
        tolerance: The largest distance that counts as on `b`, in the clouds' unit.
        threads: The most threads to use; by default every core.
        progress: Called with the name of the stage and the fraction of it that is done.
    """
    check_tolerance(tolerance)
    measured, reference = as_cloud(a, "a"), as_cloud(b, "b")
    queries, rows = _finite(measured.points, "the first cloud")
    points, _ = _finite(reference.points, "the second cloud")
    if queries.shape[1] != points.shape[1]:
        raise InputError(
            f"the dimensions differ: {queries.shape[1]}-D points against {points.shape[1]}-D ones"
        )
    signed = reference.faces is not None and len(reference.faces) > 0 and points.shape[1] == 3
    shapes = outward_triangles(reference.points, np.asarray(reference.faces)) if signed else points[:, None]
    with thread_limit(threads):
        found = distances(queries, shapes, partial(progress or (lambda *_: None), "measuring"))
    every = np.full(len(measured), np.nan)
    every[rows] = found
    sizes = np.abs(found)
    return Deviation(
        distances=every,
        signed=signed,
        count=len(found),
        mean=float(found.mean()),
        rms=float(np.sqrt(np.mean(found**2))),
        maximum=float(sizes.max()),
        percentiles=dict(zip(_PERCENTILES, np.percentile(sizes, _PERCENTILES).tolist(), strict=True)),
        tolerance=tolerance,
        within=None if tolerance is None else float(np.mean(sizes <= tolerance)),
    )


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise InputError(f"the tolerance must be a distance of 0 or more, not {tolerance}")


def _finite(points: Array, name: str) -> tuple[Array, Array | slice]:
    """Return the finite points, and their rows."""
    if points.ndim != 2 or points.shape[1] < 2:
        raise InputError(f"{name} must have the shape (points, dimensions), not {points.shape}")
    usable = np.abs(points) < _FARTHEST
    rows = slice(None) if usable.all() else np.flatnonzero(usable.all(axis=1))
    if not len(kept := points[rows]):
        raise InputError(f"{name} has no finite point")
    return kept, rows
