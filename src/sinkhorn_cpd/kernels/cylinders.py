"""The two sums of M3C2: the scatter of the points in a ball, and their heights along a cylinder."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, pack_arrays, scratch_for
from .gauss import pairs_within
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, larger, load, lowest_bit, splat, store, where_below


def ball_scatter(queries: Tiles, references: Tiles, radius: float) -> tuple[Array, Array]:
    """Return the number (N,) and the covariance (N, 3, 3) of the references within `radius` of each query."""
    out = np.empty((10, len(queries.coords), WIDTH), np.float32)
    work = 2 * pairs_within(queries, references, radius)
    over_rows(_balls, len(queries.coords), work, *queries[1:], *references[1:], radius * radius, out)
    sums = out.reshape(10, -1)[:, : len(queries.points)].astype(np.float64)
    means = (sums[1:] / sums[0].clip(1)).T
    products = means[:, [[3, 4, 5], [4, 6, 7], [5, 7, 8]]]
    return sums[0], products - means[:, :3, None] * means[:, None, :3]


def cylinder_heights(queries: Tiles, axes: Array, references: Tiles, radius: float, length: float) -> Array:
    """Return (3, N): the count, mean height and summed squares about it of the references in a cylinder.

    It lies along each query's unit vector in `axes` (N, 3), and reaches `length` to either side.
    """
    out = np.empty((3, len(queries.coords), WIDTH), np.float32)
    work = 2 * pairs_within(queries, references, np.hypot(radius, length))
    arguments = *queries[1:], pack_arrays(axes)[0], *references[1:], radius * radius, length * length, out
    over_rows(_cylinders, len(queries.coords), work, *arguments)
    return out.reshape(3, -1)[:, : len(queries.points)].astype(np.float64)


@kernel
def _balls(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    radius2: float,
    out: Array,
) -> None:
    found = scratch_for(coords)
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        count = mx = my = mz = xx = xy = xz = yy = yz = zz = splat(0.0)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, radius2, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                w = where_below(x * x + y * y + z * z, radius2, 1.0, 0.0)
                x, y, z = w * x, w * y, w * z
                count, mx, my, mz = count + w, mx + x, my + y, mz + z
                xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
                yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        for k, value in enumerate((count, mx, my, mz, xx, xy, xz, yy, yz, zz)):
            store(out, k, tile, value)


@kernel
def _cylinders(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    axes: Array,
    coords: Array,
    boxes: Array,
    radius2: float,
    length2: float,
    out: Array,
) -> None:
    """Welford's running sums keep a small scatter exact far along the axis."""
    found = scratch_for(coords)
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        nx, ny, nz = load(axes, tile, 0), load(axes, tile, 1), load(axes, tile, 2)
        count = mean = squares = splat(0.0)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, radius2 + length2, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                height = x * nx + y * ny + z * nz
                x, y, z = x - height * nx, y - height * ny, z - height * nz
                w = where_below(x * x + y * y + z * z, radius2, 1.0, 0.0)
                w = where_below(height * height, length2, w, 0.0)
                count = count + w
                step = where_below(w, 0.5, 0.0, height - mean)
                mean = mean + step * (1.0 / larger(count, 1.0))
                squares = squares + where_below(w, 0.5, 0.0, step * (height - mean))
        store(out, 0, tile, count)
        store(out, 1, tile, mean)
        store(out, 2, tile, squares)
