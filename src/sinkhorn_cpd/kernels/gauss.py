"""Truncated Gaussian sums and moments on the CPU, in memory linear in the points."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, scratch_for
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, exp2, lane, load, lowest_bit, splat, store, where_below

_HALF_LOG2_E = 0.7213475204444817
_WIDEST = 13.0  # in units of σ: further out, float32 underflows
_NO_POINTS, _NO_VALUES = np.empty((0, 0)), np.empty(0)


def pairs_within(queries: Tiles, references: Tiles, reach: float) -> float:
    """Estimate the pairs that a pass visits, for surfaces of about unit radius."""
    count = len(references.points)
    return len(queries.points) * min(count, 150 + count * reach * reach / 2)


def rate_and_reach2(sigma: float, reach: float) -> tuple[float, float]:
    """Return r such that the Gaussian is 2**(r d²), and the squared reach that float32 can honour."""
    return -_HALF_LOG2_E / sigma**2, min(reach, _WIDEST * sigma) ** 2


def gauss_sums(
    queries: Tiles,
    references: Tiles,
    weights: Array,
    sigma: float,
    reach: float,
    means: Array = _NO_POINTS,
    variances: Array = _NO_VALUES,
) -> Array:
    """Return `Backend.sums`. If there are `means` and `variances`, fill them as `Backend.moments` says."""
    sums = np.empty(len(queries.points))
    rate, reach2 = rate_and_reach2(sigma, reach)
    over_rows(
        _gauss,
        len(queries.coords),
        pairs_within(queries, references, reach2**0.5),
        *queries,
        *references[1:],
        weights.astype(np.float32, order="C"),
        rate,
        reach2,
        sums,
        means,
        variances,
    )
    return sums


@kernel
def _gauss(
    start: int,
    stop: int,
    points: Array,
    queries: Array,
    query_boxes: Array,
    coords: Array,
    boxes: Array,
    weights: Array,
    rate: float,
    reach2: float,
    sums: Array,
    means: Array,
    variances: Array,
) -> None:
    """The first three axes stay in registers; any further ones go through `pull`."""
    found = scratch_for(coords)
    axes, moments = coords.shape[1], len(means) > 0
    pull = np.empty((1, axes, WIDTH), np.float32)
    for tile in range(start, stop):
        qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
        mass = px = py = pz = square = splat(0.0)
        for k in range(3, axes):
            store(pull, 0, k, mass)
        for entry in range(near(queries, query_boxes, tile, coords, boxes, reach2, found)):
            leaf, bits = np.uint64(found[entry] >> WIDTH), found[entry] & 0xFFFF
            while bits:
                j = np.uint64(lowest_bit(bits))
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                d2 = x * x + y * y + z * z
                if axes > 3:
                    for k in range(3, axes):
                        gap = coords[leaf, k, j] - load(queries, tile, k)
                        d2 += gap * gap
                w = where_below(d2, reach2, exp2(d2 * rate), 0.0) * weights[leaf * np.uint64(WIDTH) + j]
                mass += w
                if moments:
                    px, py, pz, square = px + w * x, py + w * y, pz + w * z, square + w * d2
                    if axes > 3:
                        for k in range(3, axes):
                            gap = coords[leaf, k, j] - load(queries, tile, k)
                            store(pull, 0, k, load(pull, 0, k) + w * gap)
        store(pull, 0, 0, px)
        store(pull, 0, 1, py)
        store(pull, 0, 2, pz)
        for i in range(min(WIDTH, len(points) - tile * WIDTH)):
            row = tile * WIDTH + i
            sums[row] = lane(mass, i)
            if moments:
                share = 1.0 / sums[row] if sums[row] > 0 else 0.0
                variance = lane(square, i) * share
                for k in range(points.shape[1]):
                    step = pull[0, k, i] * share
                    means[row, k] = points[row, k] + step
                    variance -= step * step
                variances[row] = max(variance, 0.0)
