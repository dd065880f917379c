"""Choose the pairs worth a search: those that look alike, but that the poses so far keep apart."""

import math

import numpy as np

from ..cloud import Array
from .overlap import Overlaps
from .view_graph import Pair, ViewGraph

_FIRST = 2  # pairs that each scan brings to the first round
_ALIKE = 6  # a scan is expected to meet this many of those that look most like it
_OVERLAPPING = 0.3  # the share of coarse cells that scans which meet have in common


def join_groups(graph: ViewGraph, effort: int, patience: int, shares: Array | None = None) -> None:
    """Search between groups. One of n scans makes `patience` × √n tries, and no scan more than `patience`.

    With `shares` (N, N), the overlaps under the starts or -inf, it searches only near the starts.
    """
    tries = np.zeros(len(graph), int)
    for _ in range(2 * patience):
        if not (pairs := _proposed(graph, effort, tries, patience, shares)):
            return
        graph.search(pairs, "matching", effort, guided=shares is not None)


def _proposed(graph: ViewGraph, effort: int, tries: Array, patience: int, shares: Array | None) -> list[Pair]:
    labels = graph.groups.labels
    sizes = np.bincount(labels, minlength=len(labels))
    pairs: dict[Pair, None] = {}
    for label in np.flatnonzero(sizes):
        if label == sizes.argmax() and sizes[label] > 1:
            continue
        members = np.flatnonzero((labels == label) & (tries < patience))
        others = np.flatnonzero(labels != label)
        wanted = max(1 if graph.measurements else _FIRST, math.isqrt(len(members)))
        promise = (graph.similarity if shares is None else shares)[np.ix_(members, others)]
        order = np.argsort(-promise, axis=None, kind="stable")[: np.count_nonzero(promise > -np.inf)]
        for row, column in zip(*np.unravel_index(order, (len(members), len(others))), strict=True):
            pair = graph.pair(members[row], others[column])
            if (pair, effort, shares is not None) not in graph.searched and tries[members[row]] < patience:
                pairs[pair] = None
                tries[members[row]] += 1
                if not (wanted := wanted - 1):
                    break
    return sorted(pairs)


def search_unconfirmed(graph: ViewGraph, overlaps: Overlaps, parts: Array) -> None:
    """Search the likeliest pairs between `parts` (N,) that the poses keep apart.

    Behind a false link, that finds the true ones.
    """
    pairs = {
        graph.pair(scan, other)
        for scan, row in enumerate(graph.similarity)
        for other in np.argsort(-row, kind="stable")[: _ALIKE + 1]
        if parts[other] != parts[scan]
    }
    while pairs := pairs - graph.measurements.keys():
        overlap = overlaps.shares()
        if not (apart := sorted(pair for pair in pairs if overlap[pair] < _OVERLAPPING)):
            return
        graph.search(apart, "checking")
