"""Exact distances to the nearest point or triangle, in float64 and at any range."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..cloud import Array
from .bvh import spatial_order
from .jit import helper, kernel
from .pool import each, over_rows
from .simd import WIDTH, below, lane, larger, load, lowest_bit, splat

Vector = tuple[float, float, float]

_TIE = 1e-12  # distances that differ by this share of the mesh's reach are equal but for rounding
_SORTED = 1 << 20  # queries sorted at once, so that progress shows and Ctrl-C is heard
_FEW = 1 << 16  # triangles. More are small, so their boxes fit them well enough
_MARGIN = 2e-6  # of a length or a cosine: more than float32 rounds away
_WORK = 2000  # of one query, in the pool's unit


def distances(queries: Array, shapes: Array, progress: Callable[[float], None]) -> Array:
    """Return the distance of each (N, D) query from the nearest of the shapes. All must be finite.

    `shapes` is (M, 1, D) for points, or (M, 3, 3) for triangles with an area. Behind a triangle, where its
    corners run clockwise, the distance is negative.
    """
    parts = [queries[start : start + _SORTED] for start in range(0, len(queries), _SORTED)]
    jobs: list[Callable[[], Any]] = [lambda: ShapeTree(shapes), lambda: spatial_order(parts[0])]
    tree, first = each(lambda job: job(), jobs, _WORK * len(shapes))
    out = np.empty(len(queries))
    for index, part in enumerate(parts):
        order = spatial_order(part) if index else first
        out[index * _SORTED + order] = tree.nearest(part.take(order, axis=0))[1]
        progress((index + 1) / len(parts))
    return out


class ShapeTree:
    """Points or triangles, as `distances` takes them, under a tree of boxes, which reorders `shapes`."""

    def __init__(self, shapes: Array) -> None:
        centres = np.ascontiguousarray(shapes[:, 0] if shapes.shape[1] == 1 else shapes.sum(axis=1))
        self.shapes = shapes.take(spatial_order(centres), axis=0)
        self._tree = _box_tree(self.shapes)
        self._tie = _TIE * np.abs(shapes - shapes[0, 0]).max() if shapes.shape[1] == 3 else 0.0
        few = shapes.shape[1] == 3 and len(shapes) <= _FEW
        self._prisms = _prisms(self.shapes, self._tie / _TIE) if few else np.empty((0, 20, WIDTH), np.float32)

    def nearest(
        self, queries: Array, reach: float = np.inf, facing: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each query's nearest row of `shapes` and its distance: -1 and inf if none is within `reach`.

        Each row of `facing` (N, 5) is a unit vector, and the least and greatest cosine that it may have with
        the normal of a triangle that counts.
        Queries in spatial order are the quickest.
        """
        rows, out = np.empty(len(queries), np.int64), np.empty(len(queries))
        facing = np.empty((0, 5)) if facing is None else facing.reshape(len(queries), 5)
        arguments = (
            queries,
            facing,
            self.shapes,
            *self._tree,
            self._prisms,
            self._tie,
            float(reach),
            rows,
            out,
        )
        over_rows(_search, len(queries), _WORK * len(queries), *arguments)
        return rows, out


def _box_tree(shapes: Array) -> tuple[Array, Array]:
    """Return nodes of 16 boxes as (nodes, 2, D, 16) corners with the root last, and each one's first child.

    Children are numbered through the shapes and on through the nodes.
    """
    sizes = [len(shapes)]
    while len(sizes) == 1 or sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // WIDTH))
    starts = np.cumsum([0, *sizes])
    children = np.concatenate(
        [start + WIDTH * np.arange(size) for start, size in zip(starts, sizes[1:], strict=False)]
    )
    boxes = np.empty((len(children), 2, shapes.shape[2], WIDTH))
    _fill(shapes, children, np.repeat(starts[1:-1], sizes[1:]), boxes)
    return boxes, children


