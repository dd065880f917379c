"""The graph that joins two matches if one rigid motion could serve both, held in bitsets."""

import numpy as np

from ..cloud import Array
from .bvh import pack
from .jit import helper, kernel
from .pool import over_rows
from .simd import WIDTH, aligned_zeros, below, count_bits, load, lowest_bit, smaller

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
    words, tiles = (count + 63) // 64, (count + WIDTH - 1) // WIDTH
    data = aligned_zeros((4 * words, 3 * len(parts), WIDTH))
    data[:tiles] = np.concatenate([pack(np.ascontiguousarray(part)).coords for part in parts], axis=1)
    graph = np.zeros((64 * words, words), np.int64)
    lengths = tolerance, turn, tolerance if apart is None else apart
    over_rows(_join, words, 0.8 * count * count, data, np.square(lengths, dtype=np.float32), graph)
    if count % 64:
        graph[:, -1] &= (1 << count % 64) - 1
    return graph[:count]


@kernel
def _join(start: int, stop: int, data: Array, squares: Array, graph: Array) -> None:
    """Fill blocks of 64 × 64 bits: the half of each row that follows the diagonal, and its mirror image."""
    slack, turn2, apart2, words = squares[0], squares[1], squares[2], graph.shape[1]
    block, twice = np.empty(64, np.int64), slack + slack
    for row in range(start, stop):
        for ahead in range(words // 2 + 1 - (words % 2 == 0 and row >= words // 2)):
            column = (row + ahead) % words
            for i in range(64):
                k, j, word = 4 * row + i // WIDTH, i % WIDTH, 0
                for part in range(4):
                    t = 4 * column + part
                    x, y = load(data, t, 0) - data[k, 0, j], load(data, t, 1) - data[k, 1, j]
                    z, u = load(data, t, 2) - data[k, 2, j], load(data, t, 3) - data[k, 3, j]
                    v, w = load(data, t, 4) - data[k, 4, j], load(data, t, 5) - data[k, 5, j]
                    a2, b2 = x * x + y * y + z * z, u * u + v * v + w * w
                    # |a - b| < tolerance without a root: (a + b)² is nearly 2 (a² + b²) where it matters.
                    bits = below((a2 - b2) * (a2 - b2), (a2 + b2) * twice) & below(apart2, smaller(a2, b2))
                    word |= bits << (WIDTH * part)
                bits = word if data.shape[1] > 6 else 0
                while bits:  # few pairs get this far
                    bit = lowest_bit(bits)
                    bits &= bits - 1
                    s, n = np.uint64(4 * column + (bit >> 4)), np.uint64(bit & 15)
                    near = far = between = square = np.float32(0)
                    for c in range(3):
                        own, other = data[s, c, n] - data[k, c, j], data[s, c + 3, n] - data[k, c + 3, j]
                        near += data[k, c + 6, j] * own - data[k, c + 9, j] * other
                        far += data[s, c + 6, n] * own - data[s, c + 9, n] * other
                        between += (
                            data[k, c + 6, j] * data[s, c + 6, n] - data[k, c + 9, j] * data[s, c + 9, n]
                        )
                        square += own * own
                    limit = square * turn2 + slack
                    word ^= (
                        (near * near >= limit) | (far * far >= limit) | (between * between >= turn2)
                    ) << bit
                graph[64 * row + i, column] = block[i] = word
            if ahead:
                _transpose(block)
                for i in range(64):
                    graph[64 * column + i, row] = block[i]


@helper
def _transpose(block: Array) -> None:
    """Transpose 64 × 64 bits, by swapping ever smaller squares."""
    size, mask = 32, 0xFFFFFFFF
    while size:
        for first in range(0, 64, 2 * size):
            for i in range(first, first + size):
                swapped = (block[i] >> size ^ block[i + size]) & mask
                block[i] ^= swapped << size
                block[i + size] ^= swapped
        size >>= 1
        mask ^= mask << size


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
