"""Triangle meshes: points on the surface, and which side is outside."""

import numpy as np

from ..cloud import Array, checked_faces
from ..errors import InputError

# The plastic number: its powers step through the unit square without gaps or clumps (Roberts' R2 sequence).
_PLASTIC = 1.324717957244746
_SLIVER = 1e-13  # of the largest triangle's area: a smaller one's normal is only rounding
_CLOSED = 1e-6  # the area vectors of a closed mesh cancel, to this share of its area


def sample_surface(points: Array, faces: Array, count: int, seed: int = 0) -> Array:
    """Return (count, D) points spread evenly by area over the triangles `points[faces]`."""
    faces, areas = _sound_faces(points, faces)
    rng = np.random.default_rng(seed)
    # Equal steps along the summed area give each triangle its share to within one point.
    ends = np.cumsum(areas)
    steps = (np.arange(count) + rng.random()) * (ends[-1] / max(count, 1))
    chosen = faces[np.searchsorted(ends, steps).clip(max=len(faces) - 1)]
    square = (rng.random(2) + np.arange(count)[:, None] / [_PLASTIC, _PLASTIC**2]) % 1
    reach, side = np.sqrt(square[:, :1]), square[:, 1:]
    a, b, c = (points[corner] for corner in chosen.T)
    return a + reach * ((b - a) + side * (c - b))


def outward_triangles(points: Array, faces: Array) -> Array:
    """Return the (F, 3, 3) corners of the triangles with an area; a closed mesh gets its front outside."""
    faces, areas = _sound_faces(points, faces)
    corners = points.take(faces, axis=0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    closed = np.abs(np.einsum("ij->j", normals)).max() < _CLOSED * areas.sum()
    volume = np.einsum("ij,ij->", corners[:, 0] - corners[0, 0], normals)
    return corners[:, ::-1] if closed and volume < 0 else corners


def two_sided(corners: Array) -> bool:
    """Say whether triangles (F, 3, 3) face opposite ways, as a solid's do and a terrain's do not."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return bool(np.linalg.norm(normals.sum(axis=0)) < 0.5 * np.linalg.norm(normals, axis=1).sum())


def _sound_faces(points: Array, faces: Array) -> tuple[Array, Array]:
    """Return the faces that have a finite, positive area, and twice that area."""
    faces = checked_faces(faces, len(points))
    space = points if points.shape[1] == 3 else np.pad(points, ((0, 0), (0, 1)))
    a, b, c = (space[corner] for corner in faces.T)
    with np.errstate(all="ignore"):
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    sound = np.isfinite(areas)
    sound &= areas > _SLIVER * areas[sound].max(initial=0.0)
    if not sound.any():
        raise InputError("the mesh has no triangle with an area")
    return faces[sound], areas[sound]
