"""Triangle meshes: points on the surface, and distances to it."""

from collections.abc import Callable

import numpy as np

from ..cloud import Array
from ..errors import InputError

# The plastic number: its powers step through the unit square without gaps or clumps (Roberts' R2 sequence).
_PLASTIC = 1.324717957244746
_QUERIES = 50_000  # points a call, so that progress shows and Ctrl-C is heard
_ON_EDGE = 1e-7  # a barycentric weight below this is rounding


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


def signed_distance(
    queries: Array, points: Array, faces: Array, progress: Callable[[float], None] = lambda fraction: None
) -> Array:
    """Return the distance of each finite (N, 3) query from the triangles, negative behind them.

    The front of a triangle is where its corners run anticlockwise: the outside of a closed mesh.
    """
    import igl

    faces, _ = _sound_faces(points, faces)
    # Weld equal corners, as STL lists each one anew: the sign at an edge depends on the faces that share it.
    used, faces = np.unique(faces, return_inverse=True)
    origin = points[used].mean(axis=0)
    vertices, welded = np.unique(points[used] - origin + 0.0, axis=0, return_inverse=True)
    faces = welded.ravel()[faces].reshape(-1, 3).astype(np.int64)
    unit = np.abs(vertices).max()
    vertices /= unit
    normals = _pseudonormals(vertices, faces)
    tree = igl.AABB()
    tree.init(vertices, faces)
    distances = np.empty(len(queries))
    for start in range(0, len(queries), _QUERIES):
        part = (queries[start : start + _QUERIES] - origin) / unit
        squared, nearest, feet = tree.squared_distance(vertices, faces, part)
        outward = normals[nearest, _feature(feet, vertices[faces[nearest]])]
        behind = np.einsum("ij,ij->i", part - feet, outward) < 0
        distances[start : start + _QUERIES] = np.sqrt(squared) * np.where(behind, -unit, unit)
        progress((start + len(part)) / len(queries))
    return distances


def _pseudonormals(vertices: Array, faces: Array) -> Array:
    """Return (F, 7, 3): for each face, the normals of its corners, of the edges opposite them, and its own.

    A point is outside if it lies in front of the nearest such feature (Bærentzen and Aanæs, 2005).
    """
    corners = vertices[faces]
    ahead, back = np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners
    own = np.cross(ahead[:, 0], back[:, 0])
    areas = np.linalg.norm(own, axis=1, keepdims=True)
    own /= np.maximum(areas, np.finfo(float).tiny)
    angles = np.arctan2(areas, np.einsum("fci,fci->fc", ahead, back))
    ends = np.roll(faces, 1, axis=1), np.roll(faces, -1, axis=1)
    edges = np.unique(np.minimum(*ends) * len(vertices) + np.maximum(*ends), return_inverse=True)[1]

    def summed(groups: Array, weights: Array) -> Array:
        totals = [np.bincount(groups.ravel(), (weights * axis[:, None]).ravel()) for axis in own.T]
        return np.column_stack(totals)[groups.reshape(-1, 3)]

    return np.concatenate([summed(faces, angles), summed(edges, np.ones_like(angles)), own[:, None]], axis=1)


def _feature(feet: Array, corners: Array) -> Array:
    """Return where each foot lies on its triangle, as an index into `_pseudonormals`."""
    spokes = corners - feet[:, None]
    weights = np.linalg.norm(np.cross(np.roll(spokes, 1, axis=1), np.roll(spokes, -1, axis=1)), axis=2)
    zeros = (weights <= _ON_EDGE * weights.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.select([zeros == 0, zeros == 1], [6, 3 + weights.argmin(axis=1)], weights.argmax(axis=1))


def _sound_faces(points: Array, faces: Array) -> tuple[Array, Array]:
    """Return the faces that have a finite, positive area, and twice that area."""
    faces = np.asarray(faces)
    space = points if points.shape[1] == 3 else np.pad(points, ((0, 0), (0, 1)))
    a, b, c = (space[corner] for corner in faces.T)
    with np.errstate(all="ignore"):
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    sound = np.isfinite(areas) & (areas > 0)
    if not sound.any():
        raise InputError("the mesh has no triangle with an area")
    return faces[sound], areas[sound]
