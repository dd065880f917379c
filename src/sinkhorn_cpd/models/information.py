"""A pose's covariance as the information matrix that other libraries' pose graphs take."""

import numpy as np

from ..cloud import Array
from ..errors import InputError
from .motion import recentred

_CONVENTIONS = "gtsam", "open3d"
_LOCKED = 1e-12  # of the largest variance of its kind: that of a motion which a lock holds


def information(matrix: Array, covariance: Array, pivot: Array, convention: str) -> Array:
    """Restate the covariance of the motions about `pivot` that follow a rigid `matrix`; see `Result`."""
    dimension, linear = len(pivot), matrix[:-1, :-1]
    if convention not in _CONVENTIONS:
        raise InputError(f"unknown convention {convention!r}: choose from {', '.join(_CONVENTIONS)}")
    if np.linalg.det(linear) < 0 or not np.allclose(linear @ linear.T, np.eye(dimension)):
        raise InputError("pose graphs hold rigid motions, and this result is scaled or mirrored")
    if convention == "open3d" and dimension != 3:
        raise InputError("Open3D's pose graphs are 3-D, and this result is 2-D")
    kinds = np.split(np.diag(covariance), [dimension])
    units = np.concatenate([np.full(len(kind), np.sqrt(kind.max()) or _LOCKED) for kind in kinds])
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    root = (axes / units[:, None] / np.sqrt(variances.clip(_LOCKED))).T
    if convention == "open3d":
        root = root @ recentred(len(root), np.zeros(dimension), pivot)
    else:
        turn = np.eye(len(root))
        turn[:dimension, :dimension] = linear
        if dimension == 3:
            turn[3:, 3:] = linear
        root = root @ recentred(len(root), matrix[:-1, -1], pivot) @ turn
    root = np.roll(root, 3, axis=1) if dimension == 3 else root
    return root.T @ root
