"""The kernels of the ICP family: neighbours found from last time's, and the metric of two planes."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, scratch_for
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, below, larger, load, lowest_bit, smaller, store, tag, where_below

_NO_HINTS = np.empty(0, np.int32)
_WORK = 200  # of one query, in pairs


def closest(queries: Tiles, references: Tiles, reach: float, hints: Array | None) -> tuple[Array, Array]:
    """Return each 2-D or 3-D query's nearest row and its squared distance: -1 and reach² if none is nearer.

    The search starts from the rows in `hints`, or else from the tile before, and looks no further than they
    lie. Unlike that of `neighbours.nearest`, its cost therefore hardly grows with the reach.
    """
    count = len(queries.points)
    out = np.empty((2, len(queries.coords), WIDTH), np.float32)
    hints = _NO_HINTS if hints is None else hints
    arguments = *queries[1:], *references[1:], hints, count, reach * reach, out
    over_rows(_closest, len(queries.coords), _WORK * count, *arguments)
    rows, squares = out.reshape(2, -1)[:, :count]
    return rows.view(np.int32), squares


@kernel
def _closest(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    hints: Array,
    count: int,
    reach2: float,
    out: Array,
) -> None:
    found, rows, last = scratch_for(coords), out[0].view(np.int32), 0
    for tile in range(start, stop):
        # A hint only bounds the search, a little loosely, so that no answer depends on it.
        widest = 0.0
        for i in range(WIDTH):
            bound = 0.0
            if tile * WIDTH + i < count:
                hint = hints[tile * WIDTH + i] if len(hints) else -1
                hint = last if hint < 0 else hint
                for k in range(3):
                    gap = coords[hint >> 4, k, hint & 15] - queries[tile, k, i]
                    bound += gap * gap
                bound = min(1.001 * bound + 1e-30, reach2)
            out[1, tile, i], widest = bound, max(widest, bound)
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        best, row = load(out, 1, tile), tag(-1)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, 1.001 * widest, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            node, slot = leaf >> 4, leaf & 15
            x = larger(larger(boxes[node, 0, slot] - qx, qx - boxes[node, 3, slot]), 0.0)
            y = larger(larger(boxes[node, 1, slot] - qy, qy - boxes[node, 4, slot]), 0.0)
            z = larger(larger(boxes[node, 2, slot] - qz, qz - boxes[node, 5, slot]), 0.0)
            if not below(x * x + y * y + z * z, best):
                continue
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                d2 = x * x + y * y + z * z
                row, best = where_below(d2, best, tag(leaf * WIDTH + j), row), smaller(d2, best)
        store(out, 0, tile, row)
        store(out, 1, tile, best)
        last = rows[tile, WIDTH - 1] if rows[tile, WIDTH - 1] >= 0 else last


@kernel
def plane_metrics(first: Array, second: Array, thinness: float) -> Array:
    """Return (N, D, D) metrics from unit normals a in `first` and b in `second`.

    Without `second` that is a aᵀ + thinness I. With it, it is the inverse of the sum of the covariances
    I - (1 - thinness) n nᵀ of both planes, scaled to 1 across two parallel ones.
    """
    count, dimension = first.shape
    metric, flat, last = np.empty((count, dimension, dimension)), 1 - thinness, dimension - 1
    for i in range(count):
        # The metric is thinness I + u uᵀ + v vᵀ.
        u, v = (first[i, 0], first[i, 1], first[i, last] * (last - 1)), (0.0, 0.0, 0.0)
        if len(second):
            # The sum of the covariances has the eigenvectors a + b and a - b.
            b = second[i, 0], second[i, 1], second[i, last] * (last - 1)
            cosine = u[0] * b[0] + u[1] * b[1] + u[2] * b[2]
            plus = np.sqrt(thinness * flat / (4 - 2 * flat * (1 + cosine)))
            minus = np.sqrt(thinness * flat / (4 - 2 * flat * (1 - cosine)))
            v = minus * (u[0] - b[0]), minus * (u[1] - b[1]), minus * (u[2] - b[2])
            u = plus * (u[0] + b[0]), plus * (u[1] + b[1]), plus * (u[2] + b[2])
        metric[i, 0, 0] = u[0] * u[0] + v[0] * v[0] + thinness
        metric[i, 1, 1] = u[1] * u[1] + v[1] * v[1] + thinness
        metric[i, 0, 1] = metric[i, 1, 0] = u[0] * u[1] + v[0] * v[1]
        if dimension == 3:
            metric[i, 2, 2] = u[2] * u[2] + v[2] * v[2] + thinness
            metric[i, 0, 2] = metric[i, 2, 0] = u[0] * u[2] + v[0] * v[2]
            metric[i, 1, 2] = metric[i, 2, 1] = u[1] * u[2] + v[1] * v[2]
    return metric
