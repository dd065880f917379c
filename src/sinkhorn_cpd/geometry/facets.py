"""A mesh as a surface: exact, and with an outside."""

import math

import numpy as np

from ..cloud import Array
from ..kernels.bvh import pack, spatial_order
from ..kernels.distances import ShapeTree
from ..kernels.neighbours import nearest
from .scan import Scan
from .surface import Quadrics


class Facets:
    """The triangles of a scan, which answer as a `Surface` does. Rows are those of the scan's `points`."""

    def __init__(self, scan: Scan) -> None:
        assert scan.triangles is not None
        self.points, self._tree = scan.points, ShapeTree(scan.triangles)
        self._weighted = None if scan.weights is None else scan.pyramid.cells(0)
        corners = self._tree.shapes
        edges = corners[:, 1] - corners[:, 0]
        normals = np.cross(edges, corners[:, 2] - corners[:, 0])
        areas = np.linalg.norm(normals, axis=1)
        self._normals, self._edges = normals / areas[:, None], edges / np.linalg.norm(edges, axis=1)[:, None]
        self._levels = np.einsum("ij,ij->i", corners[:, 0], self._normals)
        self._spacing = math.sqrt(areas.sum() / 2 / scan.count)

    @classmethod
    def of(cls, scan: Scan) -> "Facets":
        if cls not in scan.pyramid.derived:
            scan.pyramid.derived[cls] = cls(scan)
        return scan.pyramid.derived[cls]

    def __len__(self) -> int:
        return len(self.points)

    def sample(self, count: int, among: Array | None = None) -> Array:
        """Return `count` rows, of all or `among` some, spread evenly by area and in spatial order."""
        rows = np.arange(len(self)) if among is None else among
        rows = rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(np.intp)]
        return rows[spatial_order(self.points[rows])]

    def at(self, rows: Array) -> Quadrics:
        return self.nearest(self.points[rows], np.inf)[0]

    def nearest(self, queries: Array, reach: float, facing: Array | None = None) -> tuple[Quadrics, Array]:
        """Return the plane of the triangle nearest to each (N, 3) query, and whether that is within `reach`.

        Its normal points outward, and its point is as far from the query as the triangle is. Only triangles
        count that face as `facing` (N, 5) says; see `ShapeTree.nearest`.
        """
        rows, distances = self._tree.nearest(queries, reach, facing)
        normals, found, zeros = self._normals.take(rows, axis=0), rows >= 0, np.zeros(len(rows))
        heights = np.einsum("ij,ij->i", queries, normals) - self._levels[rows]
        aside = np.sqrt(np.maximum(np.where(found, distances, 0.0) ** 2 - heights**2, 0.0))
        points = queries - heights[:, None] * normals + aside[:, None] * self._edges.take(rows, axis=0)
        weights = zeros + 1
        if self._weighted is not None:  # where the weight is 0, the scan has no points
            near = nearest(
                pack(queries - heights[:, None] * normals), self._weighted.tiles, 2 * self._spacing
            )[0]
            weights, found = self._weighted.weights[near], found & (near >= 0)
        return Quadrics(points, normals, zeros, zeros, zeros, zeros, zeros + self._spacing, weights), found
