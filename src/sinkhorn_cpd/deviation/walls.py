"""Signed distances to the side of a mesh's wall that was scanned.

A dent deeper than half the wall's thickness is nearer to the far side. It shows as a line across the scan
along which the nearest triangle changes to one that faces the other way, in the middle of the wall. Of the
two regions that meet there, the one reached first from the scan's best-fitting face has the right side.
"""

from collections.abc import Callable

import numpy as np

from ..cloud import Array
from ..kernels.bvh import spatial_order
from ..kernels.distances import ShapeTree
from .neighbourhoods import components, graph, neighbours, principal_axes

_NEIGHBOURS = 11
_MIDDLE = 3.0  # a point is in the middle half of a wall if the far side is within this many depths
_ALIKE = 0.8  # the cosine between the normals of one smooth face; its negative, of opposite sides
_STEEPEST = 0.75  # change of deviation over distance, along one layer of a scan; across two layers it is 1
_TWO_SIDED = (
    0.25  # a region with this share of its rival's points on the surface was scanned in its own right
)
_FLAT = 0.05  # least over greatest variance of a piece of surface; in a volume one place in 50 is as flat
_SCALES = 12, 48, 192  # points in such a piece: a dense, noisy scan is flat only at the largest
_PROBES = 200
_PART = 1 << 20  # points measured at once, so that progress shows and Ctrl-C is heard


class Walls:
    """The (F, 3, 3) triangles of a mesh, ready for measuring. `normals` are in the order of `tree.shapes`."""

    def __init__(self, triangles: Array) -> None:
        self.tree = ShapeTree(triangles)
        a, b, c = self.tree.shapes.transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        self.normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def measure(
        self, points: Array, progress: Callable[[float], None] = lambda _: None
    ) -> tuple[Array, Array]:
        """Return the triangle that each finite (N, 3) point belongs to, and its signed distance from it."""
        rows, found, middle = np.empty(len(points), np.int64), np.empty(len(points)), []
        for start in range(0, len(points), _PART):
            part = start + spatial_order(points[start : start + _PART])
            rows[part], found[part] = self.tree.nearest(queries := points.take(part, axis=0))
            middle.append(part[self._in_mid_wall(queries, rows[part], found[part])])
            progress(min((start + _PART) / len(points), 1))
        crossing = np.concatenate(middle)
        if len(crossing) and self._scan_crosses(points, rows, crossing):
            # Repeats, such as the corners of loose triangles, would be each other's only neighbours.
            _, first, back = np.unique(
                points.copy().view("V24").ravel(), return_index=True, return_inverse=True
            )
            crossed = self._crossed(points[first], rows[first], found[first], np.isin(first, crossing))
            turned = np.flatnonzero(crossed[back])
            other, beyond = self.tree.nearest(points[turned], facing=self._away(rows[turned]))
            rows[turned[other >= 0]], found[turned[other >= 0]] = other[other >= 0], beyond[other >= 0]
        return rows, found

    def _away(self, rows: Array) -> Array:
        """Return the `facing` that admits the triangles opposite to these, to within 60°."""
        return np.hstack([self.normals[rows], np.broadcast_to((-2.0, -0.5), (len(rows), 2))])

    def _in_mid_wall(self, points: Array, rows: Array, found: Array) -> Array:
        inside = np.flatnonzero(found < 0)
        middle, octaves = np.zeros(len(points), bool), np.frexp(found[inside])[1]
        # Points of like depth share a reach, which ends most searches at once.
        octaves = octaves.clip(int(np.median(octaves)) if len(inside) else 0)
        for octave in np.unique(octaves):
            some = inside[octaves == octave]
            far = self.tree.nearest(points[some], _MIDDLE * 2.0**octave, self._away(rows[some]))[1]
            middle[some] = (far < 0) & (far > _MIDDLE * found[some])
        return middle

    def _cosines(self, rows: Array, near: Array) -> Array:
        normals = self.normals[rows]
        return np.column_stack([np.einsum("ij,ij->i", normals, normals[column]) for column in near.T])

    def _scan_crosses(self, points: Array, rows: Array, crossing: Array) -> bool:
        """Whether sides change among the `crossing` rows, and on a surface: a volume has no sides."""
        places, first = np.unique(points[crossing], axis=0, return_index=True)
        opposed = self._cosines(rows[crossing[first]], neighbours(places, _NEIGHBOURS)[1]) < -_ALIKE
        if not len(places := places[opposed.any(axis=1)]):
            return False
        around = points[neighbours(points, _SCALES[-1], places[:: len(places) // _PROBES + 1])[1]]
        variances = np.array([principal_axes(around[:, :count])[0] for count in _SCALES])
        return bool((variances[..., 0] < _FLAT * variances[..., 2]).any(axis=0).mean() > 0.5)

    def _crossed(self, points: Array, rows: Array, found: Array, middle: Array) -> Array:
        """Return whether each point has passed the middle of the wall whose other side it belongs to."""
        gaps, near = neighbours(points, _NEIGHBOURS)
        cosines = self._cosines(rows, near)
        alike = cosines > _ALIKE
        region = components(near, alike & (abs(found[near] - found[:, None]) <= _STEEPEST * gaps))
        here, slot = np.nonzero((cosines < -_ALIKE) & middle[near] & middle[:, None])
        if not len(here):
            return np.zeros(len(points), bool)
        sizes = np.bincount(region)
        fitting = np.bincount(region, abs(found) < np.median(abs(found[here])) / 2)
        arrival = np.full(len(sizes), np.inf)
        np.minimum.at(arrival, region, _steps(near, fitting[region]))
        order = np.lexsort((-sizes, -fitting, arrival))
        borders = np.sort(np.argsort(order)[np.column_stack([region[here], region[near[here, slot]]])])
        decided: dict[int, bool] = {}
        for early, late in order[np.unique(borders, axis=0)].tolist():
            scanned = fitting[late] > max(sizes[late] / 2, _TWO_SIDED * fitting[early])
            turned = decided.setdefault(early, False)
            decided.setdefault(late, not turned and not scanned)
        crossed = np.isin(region, [number for number, turned in decided.items() if turned])
        # Noise and steep slopes leave single points out of their region.
        lone = sizes[region] < _NEIGHBOURS
        return crossed | (lone & (2 * (crossed[near] & alike).sum(axis=1) >= alike.sum(axis=1)))


def _steps(near: Array, merit: Array) -> Array:
    """Count the links to each point from the points of highest `merit` in its connected piece of the scan."""
    from scipy.sparse.csgraph import dijkstra

    every = np.ones(near.shape, bool)
    piece = components(near, every)
    best = np.zeros(piece.max() + 1)
    np.maximum.at(best, piece, merit)
    starts = np.flatnonzero(merit == best[piece])
    return dijkstra(graph(near, every), directed=False, indices=starts, unweighted=True, min_only=True)
