"""The graph that joins two matches if one rigid motion could serve both, held in bitsets."""

import numpy as np

from ..cloud import Array
from .bvh import pack
from .jit import helper, kernel
from .pool import over_rows
from .simd import WIDTH, below, count_bits, larger, load, lowest_bit

_SAMPLED_EDGES = 24  # of each match, to estimate its triangles
_CLIQUE_POOL = 48  # a seed's clique is grown from this many of its best-connected neighbours


def consistency_graph(
    source: Array,
    target: Array,
    tolerance: float,
    normals: tuple[Array, Array] | None = None,
    turn: float = 0.3,
    apart: float | None = None,
) -> Array:
    """Return (K, words) int64, where bit j % 64 of [i, j // 64] joins matches i and j. It takes K² / 8 bytes.

    Args:
        source, target: (K, 2 or 3) matched points, of about unit size.
        tolerance: How much the distance between two matches may differ between the clouds.
        normals: Consistently oriented normals at the same points. Their cosines with the chord and with
            each other may then differ by `turn`.
        apart: Matches nearer to each other than this, by default the tolerance, are not joined: they say
            nothing about a rotation.
    """
    count = len(source)
    parts = [source, target, *(normals or ())]
    data = np.concatenate([pack(np.ascontiguousarray(part)).coords for part in parts], axis=1)
    graph = np.zeros((count, (count + 63) // 64), np.int64)
    over_rows(
        _join,
        count,
        1.5 * count * count,
        data,
        tolerance,
        turn,
        tolerance if apart is None else float(apart),
        graph,
    )
    if count % 64:
        graph[:, -1] &= (1 << count % 64) - 1
    return graph


@kernel
def _join(
    start: int, stop: int, data: Array, tolerance: float, turn: float, apart: float, graph: Array
) -> None:
    slack, turn2, apart2 = (
        np.float32(tolerance * tolerance),
        np.float32(turn * turn),
        np.float32(apart * apart),
    )
    for i in range(start, stop):
        own = data[i // WIDTH, :, i % WIDTH]
        px, py, pz, qx, qy, qz = own[0], own[1], own[2], own[3], own[4], own[5]
        for t in range(len(data)):
            x, y, z = load(data, t, 0) - px, load(data, t, 1) - py, load(data, t, 2) - pz
            u, v, w = load(data, t, 3) - qx, load(data, t, 4) - qy, load(data, t, 5) - qz
            a2, b2 = x * x + y * y + z * z, u * u + v * v + w * w
            # |a - b| < tolerance without a root: (a + b)² is nearly 2 (a² + b²) where it matters.
            bits = (
                below((a2 - b2) * (a2 - b2), (a2 + b2) * (2 * slack)) & below(apart2, a2) & below(apart2, b2)
            )
            if data.shape[1] > 6:
                nx, ny, nz = load(data, t, 6), load(data, t, 7), load(data, t, 8)
                mx, my, mz = load(data, t, 9), load(data, t, 10), load(data, t, 11)
                near = own[6] * x + own[7] * y + own[8] * z - own[9] * u - own[10] * v - own[11] * w
                far = nx * x + ny * y + nz * z - mx * u - my * v - mz * w
                between = own[6] * nx + own[7] * ny + own[8] * nz - own[9] * mx - own[10] * my - own[11] * mz
                bits &= below(larger(near * near, far * far), a2 * turn2 + slack)
                bits &= below(between * between, turn2)
            graph[i, t >> 2] |= bits << (WIDTH * (t & 3))


def triangle_counts(graph: Array) -> Array:
    """Estimate the triangles at each match: true matches share their neighbours, and false ones do not."""
    counts = np.empty(len(graph))
    over_rows(_triangles, len(graph), 3.0 * _SAMPLED_EDGES * graph.size, graph, counts)
    return counts


@kernel
def _triangles(start: int, stop: int, graph: Array, counts: Array) -> None:
    others = np.empty(len(graph), np.int64)
    for i in range(start, stop):
        degree, shared = _neighbours(graph, i, others), 0
        stride = degree // _SAMPLED_EDGES + 1
        for k in range(0, degree, stride):
            shared += _common(graph, i, others[k])
        counts[i] = shared * degree / max((degree + stride - 1) // stride, 1)


@kernel
def clique_at(graph: Array, seed: int) -> Array:
    """Return a clique that holds `seed`, grown greedily from the neighbours that share most with it."""
    others, shared = np.empty(len(graph), np.int64), np.empty(len(graph), np.int64)
    degree = _neighbours(graph, seed, others)
    stride = degree // (4 * _CLIQUE_POOL) + 1
    degree = (degree + stride - 1) // stride
    for k in range(degree):
        others[k] = others[k * stride]
        shared[k] = _common(graph, seed, others[k])
    clique = np.empty(_CLIQUE_POOL + 1, np.int64)
    clique[0], size = seed, 1
    for _ in range(min(degree, _CLIQUE_POOL)):
        best = 0
        for k in range(degree):
            best = k if shared[k] > shared[best] else best
        shared[best], joined = -1, 1
        for k in range(size):
            joined &= graph[others[best], clique[k] >> 6] >> (clique[k] & 63)
        clique[size] = others[best]
        size += joined
    return clique[:size]


@kernel
def consensus(source: Array, target: Array, matrix: Array, tolerance: float) -> Array:
    """Return the matches that a homogeneous matrix brings within `tolerance`, for (D, K) coordinates."""
    count, last = source.shape[1], len(matrix) - 1
    squares = np.empty(count)
    for i in range(count):
        squares[i] = 0.0
    for k in range(last):
        a, b, c, d = matrix[k, 0], matrix[k, 1], matrix[k, 2] if last > 2 else 0.0, matrix[k, last]
        for i in range(count):
            gap = a * source[0, i] + b * source[1, i] + c * source[last - 1, i] + d - target[k, i]
            squares[i] += gap * gap
    rows, size = np.empty(count + 1, np.int64), 0
    for i in range(count):
        rows[size] = i
        size += squares[i] < tolerance * tolerance
    return rows[:size]


@helper
def _neighbours(graph: Array, i: int, others: Array) -> int:
    degree = 0
    for word in range(graph.shape[1]):
        bits = graph[i, word]
        while bits:
            others[degree] = 64 * word + lowest_bit(bits)
            degree += 1
            bits &= bits - 1
    return degree


@helper
def _common(graph: Array, i: int, j: int) -> int:
    shared = 0
    for word in range(graph.shape[1]):
        shared += count_bits(graph[i, word] & graph[j, word])
    return shared
