"""The graph that joins each point of a scan to its nearest neighbours."""

from typing import Any

import numpy as np

from ..cloud import Array
from ..kernels.pool import each

_BLOCK = 50_000  # queries of one task
_WORK = 10_000  # of one query, in the pool's unit


def neighbours(points: Array, count: int, queries: Array | None = None) -> tuple[Array, Array]:
    """Return the distances and rows, both (Q, count), of the points nearest to each query, itself first."""
    from scipy.spatial import KDTree

    tree, asked = KDTree(points, balanced_tree=False), points if queries is None else queries
    ranks = list(range(1, min(count, len(points)) + 1))
    starts = range(0, len(asked) or 1, _BLOCK)
    found = each(lambda start: tree.query(asked[start : start + _BLOCK], ranks), starts, _WORK * len(asked))
    return np.concatenate([gaps for gaps, _ in found]), np.concatenate([rows for _, rows in found])


def graph(near: Array, linked: Array) -> Any:
    """Return the sparse graph that joins each row to those of its neighbours `near` that are `linked`."""
    from scipy.sparse import csr_array

    ends = np.r_[0, np.cumsum(linked.sum(axis=1))]
    return csr_array((np.ones(ends[-1], np.int8), near[linked], ends), shape=(len(near), len(near)))


def components(near: Array, linked: Array) -> Array:
    """Return the number of each row's connected piece of that graph."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(graph(near, linked), directed=False)[1]


def principal_axes(patches: Array) -> tuple[Array, Array]:
    """Return the ascending variances (..., 3) of patches (..., K, 3), and their axes as columns."""
    centred = patches - patches.mean(axis=-2, keepdims=True)
    return np.linalg.eigh(centred.swapaxes(-1, -2) @ centred / patches.shape[-2])
