"""Points in tiles of 16 under a tree of boxes: the one spatial index of the CPU kernels.

Any row order gives right answers. `spatial_order` makes the tiles compact, and so the answers quick.
Tiles stay compact under any smooth motion, so a moved cloud is only packed again, never sorted again.
"""

from typing import NamedTuple

import numpy as np

from ..cloud import Array
from .jit import helper, kernel
from .simd import WIDTH, below, larger, load, lowest_bit

_PADDING = 1e18  # unused lanes sit here: out of any reach, and still finite when squared in float32
_FARTHEST = 1e15
_WIDEST2 = 1e34  # a longer squared reach would take in unused lanes, and so rows that do not exist


class Tiles(NamedTuple):
    """Packed points.

    Attributes:
        points: The (N, D) float64 points.
        coords: (tiles, max(D, 3), 16) float32.
        boxes: (nodes, 6, 16) float32 lower and upper corners in the first three axes. A node holds the
            boxes of 16 children; the nodes over tiles come first and the root last.
    """

    points: Array
    coords: Array
    boxes: Array


def pack(points: Array) -> Tiles:
    """Pack (N, D) C-ordered float64 points of about unit size, N >= 1."""
    return Tiles(points, *pack_arrays(points))


@kernel
def pack_arrays(points: Array) -> tuple[Array, Array]:
    count, dimension = points.shape
    tiles = (count + WIDTH - 1) // WIDTH
    coords = np.empty((tiles, max(dimension, 3), WIDTH), np.float32)
    nodes = width = (tiles + WIDTH - 1) // WIDTH
    while width > 1:
        width = (width + WIDTH - 1) // WIDTH
        nodes += width
    boxes = np.empty((nodes, 6, WIDTH), np.float32)
    for node in range(nodes):
        for k in range(6):
            for j in range(WIDTH):
                boxes[node, k, j] = _PADDING if k < 3 else -_PADDING
    for tile in range(tiles):
        used = min(WIDTH, count - tile * WIDTH)
        for k in range(coords.shape[1]):
            low, high = _PADDING, -_PADDING
            for j in range(used):
                value = points[tile * WIDTH + j, k] if k < dimension else 0.0
                value = value if value < _FARTHEST else _FARTHEST
                value = value if value > -_FARTHEST else -_FARTHEST
                coords[tile, k, j] = value
                low = value if value < low else low
                high = value if value > high else high
            for j in range(used, WIDTH):
                coords[tile, k, j] = _PADDING
            if k < 3:
                boxes[tile // WIDTH, k, tile % WIDTH] = low
                boxes[tile // WIDTH, k + 3, tile % WIDTH] = high
    first, width = 0, (tiles + WIDTH - 1) // WIDTH
    while width > 1:
        for child in range(width):
            node, slot = first + width + child // WIDTH, child % WIDTH
            for k in range(3):
                for j in range(WIDTH):
                    boxes[node, k, slot] = min(boxes[node, k, slot], boxes[first + child, k, j])
                    boxes[node, k + 3, slot] = max(boxes[node, k + 3, slot], boxes[first + child, k + 3, j])
        first, width = first + width, (width + WIDTH - 1) // WIDTH
    return coords, boxes


@helper
def scratch_for(coords: Array) -> Array:
    """Return the work space that `near` needs for these reference tiles."""
    return np.empty(2 * len(coords) + 2, np.int64)


@helper
def near(
    queries: Array, query_boxes: Array, tile: int, coords: Array, boxes: Array, reach2: float, found: Array
) -> int:
    """List the reference points that may lie within √reach2 of a query tile, and return the list's length.

    Each entry of `found` is a reference tile times 2**16 plus a bit mask of its lanes.
    """
    reach2 = _WIDEST2 if reach2 > _WIDEST2 else reach2
    node, slot = tile // WIDTH, tile % WIDTH
    x0, y0, z0 = query_boxes[node, 0, slot], query_boxes[node, 1, slot], query_boxes[node, 2, slot]
    x1, y1, z1 = query_boxes[node, 3, slot], query_boxes[node, 4, slot], query_boxes[node, 5, slot]
    shift = 4
    while (len(coords) - 1) >> shift:
        shift += 4
    # Breadth first from the root: found[head:tail] are the nodes of one level, numbered within it.
    first, head, tail = len(boxes), 0, 1
    found[0] = 0
    while shift:
        first -= ((len(coords) - 1) >> shift) + 1
        level_end = tail
        for entry in range(head, level_end):
            node = first + found[entry]
            x = larger(larger(load(boxes, node, 0) - x1, x0 - load(boxes, node, 3)), 0.0)
            y = larger(larger(load(boxes, node, 1) - y1, y0 - load(boxes, node, 4)), 0.0)
            z = larger(larger(load(boxes, node, 2) - z1, z0 - load(boxes, node, 5)), 0.0)
            bits = below(x * x + y * y + z * z, reach2)
            while bits:
                found[tail] = found[entry] * WIDTH + lowest_bit(bits)
                tail += 1
                bits &= bits - 1
        head, shift = level_end, shift - 4
    qx, qy, qz = load(queries, tile, 0), load(queries, tile, 1), load(queries, tile, 2)
    count = 0
    for entry in range(head, tail):
        leaf = found[entry]
        node, slot = leaf >> 4, leaf & 15
        # A tile of scattered queries has a wide box, so ask whether any one query is near the leaf.
        x = larger(larger(boxes[node, 0, slot] - qx, qx - boxes[node, 3, slot]), 0.0)
        y = larger(larger(boxes[node, 1, slot] - qy, qy - boxes[node, 4, slot]), 0.0)
        z = larger(larger(boxes[node, 2, slot] - qz, qz - boxes[node, 5, slot]), 0.0)
        touched = below(x * x + y * y + z * z, reach2)
        x = larger(larger(load(coords, leaf, 0) - x1, x0 - load(coords, leaf, 0)), 0.0)
        y = larger(larger(load(coords, leaf, 1) - y1, y0 - load(coords, leaf, 1)), 0.0)
        z = larger(larger(load(coords, leaf, 2) - z1, z0 - load(coords, leaf, 2)), 0.0)
        bits = below(x * x + y * y + z * z, reach2)
        found[count] = (leaf << WIDTH) | bits
        count += (touched != 0) & (bits != 0)
    return count


@kernel
def spatial_order(points: Array) -> Array:
    """Return the row order of a k-d tree whose cells are the tiles and the nodes above them."""
    count, dimension = points.shape
    axes = min(dimension, 3)
    order = np.empty(count, np.int64)
    keys = np.empty(count, np.float64)
    for i in range(count):
        order[i] = i
    stack = np.empty(256, np.int64)
    stack[0], stack[1], depth = 0, count, 2
    while depth:
        depth -= 2
        start, stop = stack[depth], stack[depth + 1]
        if stop - start <= WIDTH:
            continue
        axis, widest = 0, -1.0
        for k in range(axes):
            sum1 = sum2 = seen = 0.0
            for i in range(start, stop, (stop - start) // 24 + 1):
                value = points[order[i], k] - points[order[start], k]
                sum1, sum2, seen = sum1 + value, sum2 + value * value, seen + 1
            if sum2 - sum1 * sum1 / seen > widest:
                axis, widest = k, sum2 - sum1 * sum1 / seen
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        block = WIDTH
        while block * WIDTH < stop - start:
            block *= WIDTH
        middle = start + (stop - start + block) // (2 * block) * block
        _select(keys, order, start, stop, middle)
        stack[depth + 1], stack[depth + 2], stack[depth + 3] = middle, middle, stop
        depth += 4
    return order


@helper
def _select(keys: Array, order: Array, start: int, stop: int, middle: int) -> None:
    """Move the smallest keys before `middle`. The partition has no branch to mispredict."""
    while start < middle < stop:
        third = (stop - start) // 3
        a, b, c = keys[start + third // 2], keys[start + third], keys[stop - 1 - third]
        pivot = max(min(a, b), min(max(a, b), c))
        split = start
        for ties in range(2):  # if nothing is below the pivot, move its equals instead
            for i in range(start, stop):
                key, row = keys[i], order[i]
                keys[i], order[i] = keys[split], order[split]
                keys[split], order[split] = key, row
                split += (key < pivot) | ((key == pivot) & (ties == 1))
            if split > start:
                break
        if split <= middle and split > start:
            start = split
        elif ties:
            return
        else:
            stop = split
