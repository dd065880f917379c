"""The one call: validate, centre and scale, run, and map back."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .cloud import Array
from .errors import RegistrationWarning
from .geometry.scan import Scan
from .inputs import as_scan
from .io.frames import ends_of
from .kernels.pool import thread_limit
from .pipeline.assessment.verdict import Outcome
from .pipeline.door import solve
from .problem import set_up
from .recipes import Method
from .recipes.base import Problem, Progress
from .result import Result


def register(
    source: Any,
    target: Any,
    *,
    model: Any = "rigid",
    method: str | Method = "auto",
    init: Any = None,
    lock: Iterable[str] = (),
    source_weights: Any = None,
    target_weights: Any = None,
    features: Any = "auto",
    landmarks: Any = None,
    allow_mirror: bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: Any = None,
    progress: Progress | None = None,
) -> Result:
    """Find the transform that lays `source` on `target`, from any pose and in any unit.

    Args:
        source, target: (N, D) arrays or tensors, paths, `Cloud`s, Open3D or trimesh objects, or what
            `prepare` returns. A mesh counts by its surface. Rows that are not finite are dropped.
        model: The kind of transform: "rigid", "similarity", "affine", "nonrigid" or "tps"; or a
            `Nonrigid`, `ThinPlate` or `ShapeModel`.
        method: "auto" searches for the pose and refines it. Any other name, or a method object, runs that
            one method.
        init: A homogeneous matrix or a transform to refine. Only a pose near it can be the result.
        lock: Any of "tx", "ty", "tz", "rx", "ry", "rz": the components of the motion after `init` to hold
            at zero, along the target's axes. They are the shift of the source's centroid and the rotation
            vector about it.
        source_weights, target_weights: One number for each row. A weight of 0 deletes the row.
        features: What the points carry besides their places. "auto" takes colour if both clouds have it, and
            None nothing. Otherwise names of attributes, or `(source_features, target_features)` with one row
            for each row of the clouds. An attribute of text or whole numbers is a category, except for
            colour and intensity. Features count only as far as they agree.
        landmarks: `(source_points, target_points)` that are known to match: by label if they are files or
            `Cloud`s with labels in common, and else by row.
        allow_mirror: Whether the result may be a mirror image.
        seed: For the methods that draw at random.
        threads: The most threads to use; by default every core. The result does not depend on it.
        device: "cpu", "cuda" or a card such as "cuda:1". By default the card of a CUDA tensor, or the CPU.
        progress: Called with the name of the present stage and the fraction of it that is done.

    Raises:
        InputError: The data or the options cannot be used. It is a `ValueError`.

    Warns:
        RegistrationWarning: The verdict is not "good".
    """
    with thread_limit(threads):
        problem = set_up(
            source,
            target,
            source_weights=source_weights,
            target_weights=target_weights,
            model=model,
            init=init,
            lock=lock,
            features=features,
            landmarks=landmarks,
            allow_mirror=allow_mirror,
            seed=seed,
            device=device,
            progress=progress,
        )
        result = result_of(problem, solve(problem, method))
    if result.verdict != "good":
        warnings.warn(f"{result.verdict}: {'; '.join(result.reasons)}", RegistrationWarning, stacklevel=2)
    return result


def prepare(cloud: Any, weights: Any = None) -> Scan:
    """Return a cloud that `register` takes as its target many times, building its levels only once."""
    return as_scan(cloud, weights, "the cloud")


def result_of(problem: Problem, outcome: Outcome) -> Result:
    """Map an outcome back to the caller's coordinates."""
    source, target, unit = problem.source, problem.target, problem.target.unit
    transform = problem.in_input_frames(outcome.solution.pose)
    crs = ends_of(source.cloud, target.cloud, transform(source.centre) - source.centre)
    return Result(
        transform=transform.between(crs),
        verdict=outcome.verdict,
        reasons=outcome.reasons,
        overlap=outcome.overlap,
        rmse=outcome.rmse * unit,
        confidence=outcome.confidence,
        alternatives=tuple(problem.in_input_frames(pose).between(crs) for pose in outcome.alternatives),
        weak_directions=outcome.weak_directions,
        converged=outcome.solution.converged,
        history=tuple(sigma * unit for sigma in outcome.solution.sigmas),
        dropped=(source.dropped, target.dropped),
        pivot=transform(source.centre),
        _covariance=partial(_in_unit, outcome.covariance, unit, source.dimension)
        if outcome.covariance
        else None,
        _inliers=outcome.inliers and partial(_by_row, outcome.inliers, source),
        _tolerance=outcome.tolerance * unit,
        _vertices=(_vertices(source), _vertices(target)),
        _inputs=partial(_originals, replace(source), replace(target)),  # the copies leave the pyramids behind
        _features=partial(_features_by_row, problem) if problem.features else None,
    )


def _in_unit(covariance: Callable[[], Array], unit: float, dimension: int) -> Array:
    matrix = covariance()
    units = np.where(np.arange(len(matrix)) < dimension, unit, 1.0)
    return matrix * units * units[:, None]


def _by_row(flags: Callable[[], Array], scan: Scan) -> Array:
    """Return a scan's flags for the caller's rows. A mesh's vertex takes its nearest sample's."""
    rows = np.zeros(scan.count, bool)
    rows[slice(None) if scan.rows is None else scan.rows] = own = flags()
    if scan.cloud is None or scan.cloud.faces is None or len(scan.cloud) == scan.count:
        return rows
    from scipy.spatial import KDTree

    vertices = (scan.cloud.points - scan.centre) / scan.unit
    return own[KDTree(scan.points).query(np.nan_to_num(vertices))[1]] & np.isfinite(vertices).all(axis=1)


def _vertices(scan: Scan) -> Array | None:
    """Return a copy of the vertices, if the scan's points are samples of a mesh."""
    cloud = scan.cloud
    return None if cloud is None or cloud.faces is None or not len(cloud.faces) else cloud.points.copy()


def _features_by_row(problem: Problem) -> tuple[Array, Array]:
    tables = []
    for scan, features in zip((problem.source, problem.target), problem.features or (), strict=True):
        tables.append(
            np.full((len(scan.cloud) if scan.cloud else scan.count, features.values.shape[1]), np.nan)
        )
        tables[-1][scan.origins] = features.values
    return tables[0], tables[1]


def _originals(source: Scan, target: Scan) -> tuple[Array, Array]:
    return source.original(), target.original()
