"""Neighbour sums under kernels that are not round Gaussians, in 2-D and 3-D."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, scratch_for
from .gauss import pairs_within
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, exp2, lane, larger, load, lowest_bit, root, splat, where_below

ROUND, FLATTENED, TRICUBE = range(3)
_HALF_LOG2_E = 0.7213475204444817


def shaped_sums(
    queries: Tiles, references: Tiles, weights: Array, axes: Array, form: int, sigma: float, reach: float
) -> tuple[Array, Array, Array, Array]:
    """Sum over the references in reach, each with a weight w, a vector a in `axes` and an offset d.

    The kernel k is w exp(-|d|² / 2σ²) if `form` is ROUND, and w exp(-q / 2σ²) if FLATTENED, where
    q = |d|² + (a·d)². If TRICUBE it is the slope w r (1 - r³)² of that kernel, where r = |d| / reach.
    Only if FLATTENED does the mean offset include a (a·d) and the square include (a·d)².

    Returns:
        (N,) Σ k, and the k-weighted means of the offset (N, D), of its square (N,) and of a aᵀ (N, D, D).
    """
    count, dimension = queries.points.shape
    table = np.zeros((len(weights), 4), np.float32)
    table[:, :dimension], table[:, 3] = axes, weights
    sums, offsets, squares = np.empty(count), np.empty((count, dimension)), np.empty(count)
    outers = np.empty((count, dimension, dimension))
    rate = 1 / reach if form == TRICUBE else -_HALF_LOG2_E / sigma**2
    arguments = (
        *queries[1:],
        *references[1:],
        table,
        form,
        rate,
        reach * reach,
        sums,
        offsets,
        squares,
        outers,
    )
    over_rows(_shaped, len(queries.coords), 2 * pairs_within(queries, references, reach), *arguments)
    return sums, offsets, squares, outers


@kernel
def _shaped(
    start: int,
    stop: int,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    table: Array,
    form: int,
    rate: float,
    reach2: float,
    sums: Array,
    offsets: Array,
    squares: Array,
    outers: Array,
) -> None:
    found = scratch_for(coords)
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        mass = px = py = pz = square = aa = ab = ac = bb = bc = cc = splat(0.0)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, reach2, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                row = np.uint64(leaf * WIDTH + j)
                a, b, c = table[row, 0], table[row, 1], table[row, 2]
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                q = x * x + y * y + z * z
                if form == FLATTENED:
                    across = a * x + b * y + c * z
                    x, y, z, q = x + a * across, y + b * across, z + c * across, q + across * across
                if form == TRICUBE:
                    r = root(q) * rate
                    k = larger(1.0 - r * r * r, 0.0)
                    k = r * k * k
                else:
                    k = exp2(q * rate)
                k = where_below(q, reach2, k, 0.0) * table[row, 3]
                mass, px, py, pz, square = mass + k, px + k * x, py + k * y, pz + k * z, square + k * q
                ka, kb = k * a, k * b
                aa, ab, ac = aa + ka * a, ab + ka * b, ac + ka * c
                bb, bc, cc = bb + kb * b, bc + kb * c, cc + k * c * c
        for i in range(min(WIDTH, len(sums) - tile * WIDTH)):
            at = tile * WIDTH + i
            sums[at] = lane(mass, i)
            share = 1.0 / sums[at] if sums[at] > 0 else 0.0
            squares[at] = lane(square, i) * share
            pull = lane(px, i), lane(py, i), lane(pz, i)
            upper = lane(aa, i), lane(ab, i), lane(ac, i), lane(bb, i), lane(bc, i), lane(cc, i)
            for m in range(offsets.shape[1]):
                offsets[at, m] = pull[m] * share
                for n in range(offsets.shape[1]):
                    outers[at, m, n] = upper[m + n + (m * n > 0)] * share
