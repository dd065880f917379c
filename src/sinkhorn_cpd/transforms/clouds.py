"""Move a whole cloud: the points go where the transform takes them, and the normals turn."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..cloud import Array, Cloud
from ..io.attributes import is_normal_array, normal_names
from .splats import are_splats, moved_splats

_WAVE_DIRECTION = ["x_t", "y_t", "z_t"]  # of LAS points with waveforms


class Map(Protocol):
    """What moving a cloud needs of a transform."""

    @property
    def dimension(self) -> int: ...
    def __call__(self, points: Any) -> Any: ...
    def jacobian(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class _Upright:
    """A plan's transform in space."""

    plan: Map
    dimension = 3

    def __call__(self, points: Array) -> Array:
        return np.column_stack([self.plan(points[:, :2]), points[:, 2]])

    def jacobian(self, points: Array) -> Array:
        flat = _derivative(points[:, :2], self.plan)
        return np.pad(flat, [(0, 0)] * (flat.ndim - 2) + [(0, 1)] * 2) + np.diag([0.0, 0, 1])


def move(cloud: Cloud, transform: Map) -> Cloud:
    """Return the cloud in the transform's target frame, with everything else that it holds."""
    dimension = transform.dimension
    if dimension == 2 and cloud.points.shape[1:] == (3,):  # a plan's transform leaves heights alone
        return move(cloud, _Upright(transform))
    with np.errstate(invalid="ignore"):
        points = transform(cloud.points)
    attributes, metadata = dict(cloud.attributes), dict(cloud.metadata)
    numeric = [name for name, values in attributes.items() if np.asarray(values).dtype.kind in "iuf"]
    for names in normal_names([name for name in numeric if np.ndim(attributes[name]) == 1], dimension):
        turned = _turn(np.column_stack([attributes[name] for name in names]), cloud.points, transform)
        attributes |= dict(zip(names, turned.T, strict=True))
    for name in numeric:
        if is_normal_array(name, attributes[name], dimension):
            attributes[name] = _turn(np.asarray(attributes[name]), cloud.points, transform)
    if "las" in metadata and set(_WAVE_DIRECTION) <= attributes.keys():
        rays = np.column_stack([attributes[name] for name in _WAVE_DIRECTION])
        turned = (_derivative(cloud.points, transform) @ rays[..., None])[..., 0].astype(rays.dtype)
        attributes |= dict(zip(_WAVE_DIRECTION, turned.T, strict=True))
    if are_splats(attributes) and len(cloud) and dimension == 3:
        attributes |= moved_splats(attributes, _derivative(cloud.points, transform))
    if "normals" in metadata and dimension == 3:
        rows, normals = metadata["normals"]
        metadata["normals"] = rows, _turn(normals, cloud.points.take(rows, axis=0, mode="clip"), transform)
    faces = cloud.faces
    if faces is not None and len(faces) and _mirrors(cloud.points, transform):
        faces = np.asarray(faces)[:, ::-1].copy()  # or the mesh would be inside out
    return Cloud(points, attributes, faces, metadata)


def _mirrors(points: Array, transform: Map) -> bool:
    with np.errstate(all="ignore"):
        signs = np.linalg.det(np.nan_to_num(_derivative(points[:: len(points) // 100 + 1], transform))) < 0
    return transform.dimension == 3 and bool(np.mean(signs) > 0.5)


def _derivative(points: Array, transform: Map) -> Array:
    """Return the Jacobian: one (D, D) matrix, or one for each point."""
    return (
        transform.linear
        if hasattr(transform, "matrix") and hasattr(transform, "linear")
        else transform.jacobian(points)
    )


def _turn(normals: Array, points: Array, transform: Map) -> Array:
    """Keep normals square to their surface, and as long as they were."""
    with np.errstate(all="ignore"):
        derivative = np.nan_to_num(_derivative(points, transform))
        if derivative.ndim == 2:
            turned = normals @ np.linalg.pinv(derivative)
        else:
            turned = (normals[:, None] @ np.linalg.pinv(derivative))[:, 0]
        before, after = (np.sqrt(np.einsum("ij,ij->i", v, v, dtype=np.float64)) for v in (normals, turned))
        turned *= np.divide(before, after, out=np.ones_like(after), where=after > 0)[:, None]
    return turned.astype(normals.dtype if normals.dtype.kind == "f" else np.float64, copy=False)