def _prisms(triangles: Array, size: float) -> Array:
    """Return (leaves, 20, 16): the planes of each triangle's front, back and edges.

    They are in units of `size`, about the first corner. Long triangles' boxes overlap, and these do not.
    """
    corners = (triangles - triangles[0, 0]) / size
    corners = np.pad(corners, ((0, -len(corners) % WIDTH), (0, 0), (0, 0)), "edge")
    edges = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(edges[:, :1], edges[:, 1:2])
    outward = np.concatenate([normals, -normals, np.cross(edges, normals)], axis=1)
    outward /= np.maximum(np.linalg.norm(outward, axis=2, keepdims=True), 1e-300)
    levels = (outward @ corners.transpose(0, 2, 1)).max(axis=2) + _MARGIN
    planes = np.dstack([outward, levels]).reshape(-1, WIDTH, 20)
    return np.ascontiguousarray(planes.transpose(0, 2, 1), np.float32)


@kernel
def _fill(shapes: Array, children: Array, ends: Array, boxes: Array) -> None:
    for node in range(len(boxes)):
        for j in range(WIDTH):
            child = children[node] + j
            for k in range(shapes.shape[2]):
                low, high = np.inf, -np.inf
                if child < ends[node] == len(shapes):
                    for corner in range(shapes.shape[1]):
                        low, high = min(low, shapes[child, corner, k]), max(high, shapes[child, corner, k])
                elif child < ends[node]:
                    under = child - len(shapes)
                    for i in range(WIDTH):
                        low, high = min(low, boxes[under, 0, k, i]), max(high, boxes[under, 1, k, i])
                boxes[node, 0, k, j], boxes[node, 1, k, j] = low, high


@kernel
def _search(
    start: int,
    stop: int,
    queries: Array,
    facing: Array,
    shapes: Array,
    boxes: Array,
    children: Array,
    prisms: Array,
    tie: float,
    reach: float,
    rows: Array,
    out: Array,
) -> None:
    """Go depth first, nearest box first, and pass over boxes farther than the best so far."""
    stack, bounds, gaps = np.empty(WIDTH * WIDTH, np.int64), np.empty(WIDTH * WIDTH), np.empty(WIDTH)
    hint, size = 0, tie / _TIE
    for row in range(start, stop):
        best, limit, side, rows[row] = reach, reach * reach, 0.0, -1
        if (
            shapes.shape[1] == 3
        ):  # the last query's triangle bounds the search, loosely enough to decide nothing
            limit = min(
                limit,
                (1.001 * _to_triangle(queries, facing, row, shapes, hint, reach)[0] + 2 * tie) ** 2 + 1e-300,
            )
            best = math.sqrt(limit)
        x = y = z = np.inf
        if len(prisms):
            x, y = (queries[row, 0] - shapes[0, 0, 0]) / size, (queries[row, 1] - shapes[0, 0, 1]) / size
            z = (queries[row, 2] - shapes[0, 0, 2]) / size
        leaves = len(prisms) if abs(x) + abs(y) + abs(z) < 4 else 0  # further off, the margin would not do
        stack[0], bounds[0], depth = len(shapes) + len(boxes) - 1, 0.0, 1
        while depth:
            depth -= 1
            item = stack[depth]
            if bounds[depth] >= limit:
                continue
            if item < len(shapes):
                # The side is that of the angle-weighted normal of all triangles that share the nearest point
                # (Bærentzen and Aanæs, 2005). Finding them as ties needs no adjacency, which STL lacks.
                distance, vote = _to_triangle(queries, facing, row, shapes, item, best + 2 * tie)
                slack = tie + _TIE * distance
                if distance < min(best + slack, np.inf):
                    side = vote if distance < best - slack else side + vote
                    if distance < best or (distance == best and item < rows[row]):
                        rows[row], best = item, distance
                    limit = (best + slack) * (best + slack)
                continue
            node, nearest = item - len(shapes), depth
            if node < leaves:
                squares = _to_prisms(prisms, node, x, y, z)
                bits = below(squares, limit / (size * size) + _MARGIN**2)
                if len(facing):
                    way = _along(prisms, node, 0, facing[row, 0], facing[row, 1], facing[row, 2])
                    bits &= below(facing[row, 3] - _MARGIN, way) & below(way, facing[row, 4] + _MARGIN)
                bits &= (1 << min(len(shapes) - children[node], WIDTH)) - 1
                while bits:
                    j = lowest_bit(bits)
                    stack[depth], bounds[depth] = children[node] + j, lane(squares, j) * size * size
                    nearest = depth if bounds[depth] < bounds[nearest] else nearest
                    bits, depth = bits & (bits - 1), depth + 1
                if nearest < depth:
                    stack[nearest], stack[depth - 1] = stack[depth - 1], stack[nearest]
                    bounds[nearest], bounds[depth - 1] = bounds[depth - 1], bounds[nearest]
                continue
            for j in range(WIDTH):
                gaps[j] = 0.0
            for k in range(queries.shape[1]):
                value = queries[row, k]
                for j in range(WIDTH):
                    gap = max(max(boxes[node, 0, k, j] - value, value - boxes[node, 1, k, j]), 0.0)
                    gaps[j] += gap * gap
            least = limit
            for j in range(WIDTH):
                least = min(least, gaps[j])
            if shapes.shape[1] == 1 and children[node] < len(shapes):  # the box of a point is the point
                for j in range(WIDTH):
                    if gaps[j] == least < limit:
                        limit, best, rows[row] = least, math.sqrt(least), children[node] + j
            elif least < limit:
                for j in range(WIDTH):
                    stack[depth], bounds[depth] = children[node] + j, gaps[j]
                    nearest = depth if gaps[j] == least else nearest
                    depth += gaps[j] < limit
                stack[nearest], stack[depth - 1] = stack[depth - 1], stack[nearest]
                bounds[nearest], bounds[depth - 1] = bounds[depth - 1], bounds[nearest]
        hint = max(rows[row], 0)
        out[row] = np.inf if rows[row] < 0 else -best if side < 0 else best


