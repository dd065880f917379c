"""The maximum clique of a graph held in bitsets, by branch and bound."""

import numpy as np

from ..cloud import Array
from .jit import kernel
from .simd import count_bits, lowest_bit

_GREEDY_STARTS = 32


@kernel
def maximum_clique(graph: Array, budget: float) -> tuple[Array, bool]:
    """Return the largest clique found in `budget` operations on words, and whether none is larger.

    The graph is as `consistency_graph` gives it. The search is quickest with the likeliest vertices first.
    """
    count, words = graph.shape
    best, path, size = np.empty(count, np.int64), np.empty(count, np.int64), 0
    free = np.empty(words, np.int64)
    for seed in range(min(count, _GREEDY_STARTS)):
        path[0], depth = seed, 1
        for w in range(words):
            free[w] = graph[seed, w]
        for word in range(words):
            while free[word]:
                path[depth] = 64 * word + lowest_bit(free[word])
                for w in range(word, words):
                    free[w] &= graph[path[depth], w]
                depth += 1
        if depth > size:
            best, path, size = path, best, depth
    # At each depth, `branches` are the candidates still to try, and `allowed` those that may join them.
    branches, allowed = np.empty((count + 1, words), np.int64), np.empty((count + 1, words), np.int64)
    for w in range(words):
        branches[0, w] = -1 if 64 * w + 64 <= count else (1 << (count & 63)) - 1
    depth, fresh = 0, True
    while depth >= 0 and budget > 0:
        if fresh:
            # A clique takes one vertex of each colour, so a better one needs a vertex that these leave out.
            candidates = 0
            for w in range(words):
                allowed[depth, w] = branches[depth, w]
                candidates += count_bits(branches[depth, w])
            if candidates <= size - depth:
                depth, fresh = depth - 1, False
                continue
            for _ in range(size - depth):
                for w in range(words):
                    free[w] = branches[depth, w]
                budget -= 2 * words
                for word in range(words):
                    while free[word]:
                        bit = lowest_bit(free[word])
                        branches[depth, word] ^= 1 << bit
                        free[word] ^= 1 << bit
                        for w in range(word, words):
                            free[w] &= ~graph[64 * word + bit, w]
                        budget -= 16 + words - word
            for w in range(words):
                allowed[depth, w] ^= branches[depth, w]
        word = 0
        while word < words and not branches[depth, word]:
            word += 1
        fresh = word < words
        if not fresh:
            depth -= 1
            continue
        bit = lowest_bit(branches[depth, word])
        path[depth] = 64 * word + bit
        for w in range(words):
            branches[depth + 1, w] = allowed[depth, w] & graph[path[depth], w]
        branches[depth, word] ^= 1 << bit
        allowed[depth, word] |= 1 << bit
        depth, budget = depth + 1, budget - 3 * words
        if depth > size:
            size = depth
            for k in range(size):
                best[k] = path[k]
    return best[:size], depth < 0
