"""Turn what callers pass into checked scans and poses."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from .cloud import Array, Cloud, as_array
from .errors import InputError
from .geometry.scan import Scan, checked_points, checked_weights
from .io.frames import check_crs
from .io.objects import from_object
from .transforms import Linear, Transform

_MESH_SAMPLES = 100_000, 1_000_000  # the fewest and the most points drawn from a mesh's surface
_ROUNDED = 1e-2  # how far from orthonormal a rotation typed with few digits may be


def as_cloud(data: Any, name: str) -> Cloud:
    """Return a path, a prepared scan, or anything that `io.objects.from_object` takes, as a `Cloud`."""
    if isinstance(data, str | os.PathLike):
        from .io import read

        return read(data)
    if isinstance(data, Scan):
        if data.cloud is None or (data.cloud_weights is not None and data.cloud.faces is None):
            return replace(data.cloud or Cloud(data.points), points=data.original())
        return data.cloud
    return from_object(data, name)


def device_of(device: Any, *clouds: Any) -> Any:
    """Return `device`, or for None the card of the first CUDA tensor among the clouds, if there is one."""
    if device is None:
        return next((cloud.device for cloud in clouds if _on_card(cloud)), None)
    return device


def _on_card(cloud: Any) -> bool:
    return getattr(cloud, "is_cuda", False) is True  # Open3D's may be a method


def as_scan(data: Any, weights: Any, name: str, unit: float | None = None) -> Scan:
    """Prepare any input. A mesh becomes samples of its surface, weighted like their nearest vertices."""
    if isinstance(data, Scan):
        if weights is not None:
            raise InputError(f"{name} is already prepared: give its weights to prepare()")
        return data.in_unit(unit or data.unit)
    cloud, given = as_cloud(data, name), weights
    if cloud.faces is None or not len(cloud.faces):
        return replace(Scan.of(cloud.valid_points(), weights, name, unit), cloud=cloud, cloud_weights=given)
    from .geometry.mesh import sample_surface

    vertices, count = checked_points(cloud.points, name), int(np.clip(len(cloud), *_MESH_SAMPLES))
    samples = sample_surface(vertices, cloud.faces, count)
    if weights is not None:
        from scipy.spatial import KDTree

        finite = np.isfinite(vertices).all(axis=1)
        weights = checked_weights(weights, len(vertices), name)[finite][
            KDTree(vertices[finite]).query(samples)[1]
        ]
    return replace(Scan.of(samples, weights, name, unit), cloud=cloud, cloud_weights=given)


def scan_pair(
    source: Any, target: Any, source_weights: Any = None, target_weights: Any = None
) -> tuple[Scan, Scan]:
    """Prepare both clouds, in the target's working unit."""
    fixed = as_scan(target, target_weights, "target")
    moving = as_scan(source, source_weights, "source", fixed.unit)
    check_crs(moving.cloud, fixed.cloud, aligning=True)
    if moving.dimension != fixed.dimension:
        raise InputError(
            f"the dimensions differ: source has {moving.dimension}-D points and target {fixed.dimension}-D"
        )
    return moving, fixed


def checked_pose(pose: Any, centre: Array, kind: str, name: str = "init") -> Linear:
    """Return a matrix or transform as a "rigid", "similarity" or any other `kind` of `Linear`.

    Rounding in a rotation is taken out about the source's `centre`, which so lands where it was told to.
    """
    if isinstance(pose, Transform) and not isinstance(pose, Linear):
        raise InputError(f"{name} must be a matrix or a linear transform, not a warp")
    matrix, size = as_array(getattr(pose, "matrix", pose), name), len(centre) + 1
    if matrix.shape != (size, size):
        raise InputError(
            f"{name} must be a {size} × {size} matrix for {size - 1}-D points, not {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} must be finite")
    if not np.allclose(matrix[-1], np.eye(size)[-1]):
        raise InputError(f"the last row of {name} must be 0 … 0 1; is the matrix transposed?")
    linear: Array = matrix[:-1, :-1]
    left, scales, right = np.linalg.svd(linear)
    if scales[-1] <= 1e-12 * scales[0]:
        raise InputError(f"{name} is singular")
    if kind in ("rigid", "similarity"):
        scale = 1.0 if kind == "rigid" else scales.mean()
        error = abs(scales / scale - 1).max()
        if error > _ROUNDED:
            raise InputError(f"{name} is not a {kind} transform: it scales its axes by {scales.round(4)}")
        linear = linear if error < 1e-14 else scale * left @ right
    return Linear.from_parts(linear, matrix[:-1, -1] + (matrix[:-1, :-1] - linear) @ centre)
