"""Move the nodes of a surface as rigidly as possible (Sorkine and Alexa 2007)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..cloud import Array
from ..geometry.surface_graph import SurfaceGraph
from ..kernels.fitting import nearest_rotations


class Posture(NamedTuple):
    """Where each of N nodes is (N, 3), and the rotation (N, 3, 3) of the surface round it."""

    points: Array
    rotations: Array

    def turned(self, vectors: Array) -> Array:
        return np.einsum("nij,nj->ni", self.rotations, vectors)


class AsRigidAsPossible:
    """The energy Σ w_ij |y_i - y_j - R_i (x_i - x_j)|² over each node's two rings.

    The rest shape x is `scale` times the nodes. The weights make it the mean squared strain.
    """

    def __init__(self, graph: SurfaceGraph, scale: float) -> None:
        self.graph, self.scale, self.shares = graph, scale, graph.shares
        first, second = graph.two_ring.nonzero()
        self._rest, count = scale * (graph.points[first] - graph.points[second]), len(graph)
        squares = np.einsum("ij,ij->i", self._rest, self._rest)
        weights = 1 / (squares + 0.3 * squares.mean())
        weights *= (self.shares / np.bincount(first, weights * squares))[first]
        edges, ones = np.arange(len(first)), np.ones(len(first))
        self._ends, self._weights = (first, second), weights
        differences = sparse.csr_array((np.r_[ones, -ones], (np.r_[edges, edges], np.r_[first, second])))
        self._laplacian = (differences.T @ (differences * weights[:, None])).tocsc()
        rows = (3 * first[:, None] + np.arange(3)).ravel()
        spokes = sparse.csr_array(((self._rest * weights[:, None]).ravel(), (rows, edges.repeat(3))))
        self._covariances = (spokes @ differences).tocsr()  # (3 N, N): times y, each node's Σ w x yᵀ
        self._forces = self._covariances.T.tocsr()
        assert self._covariances.shape == (3 * count, count)

    def posture(self, points: Array) -> Posture:
        """Return the nodes at these points, with the rotations that strain them least."""
        rotations = (self._covariances @ points).reshape(-1, 3, 3).transpose(0, 2, 1).copy()
        nearest_rotations(rotations)
        return Posture(points, rotations)

    def fit(self, posture: Posture, goals: Array, weights: Array, tolerance: float, steps: int) -> Posture:
        """Pull the nodes to their goals. At a weight of 1, a residual of `tolerance` costs a strain of 1."""
        pulls = (weights + 1e-6) * self.shares / tolerance**2
        options = {"SymmetricMode": True}
        solve = splu(
            (self._laplacian + sparse.diags_array(pulls)).tocsc(), "MMD_AT_PLUS_A", 0, options=options
        ).solve
        for _ in range(steps):
            forces = self._forces @ posture.rotations.transpose(0, 2, 1).reshape(-1, 3)
            posture = self.posture(solve(forces + pulls[:, None] * goals))
        return posture

    def strains(self, posture: Posture) -> Array:
        """Return (N,) the root mean square strain round each node."""
        first, second = self._ends
        wanted = np.einsum("nij,nj->ni", posture.rotations[first], self._rest)
        squares = ((posture.points[first] - posture.points[second] - wanted) ** 2).sum(axis=1)
        return np.sqrt(np.bincount(first, self._weights * squares) / self.shares)
