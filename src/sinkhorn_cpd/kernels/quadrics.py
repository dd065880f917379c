"""Fit a quadric (in 2-D, a parabola) to the nearest neighbours of each query, 16 queries at a time."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles
from .jit import helper, kernel
from .neighbours import least_axis
from .pool import over_rows
from .simd import WIDTH, below, count_bits, larger, load, lowest_bit, root, splat, store, where_below

_SLOTS = 48  # of more neighbours, evenly chosen ones are fitted
_TERMS = 7  # 1, u, v, u², uv, v², and the height
_RIDGE = 1e-5  # settles the terms that the neighbours leave open
_WORK = 1500  # of one query, in the pool's unit
# The columns of the result, after the three of the normal.
HEIGHT, NOISE, TILT, LEVERAGE, BREADTH, SPREAD, RADIUS, COUNT = range(3, 11)


def local_quadrics(queries: Array, references: Tiles, weights: Array, radii: Array, wanted: int) -> Array:
    """Fit the `wanted` to 1.5 × `wanted` references nearest to each (N, D) query. `radii` (N,) are guesses.

    Returns:
        (N, 11) float32, in these columns. Variances are those of a reference of weight 1.
        0 to 2: the unit normal at the query, of either sign.
        HEIGHT: from the query to the surface, along that normal.
        NOISE: the variance of the references about the surface.
        TILT, LEVERAGE: the variances of the slope and of the height, over that noise.
        BREADTH: the least over the greatest variance within the plane: 0 on one line.
        SPREAD: 0 if the references lie on a conic, such as two lines, and up to 0.6 if they fill a disc.
        RADIUS, COUNT: of the neighbourhood.
    """
    out = np.empty((len(queries), 11), np.float32)
    arguments = queries, *references[1:], weights, radii, min(wanted, len(weights)), out
    over_rows(_local_quadrics, -(-len(queries) // WIDTH), _WORK * len(queries), *arguments)
    return out


@kernel
def _local_quadrics(
    start: int,
    stop: int,
    queries: Array,
    coords: Array,
    boxes: Array,
    weights: Array,
    radii: Array,
    wanted: int,
    out: Array,
) -> None:
    found, last = np.empty(2 * len(coords) + 2, np.int64), queries.shape[1] - 1
    terms = np.empty((_SLOTS, _TERMS + 1, WIDTH), np.float32)
    sums = np.empty((_TERMS, _TERMS, WIDTH), np.float32)
    for tile in range(start, stop):
        used, filled = min(WIDTH, len(queries) - tile * WIDTH), 0
        for slot in range(_SLOTS):
            for k in range(4):
                store(terms, slot, k, splat(0.0))
        for i in range(used):
            row = tile * WIDTH + i
            x, y = np.float32(queries[row, 0]), np.float32(queries[row, 1])
            z = np.float32(queries[row, last] * (last - 1))
            radius, low, high, leaves, count = radii[row], 0.0, np.inf, 0, 0
            for attempt in range(40):
                leaves, count = _within(x, y, z, radius * radius, coords, boxes, found)
                if count >= wanted and (2 * count <= 3 * wanted or attempt >= 5 or high < 1.1 * low):
                    break
                low, high = (radius, high) if count < wanted else (low, radius)
                radius *= (1.25 * wanted / count) ** (1 / (last + 0.0)) if count else 4.0
                if not low < radius < high:
                    radius = np.sqrt(low * high)
                if high < np.inf and (attempt >= 4 or high < 1.1 * low):
                    radius = high
            unit, slot, due = np.float32(1 / radius), 0, 0
            for entry in range(leaves):
                leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
                while bits:
                    j = lowest_bit(bits)
                    bits &= bits - 1
                    due += _SLOTS
                    if due >= count:
                        terms[slot, 0, i] = weights[leaf * WIDTH + j]
                        terms[slot, 1, i] = (coords[leaf, 0, j] - x) * unit
                        terms[slot, 2, i] = (coords[leaf, 1, j] - y) * unit
                        terms[slot, 3, i] = (coords[leaf, 2, j] - z) * unit
                        slot, due = slot + 1, due - count
            out[row, RADIUS], out[row, COUNT], filled = radius, count, max(filled, slot)
        _fit(terms, filled, last, sums)
        for i in range(used):
            row = tile * WIDTH + i
            for k in range(RADIUS):
                out[row, k] = terms[k, 0, i]
            square, spare = out[row, RADIUS] * out[row, RADIUS], min(out[row, COUNT], _SLOTS) - 3 * last
            out[row, HEIGHT] *= out[row, RADIUS]
            out[row, NOISE] *= square / max(spare, 1)
            out[row, TILT] /= square


@helper
def _within(
    x: float, y: float, z: float, radius2: float, coords: Array, boxes: Array, found: Array
) -> tuple[int, int]:
    """List the references round one point as `bvh.near` does, and count the entries and the points."""
    shift, first, head, tail = 4, len(boxes), 0, 1
    while (len(coords) - 1) >> shift:
        shift += 4
    found[0] = 0
    while shift:
        first -= ((len(coords) - 1) >> shift) + 1
        level_end = tail
        for entry in range(head, level_end):
            node = first + found[entry]
            a = larger(larger(load(boxes, node, 0) - x, x - load(boxes, node, 3)), 0.0)
            b = larger(larger(load(boxes, node, 1) - y, y - load(boxes, node, 4)), 0.0)
            c = larger(larger(load(boxes, node, 2) - z, z - load(boxes, node, 5)), 0.0)
            bits = below(a * a + b * b + c * c, radius2)
            while bits:
                found[tail] = found[entry] * WIDTH + lowest_bit(bits)
                tail += 1
                bits &= bits - 1
        head, shift = level_end, shift - 4
    count = 0
    for entry in range(head, tail):
        leaf = found[entry]
        a, b, c = load(coords, leaf, 0) - x, load(coords, leaf, 1) - y, load(coords, leaf, 2) - z
        bits = below(a * a + b * b + c * c, radius2)
        found[entry - head] = (leaf << WIDTH) | bits
        count += count_bits(bits)
    return tail - head, count


@helper
def _fit(terms: Array, filled: int, last: int, sums: Array) -> None:
    """Fit the slots (weight, x, y, z) of each lane, and leave the result's columns in `terms[:, 0]`."""
    mass = mx = my = mz = xx = xy = xz = yy = yz = zz = splat(0.0)
    for slot in range(filled):
        w, x, y, z = load(terms, slot, 0), load(terms, slot, 1), load(terms, slot, 2), load(terms, slot, 3)
        mass, mx, my, mz = mass + w, mx + w * x, my + w * y, mz + w * z
        xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
        yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
    share = 1.0 / larger(mass, 1e-30)
    mx, my, mz = mx * share, my * share, mz * share
    xx, yy, zz = xx * share - mx * mx + 1e-4, yy * share - my * my + 1e-4, zz * share - mz * mz + 1e-4
    xy, xz, yz = xy * share - mx * my, xz * share - mx * mz, yz * share - my * mz
    zz = zz if last == 2 else splat(1.0)
    nx, ny, nz, least, middle = least_axis(xx, xy, xz, yy, yz, zz)
    breadth = middle / (xx + yy + zz - least - middle)
    # Two tangents (Duff et al. 2017). In 2-D, v is 0 at every point once u lies in the plane.
    sign = where_below(nz, 0.0, -1.0, 1.0)
    a = -1.0 / (sign + nz)
    ux, uy, uz = 1.0 + sign * nx * nx * a, sign * nx * ny * a, 0.0 - sign * nx
    if last == 1:
        ux, uy, uz = 0.0 - ny, nx, nz
    vx, vy, vz = ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux
    level = mx * nx + my * ny + mz * nz
    for slot in range(filled):
        w = root(load(terms, slot, 0) * share)
        x, y, z = load(terms, slot, 1), load(terms, slot, 2), load(terms, slot, 3)
        u, v, h = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz, x * nx + y * ny + z * nz - level
        for k, term in enumerate((w, w * u, w * v, w * u * u, w * u * v, w * v * v, w * h)):
            store(terms, slot, k, term)
    for j in range(_TERMS):
        for k in range(j + 1):
            product = splat(_RIDGE if j == k and j < _TERMS - 1 else 0.0)
            for slot in range(filled):
                product += load(terms, slot, j) * load(terms, slot, k)
            store(sums, j, k, product)
            store(sums, k, j, product)
    # Sweeps leave minus the inverse, the coefficients and the residual. The spread is affine-invariant.
    spread = splat(1.0)
    for p in range(_TERMS - 1):
        pivot = larger(load(sums, p, p), _RIDGE)
        if last == 2 or p == 1 or p == 3:
            spread = (
                spread * pivot if p > 2 else spread / (pivot * pivot * (pivot if last == 2 else splat(1.0)))
            )
        pivot = 1.0 / pivot
        for j in range(_TERMS):
            if j != p:
                factor = load(sums, j, p) * pivot
                for k in range(_TERMS):
                    store(sums, j, k, load(sums, j, k) - factor * load(sums, p, k))
                store(sums, j, p, factor)
        for k in range(_TERMS):
            store(sums, p, k, load(sums, k, p))
        store(sums, p, p, 0.0 - pivot)
    a, b = load(sums, 1, 6), load(sums, 2, 6)
    unit = 1.0 / root(1.0 + a * a + b * b)
    x, y, z = (nx - a * ux - b * vx) * unit, (ny - a * uy - b * vy) * unit, (nz - a * uz - b * vz) * unit
    height, noise = (load(sums, 0, 6) + level) * unit, larger(load(sums, 6, 6), 0.0) * mass
    tilt, leverage = (0.0 - load(sums, 1, 1) - load(sums, 2, 2) * (last - 1)) / last, 0.0 - load(sums, 0, 0)
    for k, column in enumerate((x, y, z, height, noise, tilt * share, leverage * share, breadth, spread)):
        store(terms, k, 0, column)
