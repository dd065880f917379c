"""`compare`."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..cloud import Array, Cloud, checked_faces
from ..errors import InputError
from ..geometry.mesh import outward_triangles, sample_surface
from ..inputs import as_cloud
from ..io.frames import check_crs
from ..kernels.distances import distances
from ..kernels.pool import thread_limit
from ..problem import check_progress
from .m3c2 import M3C2, Epochs
from .summary import Deviation, summarise
from .walls import Walls

_FARTHEST = 1e60  # products of larger coordinates overflow, so they count as not finite
_MESH_SAMPLES = 100_000  # the fewest points that stand for a mesh in M3C2


def compare(
    a: Any,
    b: Any,
    *,
    tolerance: float | None = None,
    method: str | M3C2 = "nearest",
    max_distance: float | None = None,
    registration: Any = None,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Deviation:
    """Measure each point of `a` against `b`, as they stand.

    Args:
        a, b: Arrays, `Cloud`s, paths, or Open3D or trimesh objects. Of a mesh `a`, the vertices count.
        tolerance: The largest distance that counts as on `b`, in the clouds' unit.
        method: "nearest" measures to the scanned side of a mesh's walls, or else to the nearest point.
            "m3c2", or an `M3C2` with its scales, measures signed change along the local normal.
        max_distance: Points further off get NaN, and count in no figure. It is also the half-length of
            M3C2's cylinders.
        registration: For M3C2's level of detection: the `Result` that aligned `a`, or its error (1 σ).
        threads: The most threads to use; by default every core.
        progress: Called with the name of the stage and the fraction of it that is done.
    """
    scales = checked_options(tolerance, method, max_distance, registration)
    check_progress(progress)
    measured, reference = as_cloud(a, "a"), as_cloud(b, "b")
    check_crs(measured, reference)
    queries, rows = finite_rows(measured.valid_points(), "the first cloud")
    points, _ = finite_rows(reference.valid_points(), "the second cloud")
    if queries.shape[1] != points.shape[1]:
        raise InputError(
            f"the dimensions differ: {queries.shape[1]}-D points against {points.shape[1]}-D ones"
        )
    if scales and points.shape[1] != 3:
        raise InputError(f"M3C2 needs 3-D points, not {points.shape[1]}-D ones")
    columns = np.full((2 if scales else 1, len(measured)), np.nan)
    report, mesh = partial(progress or (lambda *_: None), "measuring"), is_mesh(reference)
    with thread_limit(threads):
        if scales:
            epochs = Epochs(queries, surface_points(reference, len(queries)) if mesh else points)
            scales = epochs.scales(scales)
            side = epochs.positive_side(scales)
            columns[:, rows] = epochs.measure(scales, side, max_distance, registration or 0, report)
        elif mesh:
            columns[0, rows] = walls_of(reference).measure(queries, report)[1]
        else:
            columns[0, rows] = distances(queries, points[:, None], report)
    columns = within_reach(columns, max_distance)
    return summarise([columns], columns, mesh or bool(scales), tolerance, scales)


def checked_options(
    tolerance: float | None, method: str | M3C2, max_distance: float | None, registration: Any
) -> M3C2 | None:
    """Refuse what `compare` cannot use, and return M3C2's scales if that is the method."""
    check_tolerance(tolerance)
    if max_distance is not None and not (isinstance(max_distance, Real) and 0 < max_distance < np.inf):
        raise InputError(f"the maximum distance must be above 0 and finite, not {max_distance}")
    if not isinstance(method, M3C2) and str(method).lower() not in ("nearest", "m3c2"):
        raise InputError(f"unknown method {method!r}: choose from nearest, m3c2")
    scales = method if isinstance(method, M3C2) else M3C2() if method.lower() == "m3c2" else None
    if registration is not None and not scales:
        raise InputError("only M3C2 has a level of detection that could include the registration's error")
    if isinstance(registration, Real):
        if not 0 <= float(registration) < np.inf:
            raise InputError(f"the registration's error must be a distance of 0 or more, not {registration}")
    elif registration is not None and np.shape(getattr(registration, "covariance", ())) != (6, 6):
        raise InputError("the registration has no covariance of a 3-D pose: give its error as a distance")
    return scales


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
        raise InputError(f"the tolerance must be a distance of 0 or more, not {tolerance}")


def is_mesh(cloud: Cloud) -> bool:
    return cloud.faces is not None and len(cloud.faces) > 0 and cloud.points.shape[1] == 3


def walls_of(mesh: Cloud) -> Walls:
    return Walls(outward_triangles(mesh.points, checked_faces(mesh.faces, len(mesh))))


def surface_points(mesh: Cloud, count: int) -> Array:
    return sample_surface(
        mesh.points, checked_faces(mesh.faces, len(mesh)), max(count, len(mesh), _MESH_SAMPLES)
    )


def within_reach(columns: Array, max_distance: float | None) -> Array:
    return columns if max_distance is None else np.where(abs(columns[0]) <= max_distance, columns, np.nan)


def finite_rows(points: Array, name: str) -> tuple[Array, Array | slice]:
    """Return the finite points, and their rows."""
    if points.ndim != 2 or points.shape[1] < 2:
        raise InputError(f"{name} must have the shape (points, dimensions), not {points.shape}")
    usable = np.abs(points) < _FARTHEST
    rows = slice(None) if usable.all() else np.flatnonzero(usable.all(axis=1))
    if not len(kept := points[rows]):
        raise InputError(f"{name} has no finite point")
    return kept, rows
