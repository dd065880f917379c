"""Nearest neighbours within a reach, and the shape of each point's neighbourhood, in 2-D and 3-D."""

from typing import Any

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, scratch_for
from .gauss import pairs_within
from .jit import helper, kernel
from .pool import over_rows
from .simd import WIDTH, below, lane, larger, load, lowest_bit, root, smaller, splat, store, tag, where_below

_WORK = 200  # of one query that starts near its answer, in pairs


def nearest(
    queries: Tiles, references: Tiles, reach: float, hints: Array | None = None
) -> tuple[Array, Array]:
    """Return each query's nearest reference row and its squared distance: -1 and reach² if none is nearer.

    Any dimension works. The search looks no further than the rows in `hints` lie, such as last time's, or
    else the answer of the tile before. So its cost hardly grows with the reach.
    """
    out = np.empty((2, len(queries.coords), WIDTH), np.float32)
    rows, count = out[0].reshape(-1).view(np.int32), len(queries.points)
    rows[:count], rows[count:] = -1 if hints is None else hints, -2
    return rows[:count], _search(queries, references, reach, _WORK * count, out)[1]


def two_nearest(queries: Tiles, references: Tiles, reach: float) -> tuple[Array, Array, Array]:
    """Return what `nearest` does, and the squared distance of the second nearest, at most reach².

    The cost grows with the references in reach, so keep that to a few spacings.
    """
    out = np.empty((3, len(queries.coords), WIDTH), np.float32)
    rows, squares, seconds = _search(
        queries, references, reach, pairs_within(queries, references, reach) / 2, out
    )
    return rows.view(np.int32), squares, seconds


def _search(queries: Tiles, references: Tiles, reach: float, work: float, out: Array) -> Array:
    if len(references.points) > 200_000:  # these may be unsorted, and then a query visits every tile
        work += 10.0 * min(len(queries.points), 1024) * len(references.coords)
    over_rows(nearest_rows, len(queries.coords), work, *queries[1:], *references[1:], reach * reach, out)
    return out.reshape(len(out), -1)[:, : len(queries.points)]


@kernel
def nearest_rows(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    reach2: float,
    out: Array,
) -> None:
    """Fill `out` (2 or 3, tiles, 16) with the rows' bits, the squares and, if it has room, the second ones.

    Without room, `out[0]` brings the hints: a row, -1 for none, and -2 in unused lanes.
    """
    found, rows, last, two, axes = (
        scratch_for(coords),
        out[0].view(np.int32),
        0,
        len(out) > 2,
        coords.shape[1],
    )
    for tile in range(start, stop):
        best, widest, node, slot, size2 = splat(reach2), reach2, last >> 8, (last >> 4) & 15, 0.0
        for k in range(3):
            size2 += (boxes[node, k + 3, slot] - boxes[node, k, slot]) ** 2
        # Within a reach of half a tile, the tile before is no help.
        bounded = not two and axes == 3 and (rows[tile, 0] >= 0 or 4 * reach2 > size2)
        if bounded:
            # A hint only bounds the search, a little loosely, so that no answer depends on it.
            widest = 0.0
            for i in range(WIDTH):
                bound, hint = 0.0, rows[tile, i]
                if hint > -2:
                    hint = hint if 0 <= hint < len(coords) * WIDTH else last
                    for k in range(3):
                        gap = coords[hint >> 4, k, hint & 15] - queries[tile, k, i]
                        bound += gap * gap
                    bound = min(1.001 * bound + 1e-30, reach2)
                out[1, tile, i], widest = bound, max(widest, 1.001 * bound)
            best = load(out, 1, tile)
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        second, row = best, tag(-1)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, widest, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            if bounded:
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
                if axes > 3:
                    for k in range(3, axes):
                        step = coords[leaf, k, j] - load(queries, tile, k)
                        d2 += step * step
                if two:
                    second = smaller(larger(d2, best), second)
                row, best = where_below(d2, best, tag(leaf * WIDTH + j), row), smaller(d2, best)
        store(out, 0, tile, row)
        store(out, 1, tile, best)
        if two:
            store(out, 2, tile, second)
        last = rows[tile, WIDTH - 1] if rows[tile, WIDTH - 1] >= 0 else last


