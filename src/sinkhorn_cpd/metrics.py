"""How far a transform is from the truth, and one cloud from another."""

from typing import Any

import numpy as np

from .cloud import Array, as_array
from .errors import InputError
from .inputs import as_cloud
from .transforms import Linear

_ROUNDED = 0.05  # how unequal the stretches of a rotation typed with few digits may be


def rotation_error(estimate: Any, truth: Any) -> float:
    """Return the geodesic angle in degrees between two homogeneous matrices, transforms or results.

    Either may be a rotation matrix alone. Two 3 × 3 matrices whose last rows are 0 0 1 give the same angle
    read either way. Each is first projected onto a rotation, which takes out scale and rounding.
    """
    matrices = [_square(pose) for pose in (estimate, truth)]
    bare = [len(m) for m in matrices if len(m) == 2 or not np.allclose(m[-1], np.eye(len(m))[-1])]
    size = min(bare) if bare else max(map(len, matrices)) - 1
    if any(len(matrix) - size not in (0, 1) for matrix in matrices):
        raise InputError(f"the dimensions differ: the shapes are {matrices[0].shape} and {matrices[1].shape}")
    for matrix in matrices:
        stretches = np.linalg.svd(matrix, compute_uv=False)
        if len(matrix) in bare and (len(matrix) > size or np.ptp(stretches) > _ROUNDED * stretches[0]):
            raise InputError(
                "a transform must be a rotation, or a homogeneous matrix whose last row is 0 … 0 1"
            )
    a, b = (np.matmul(*np.linalg.svd(matrix[:size, :size])[::2]) for matrix in matrices)
    # The eigenvalues of a rotation are exp(±i angle), and unlike the trace they resolve small angles.
    return float(np.degrees(np.linalg.norm(np.angle(np.linalg.eigvals(a @ b.T))) / np.sqrt(2)))


def translation_error(estimate: Any, truth: Any, at: Any = None) -> float:
    """Return the distance between where two transforms put the point `at`, by default the origin."""
    a, b = _linear(estimate), _linear(truth)
    point = np.zeros(a.dimension) if at is None else at
    return float(np.linalg.norm(a(point) - b(point)))


def rmse(points: Any, estimate: Any, truth: Any) -> float:
    """Return the root mean square distance between the points under the estimated and the true transform."""
    points = _finite(points)
    a, b = (getattr(pose, "transform", pose) for pose in (estimate, truth))
    gaps = (a if callable(a) else _linear(a))(points) - (b if callable(b) else _linear(b))(points)
    return float(np.sqrt(np.mean(np.sum(gaps**2, axis=1))))


def chamfer_distance(a: Any, b: Any) -> float:
    """Return the mean distance from `a` to its nearest points of `b`, plus the same from `b` to `a`."""
    from scipy.spatial import KDTree

    a, b = _finite(a), _finite(b)
    if a.shape[1] != b.shape[1]:
        raise InputError(f"the dimensions differ: {a.shape[1]}-D and {b.shape[1]}-D")
    return float(KDTree(b).query(a)[0].mean() + KDTree(a).query(b)[0].mean())


def _square(pose: Any) -> Array:
    matrix = as_array(getattr(pose, "matrix", pose), "a transform")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        raise InputError(f"a transform must be a square homogeneous matrix, not of shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError("a transform must be finite")
    return matrix


def _linear(pose: Any) -> Linear:
    matrix = _square(pose)
    if len(matrix) < 3 or not np.allclose(matrix[-1], np.eye(len(matrix))[-1]):
        raise InputError("a transform must be a homogeneous matrix, whose last row is 0 … 0 1")
    return Linear(matrix)


def _finite(points: Any) -> Array:
    array = as_cloud(points, "points").valid_points()
    if array.ndim != 2 or not (finite := np.isfinite(array).all(axis=1)).any():
        raise InputError(
            f"points must have the shape (points, dimensions) and a finite row, not {array.shape}"
        )
    return array[finite]