@helper
def _to_prisms(prisms: Array, leaf: int, x: float, y: float, z: float) -> Any:
    """Return in each lane at most the squared distance from a leaf's triangle."""
    height = aside = splat(0.0)
    for k in range(0, 20, 4):
        gap = _along(prisms, leaf, k, x, y, z) - load(prisms, leaf, k + 3)
        height, aside = (larger(height, gap), aside) if k < 8 else (height, larger(aside, gap))
    return (height * height + aside * aside) * (1 - _MARGIN)


@helper
def _along(prisms: Array, leaf: int, k: int, x: float, y: float, z: float) -> Any:
    return load(prisms, leaf, k) * x + load(prisms, leaf, k + 1) * y + load(prisms, leaf, k + 2) * z


@helper
def _to_triangle(
    queries: Array, facing: Array, row: int, shapes: Array, item: int, bound: float
) -> tuple[float, float]:
    """Return the distance, and the height above the plane times the angle filled round the nearest point.

    The distance is infinite if the triangle faces away, or its plane lies clearly beyond `bound`.
    """
    x, y, z = queries[row, 0], queries[row, 1], queries[row, 2]
    a = shapes[item, 0, 0] - x, shapes[item, 0, 1] - y, shapes[item, 0, 2] - z
    b = shapes[item, 1, 0] - x, shapes[item, 1, 1] - y, shapes[item, 1, 2] - z
    c = shapes[item, 2, 0] - x, shapes[item, 2, 1] - y, shapes[item, 2, 2] - z
    normal = _cross(_minus(b, a), _minus(c, a))
    area = math.sqrt(_dot(normal, normal))
    height = -_dot(normal, a) / area
    way = _dot(normal, (facing[row, 0], facing[row, 1], facing[row, 2])) / area if len(facing) else 0.0
    if abs(height) > 1.001 * bound or (len(facing) and not facing[row, 3] <= way <= facing[row, 4]):
        return np.inf, 0.0
    best, cosine = np.inf, -np.inf  # of the corner's angle, times its sides; an edge counts as a straight one
    for _ in range(3):
        edge = _minus(b, a)
        if not _dot(_cross(a, edge), normal) > 0:
            along = min(max(-_dot(a, edge) / _dot(edge, edge), 0.0), 1.0)
            foot = a[0] + along * edge[0], a[1] + along * edge[1], a[2] + along * edge[2]
            if _dot(foot, foot) < best:
                best, cosine = _dot(foot, foot), -np.inf
                if along == 0 or along == 1:
                    cosine = _dot(edge, _minus(c, a) if along == 0 else _minus(b, c))
        a, b, c = b, c, a
    if best == np.inf:
        return abs(height), 2 * math.pi * height
    return math.sqrt(best), height * (math.pi if cosine == -np.inf else math.atan2(area, cosine))


@helper
def _minus(u: Vector, v: Vector) -> Vector:
    return u[0] - v[0], u[1] - v[1], u[2] - v[2]


@helper
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@helper
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