def local_shape(
    queries: Tiles, references: Tiles, weights: Array, reach: float
) -> tuple[Array, Array, Array]:
    """Fit a plane (in 2-D, a line) to the references round each query, weighted down to 0 at `reach`.

    Returns:
        normals: (N, D) unit vectors of either sign.
        flatness: (N,) 1 minus the ratio of the two smallest variances: 1 on a plane; near 0 on a wire,
            in a volume or with too few neighbours.
        support: (N,) the neighbourhood's weight.
    """
    count = len(queries.points)
    normals, flatness, support = np.empty(queries.points.shape), np.empty(count), np.empty(count)
    over_rows(
        _local_shape,
        len(queries.coords),
        2 * pairs_within(queries, references, reach),
        *queries[1:],
        *references[1:],
        weights.astype(np.float32),
        reach,
        normals,
        flatness,
        support,
    )
    return normals, flatness, support


@kernel
def _local_shape(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    weights: Array,
    reach: float,
    normals: Array,
    flatness: Array,
    support: Array,
) -> None:
    found, unit = scratch_for(coords), np.float32(1 / reach)
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        mass = mx = my = mz = xx = xy = xz = yy = yz = zz = splat(0.0)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, reach * reach, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y = (coords[leaf, 0, j] - qx) * unit, (coords[leaf, 1, j] - qy) * unit
                z = (coords[leaf, 2, j] - qz) * unit
                w = larger(1.0 - x * x - y * y - z * z, 0.0) * weights[leaf * WIDTH + j]
                wx, wy, wz = w * x, w * y, w * z
                mass, mx, my, mz = mass + w, mx + wx, my + wy, mz + wz
                xx, xy, xz, yy, yz, zz = (
                    xx + wx * x,
                    xy + wx * y,
                    xz + wx * z,
                    yy + wy * y,
                    yz + wy * z,
                    zz + wz * z,
                )
        share = 1.0 / larger(mass, 1e-30)
        mx, my, mz = mx * share, my * share, mz * share
        # A little blur in every direction makes one point, or a row of points, come out as not flat.
        xx, yy, zz = xx * share - mx * mx + 1e-3, yy * share - my * my + 1e-3, zz * share - mz * mz + 1e-3
        xy, xz, yz = xy * share - mx * my, xz * share - mx * mz, yz * share - my * mz
        if normals.shape[1] == 2:
            zz = splat(1.0)
        x, y, z, least, middle = least_axis(xx, xy, xz, yy, yz, zz)
        flat = larger(1.0 - least / middle, 0.0)
        for i in range(min(WIDTH, len(normals) - tile * WIDTH)):
            row = tile * WIDTH + i
            normals[row, 0], normals[row, 1] = lane(x, i), lane(y, i)
            if normals.shape[1] == 3:
                normals[row, 2] = lane(z, i)
            flatness[row], support[row] = lane(flat, i), lane(mass, i)


@helper
def least_axis(xx: Any, xy: Any, xz: Any, yy: Any, yz: Any, zz: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Return each lane's axis of least variance (x, y, z), that variance and the middle one."""
    # The adjugate's dominant eigenvector is the normal. Repeated squaring brings it out.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    volume = xx * a + xy * b + xz * c
    for _ in range(5):
        share = 1.0 / (a + d + f)
        a, b, c, d, e, f = a * share, b * share, c * share, d * share, e * share, f * share
        a, b, c, d, e, f = (
            a * a + b * b + c * c,
            a * b + b * d + c * e,
            a * c + b * e + c * f,
            b * b + d * d + e * e,
            b * c + d * e + e * f,
            c * c + e * e + f * f,
        )
    x, y, z, best = (
        where_below(a, d, b, a),
        where_below(a, d, d, b),
        where_below(a, d, e, c),
        larger(a, d),
    )
    x, y, z = where_below(best, f, c, x), where_below(best, f, e, y), where_below(best, f, f, z)
    share = 1.0 / root(x * x + y * y + z * z)
    x, y, z = x * share, y * share, z * share
    least = xx * x * x + yy * y * y + zz * z * z + 2.0 * (xy * x * y + xz * x * z + yz * y * z)
    half = 0.5 * (xx + yy + zz - least)
    middle = half - root(larger(half * half - volume / least, 0.0))
    return x, y, z, least, middle
