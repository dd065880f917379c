"""A surface as a graph whose edges run along it, so that parts which nearly touch stay far apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from ..cloud import Array
from .pyramid import Pyramid
from .scan import Scan

_POINTS = 6000  # a larger cloud counts by this many cells
_FEWEST_VERTICES = 1500  # a coarser mesh counts by its samples
_NEIGHBOURS = 8
_FACING = -0.3  # the cosine below which the normals at an edge's ends belong to two sheets
_SWEEPS = 30  # in which the normals' signs spread


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """A connected graph on a 3-D surface.

    Attributes:
        points, normals: (N, 3). The normals point to the side toward which the surface mostly bulges.
        areas: (N,) the area that each node stands for.
        links: (N, N) symmetric, and not 0 where there is an edge.
    """

    points: Array
    normals: Array
    areas: Array
    links: sparse.csr_array

    @classmethod
    def of(cls, scan: Scan) -> "SurfaceGraph":
        """Follow a mesh's edges, or else join near points."""
        if scan.triangles is not None and len(scan.triangles) > 2 * _FEWEST_VERTICES and scan.weights is None:
            return _of_triangles(scan.triangles)
        cloud = scan.pyramid
        return _of_points(
            cloud.cells(cloud.size_for(_POINTS)).points if len(cloud) > _POINTS else cloud.points
        )

    def __len__(self) -> int:
        return len(self.points)

    @property
    def size(self) -> float:
        """The root of the area, which a change of posture keeps."""
        return float(np.sqrt(self.areas.sum()))

    @cached_property
    def shares(self) -> Array:
        return self.areas / self.areas.sum()

    @property
    def openness(self) -> float:
        """The length of the mean normal, which is 0 for a closed surface."""
        return float(np.linalg.norm(self.shares @ self.normals))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def two_ring(self) -> sparse.csr_array:
        """The links, and those to the neighbours' neighbours."""
        first, second = (self.links @ self.links + self.links).nonzero()
        return _links(first, second, len(self))

    def lengths(self, links: sparse.csr_array) -> sparse.csr_array:
        first, second = np.array(links.nonzero(), np.int32)  # as older SciPy's searches need
        lengths = np.linalg.norm(self.points[first] - self.points[second], axis=1) + 1e-12
        return sparse.csr_array((lengths, (first, second)), shape=links.shape)

    def geodesics(self, rows: Array) -> Array:
        """Return (K, N) the distances along the surface from K nodes."""
        return dijkstra(self.lengths(self.two_ring), indices=rows)

    def coarsened(self, count: int) -> tuple["SurfaceGraph", Array, Array]:
        """Merge the nodes into about `count` patches. Return their graph and seeds, and each node's patch."""
        cloud = Pyramid(self.points)
        seeds = np.unique(self.tree.query(cloud.cells(cloud.size_for(count)).points)[1])
        nearest = dijkstra(self.lengths(self.links), indices=seeds, min_only=True, return_predecessors=True)[
            2
        ]
        patches = np.searchsorted(seeds, nearest)
        merge = sparse.csr_array((self.areas, (patches, np.arange(len(self)))))
        areas, (first, second) = merge.sum(axis=1), self.links.nonzero()
        links = _links(patches[first], patches[second], len(seeds))
        graph = SurfaceGraph(
            merge @ self.points / areas[:, None], merge @ self.normals / areas[:, None], areas, links
        )
        return graph, seeds, patches


def _of_triangles(triangles: Array) -> SurfaceGraph:
    corners = np.ascontiguousarray(triangles.reshape(-1, 3)) + 0.0
    _, first, rows = np.unique(corners.view("V24").ravel(), return_index=True, return_inverse=True)
    points, faces = corners[first], rows.reshape(-1, 3)
    vectors = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 6
    spread = sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)) // 3)))
    areas, links = (
        spread @ np.linalg.norm(vectors, axis=1),
        _links(rows, faces[:, [1, 2, 0]].ravel(), len(points)),
    )
    normals = spread @ vectors / areas[:, None]
    normals *= np.sign(areas @ _bulge(points, normals, links)) or 1
    return SurfaceGraph(points, normals, areas, _connected(points, links))


def _of_points(points: Array) -> SurfaceGraph:
    distances, near = KDTree(points).query(points, _NEIGHBOURS + 1)
    offsets = points[near] - points[near].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]
    links = _links(near[:, 0].repeat(_NEIGHBOURS), near[:, 1:].ravel(), len(points))
    first, second = links.nonzero()
    along = points[second] - points[first]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    rises = [np.einsum("ij,ij->i", normals[end], along) for end in (first, second)]
    # On a sphere, or on two sheets that face each other, each normal is the mirror image of the other.
    agreement = np.einsum("ij,ij->i", normals[first], normals[second]) - 2 * rises[0] * rises[1]
    votes = sparse.csr_array((agreement**3 / _NEIGHBOURS, (first, second)), shape=links.shape)
    signs = bulge = _bulge(points, normals, links)
    for _ in range(_SWEEPS):
        signs = np.tanh(2 * (votes @ signs) + bulge)
    signs = np.where(signs < 0, -1, 1)
    normals = normals * signs[:, None]
    gap = signs[first] * rises[0] - signs[second] * rises[1] > 0
    kept = ~(gap & (np.einsum("ij,ij->i", normals[first], normals[second]) < _FACING))
    links = _connected(points, _links(first[kept], second[kept], len(points)))
    return SurfaceGraph(points, normals, np.pi * distances[:, -1] ** 2 / (_NEIGHBOURS + 0.5), links)


def _bulge(points: Array, normals: Array, links: sparse.csr_array) -> Array:
    """Return from -1 to 1 how far smoothing moves each point against its normal."""
    smooth, degrees = points, np.maximum(links.sum(axis=1), 1)[:, None]
    for _ in range(_SWEEPS):
        smooth = links @ smooth / degrees
    heights = np.einsum("ij,ij->i", points - smooth, normals)
    return np.tanh(heights / (2 * np.median(abs(heights)) + 1e-12))


def _links(first: Array, second: Array, count: int) -> sparse.csr_array:
    first, second = first[first != second], second[first != second]
    ends = np.concatenate([first, second]), np.concatenate([second, first])
    links = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(count, count))
    links.data[:] = 1
    return links


def _connected(points: Array, links: sparse.csr_array) -> sparse.csr_array:
    """Join each loose piece to the largest where they are nearest."""
    count, pieces = connected_components(links, directed=False)
    if count == 1:
        return links
    inside = pieces == np.bincount(pieces).argmax()
    main, loose = np.flatnonzero(inside), np.flatnonzero(~inside)
    gaps, near = KDTree(points[main]).query(points[loose])
    order = np.argsort(gaps)
    chosen = order[np.unique(pieces[loose][order], return_index=True)[1]]
    return links + _links(loose[chosen], main[near[chosen]], len(points))
