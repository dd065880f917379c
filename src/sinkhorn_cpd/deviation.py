"""How far each point of one cloud lies from another cloud, or from a mesh."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .cloud import Array
from .errors import InputError
from .geometry.mesh import signed_distance
from .inputs import as_cloud

_PERCENTILES = (50, 90, 95, 99)
_QUERIES = 100_000  # points a call, so that progress shows and Ctrl-C is heard
_STRIPS = 64  # cells along the longest axis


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
    a: Any, b: Any, *, tolerance: float | None = None, progress: Callable[[str, float], None] | None = None
) -> Deviation:
    """Measure each point of `a` against `b`, as they stand: to its triangles, or else to its nearest point.

    Args:
        a, b: Arrays, `Cloud`s, paths, or Open3D or trimesh objects. Of a mesh `a`, the vertices count.
        tolerance: The largest distance that counts as on `b`, in the clouds' unit.
        progress: Called with the name of the stage and the fraction of it that is done.
    """
    check_tolerance(tolerance)
    measured, reference = as_cloud(a, "a"), as_cloud(b, "b")
    finite, known = _finite(measured.points, "the first cloud"), _finite(reference.points, "the second cloud")
    dimensions = measured.points.shape[1], reference.points.shape[1]
    if dimensions[0] != dimensions[1]:
        raise InputError("the dimensions differ: {}-D points against {}-D ones".format(*dimensions))

    def report(fraction: float) -> None:
        if progress:
            progress("measuring", fraction)

    signed = reference.faces is not None and len(reference.faces) > 0 and dimensions[0] == 3
    if signed:
        found = signed_distance(
            measured.points[finite], reference.points, np.asarray(reference.faces), report
        )
    else:
        found = _nearest_distance(measured.points[finite], reference.points[known], report)
    distances = np.full(len(finite), np.nan)
    distances[finite] = found
    sizes = np.abs(found)
    return Deviation(
        distances=distances,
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


def _finite(points: Array, name: str) -> Array:
    if points.ndim != 2 or points.shape[1] < 2:
        raise InputError(f"{name} must have the shape (points, dimensions), not {points.shape}")
    finite = np.asarray(np.isfinite(points).all(axis=1))
    if not finite.any():
        raise InputError(f"{name} has no finite point")
    return finite


def _nearest_distance(queries: Array, points: Array, progress: Callable[[float], None]) -> Array:
    from scipy.spatial import KDTree

    # A tree cannot split equal points, so thousands of no-return points would be searched one by one.
    points = points[_in_strips(points)]
    tree = KDTree(points[np.append(True, (points[1:] != points[:-1]).any(axis=1))], balanced_tree=False)
    order = _in_strips(queries)
    distances = np.empty(len(queries))
    for start in range(0, len(queries), _QUERIES):
        rows = order[start : start + _QUERIES]
        distances[rows] = tree.query(queries[rows], workers=-1)[0]
        progress((start + len(rows)) / len(queries))
    return distances


def _in_strips(points: Array) -> Array:
    """Return an order that keeps equal points together and near ones close, which suits the cache."""
    sample = points[:: len(points) // 1000 + 1]
    low, high = np.percentile(sample, [1, 99], axis=0)
    scaled = (points - low) / ((high - low).max() or 1.0)
    places = (_STRIPS + 1.0) ** -np.arange(points.shape[1])
    # Whole cells decide; within one, a slanted direction tells distinct points apart.
    within = np.einsum("ij,j->i", scaled, np.sqrt(np.arange(points.shape[1]) + np.pi)) * places[-1]
    return np.argsort(np.einsum("ij,j->i", np.floor(scaled.clip(0, 1) * _STRIPS), places) + within)
