"""Local linear regression of the values that points carry, in 2-D and 3-D."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, scratch_for
from .gauss import pairs_within, rate_and_reach2
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, exp2, larger, load, lowest_bit, splat, store, where_below

_REACH = 2.8  # in σ
_RIDGE = 0.06  # in σ²: across a surface or a scan line, along which the points hardly spread, the slope is 0


def local_lines(
    queries: Tiles, references: Tiles, weights: Array, values: Array, sigma: float
) -> tuple[Array, Array, Array, Array]:
    """Fit a linear function to the (M, C) float32 `values` of the references, in a Gaussian round each query.

    Returns:
        masses: (N,) the weight in each window; 0 if it is empty, and then the rest is 0 too.
        offsets: (D, N) from the query to the window's centre of mass.
        means: (C, N) the values there.
        slopes: (C, D, N) their gradients.
    """
    (count, dimension), channels = queries.points.shape, values.shape[1]
    out = np.zeros((len(queries.coords), 4 * channels + 4, WIDTH), np.float32)
    work = (1 + channels) * pairs_within(queries, references, _REACH * sigma)
    arguments = weights.astype(np.float32), values, *rate_and_reach2(sigma, _REACH * sigma), 1 / sigma, out
    over_rows(_local_lines, len(out), work, *queries[1:], *references[1:], *arguments)
    table = out.transpose(1, 0, 2).reshape(channels + 1, 4, -1)[:, :, :count].astype(float)
    offsets, slopes = sigma * table[-1, 1 : 1 + dimension], table[:-1, 1 : 1 + dimension] / sigma
    return table[-1, 0], offsets, table[:-1, 0], slopes


@kernel
def _local_lines(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    weights: Array,
    values: Array,
    rate: float,
    reach2: float,
    unit: float,
    out: Array,
) -> None:
    """Each channel has four rows of `out`, for its mean and slope. The mass and the offset come last."""
    found, last = scratch_for(coords), out.shape[1] - 4
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        mass = mx = my = mz = xx = xy = xz = yy = yz = zz = splat(0.0)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, reach2, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                d2 = x * x + y * y + z * z
                w = where_below(d2, reach2, exp2(d2 * rate), 0.0) * weights[leaf * WIDTH + j]
                x, y, z = x * unit, y * unit, z * unit
                wx, wy, wz = w * x, w * y, w * z
                mass, mx, my, mz = mass + w, mx + wx, my + wy, mz + wz
                xx, xy, xz = xx + wx * x, xy + wx * y, xz + wx * z
                yy, yz, zz = yy + wy * y, yz + wy * z, zz + wz * z
                for k in range(0, last, 4):
                    value = values[leaf * WIDTH + j, k >> 2]
                    store(out, tile, k, load(out, tile, k) + w * value)
                    store(out, tile, k + 1, load(out, tile, k + 1) + wx * value)
                    store(out, tile, k + 2, load(out, tile, k + 2) + wy * value)
                    store(out, tile, k + 3, load(out, tile, k + 3) + wz * value)
        share = 1.0 / larger(mass, 1e-30)
        mx, my, mz = mx * share, my * share, mz * share
        xx, yy = xx * share - mx * mx + _RIDGE, yy * share - my * my + _RIDGE
        zz, xy = zz * share - mz * mz + _RIDGE, xy * share - mx * my
        xz, yz = xz * share - mx * mz, yz * share - my * mz
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        inverse = 1.0 / (xx * a + xy * b + xz * c)
        for k in range(0, last, 4):
            mean = load(out, tile, k) * share
            x = (load(out, tile, k + 1) * share - mean * mx) * inverse
            y = (load(out, tile, k + 2) * share - mean * my) * inverse
            z = (load(out, tile, k + 3) * share - mean * mz) * inverse
            store(out, tile, k, mean)
            store(out, tile, k + 1, a * x + b * y + c * z)
            store(out, tile, k + 2, b * x + d * y + e * z)
            store(out, tile, k + 3, c * x + e * y + f * z)
        store(out, tile, last, mass)
        store(out, tile, last + 1, mx)
        store(out, tile, last + 2, my)
        store(out, tile, last + 3, mz)
