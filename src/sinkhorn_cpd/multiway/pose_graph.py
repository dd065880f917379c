"""The pose graph: one pose for each scan, fitted to the links between them.

Everything here is 3-D, in working frames where a scan is centred and of about unit radius. A pose takes a
scan's frame to the common one. A small motion is (tx, ty, tz, rx, ry, rz) about a stated point.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from ..cloud import Array

_STEPS = 30
_SETTLED = 1e-8
_OUTLYING = 9.0  # a link whose squared error is this many times the median's counts half


class Edges(NamedTuple):
    """L measured motions.

    Attributes:
        source, target: (L,) the scans' numbers.
        matrix: (L, 4, 4) from the source's frame to the target's.
        pivot: (L, 3) in the target's frame.
        covariance: (L, 6, 6) of the small motion after `matrix`, about the pivot, in the target's axes.
        weight: (L,) how strongly the verdict speaks for each link.
        firm: (L,) whether a link may join two groups; the others only refine a group.
    """

    source: Array
    target: Array
    matrix: Array
    pivot: Array
    covariance: Array
    weight: Array
    firm: Array

    def only(self, rows: Array) -> "Edges":
        return Edges(*(column[rows] for column in self))

    def adjacency(self, count: int) -> sparse.csr_array:
        """Return (N, N) with 1 for each link."""
        return sparse.csr_array((np.ones(len(self.source)), (self.source, self.target)), shape=(count, count))


def inverted(poses: Array) -> Array:
    """Invert rigid matrices (..., 4, 4)."""
    back = np.zeros_like(poses)
    back[..., :3, :3] = poses[..., :3, :3].swapaxes(-1, -2)
    back[..., :3, 3] = -np.einsum("...ij,...j->...i", back[..., :3, :3], poses[..., :3, 3])
    back[..., 3, 3] = 1
    return back


def placed(poses: Array, points: Array) -> Array:
    """Move each point (L, 3) by its own matrix (L, 4, 4)."""
    return np.einsum("lij,lj->li", poses[:, :3, :3], points) + poses[:, :3, 3]


def errors(edges: Edges, motions: Array) -> Array:
    """Return (L, 6): the small motion about each link's pivot that turns its matrix into its `motions`."""
    gaps = motions @ inverted(edges.matrix)
    rotations = Rotation.from_matrix(gaps[:, :3, :3]).as_rotvec()
    return np.hstack([placed(gaps, edges.pivot) - edges.pivot, rotations])


def residuals(edges: Edges, poses: Array) -> Array:
    """Return (L, 6): by how much the poses miss each link."""
    return errors(edges, inverted(poses[edges.target]) @ poses[edges.source])


def adjoints(axes: Array, arms: Array) -> Array:
    """Return (L, 6, 6), which restate a small motion about a point `arms` away, along the `axes` columns."""
    carry = np.zeros((len(axes), 6, 6))
    carry[:, :3, :3] = carry[:, 3:, 3:] = axes.swapaxes(1, 2)
    carry[:, :3, 3:] = np.cross(arms[:, None, :], axes.swapaxes(1, 2))
    return carry


def squares(gaps: Array, covariance: Array) -> Array:
    """Return the squared Mahalanobis length of each row."""
    return np.einsum("li,li->l", gaps, np.linalg.solve(covariance, gaps[:, :, None])[:, :, 0])


def optimise(edges: Edges, poses: Array, held: Array) -> Array:
    """Return the poses (N, 4, 4) that fit the links best, by reweighted Gauss-Newton from `poses`.

    The scans `held` (N,) stay; every other one must be linked to one of them.
    """
    poses, free = poses.copy(), np.flatnonzero(~held)
    if not len(free):
        return poses
    whiten = np.linalg.inv(np.linalg.cholesky(edges.covariance))
    count = len(whiten)
    ends = np.column_stack([edges.source, edges.target]).ravel()
    columns = (6 * free[:, None] + np.arange(6)).ravel()
    looped = count > 2 * len(free)  # with fewer links, most are met exactly and their median says nothing
    trust = np.ones(count)
    for step in range(_STEPS):
        gaps = np.einsum("lij,lj->li", whiten, residuals(edges, poses))
        if looped and step > 1:
            lengths = np.einsum("li,li->l", gaps, gaps)
            trust = 1 / np.sqrt(1 + lengths / (_OUTLYING * max(np.median(lengths), 6.0)))
        axes, pivots = poses[edges.target, :3, :3], placed(poses[edges.target], edges.pivot)
        blocks = [
            sign * trust[:, None, None] * whiten @ adjoints(axes, pivots - poses[scans, :3, 3])
            for sign, scans in ((1, edges.source), (-1, edges.target))
        ]
        layout = np.stack(blocks, axis=1).reshape(-1, 6, 6), ends, 2 * np.arange(count + 1)
        jacobian = sparse.bsr_array(layout, shape=(6 * count, 6 * len(poses))).tocsc()[:, columns]
        normal = splu((jacobian.T @ jacobian).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
        motions = normal.solve(-jacobian.T @ (trust[:, None] * gaps).ravel()).reshape(-1, 6)
        poses[free, :3, :3] = Rotation.from_rotvec(motions[:, 3:]).as_matrix() @ poses[free, :3, :3]
        poses[free, :3, 3] += motions[:, :3]
        if abs(motions).max() < _SETTLED and step > 1:
            break
    return poses
