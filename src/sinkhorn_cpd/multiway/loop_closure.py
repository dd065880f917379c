"""Loop closure: refine the pairs that the poses so far lay on each other."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..cloud import Array
from .overlap import Overlaps
from .pose_graph import inverted
from .view_graph import Pair, ViewGraph

_WORTH = 0.3  # the least share of the smaller scan in common, for a pair worth refining
_STRIP = 0.05  # or among scans that came with poses, since tiles share little
_ROUNDS = 3
_DRIFTING = 4  # over this many links, two scans of one surface need no longer lie on each other
_FAR = 6  # over this many, drift may be more than a refinement undoes
_BLOCK = 256  # scans whose distances to all others are held at once


def close_loops(graph: ViewGraph, overlaps: Overlaps, parts: Array) -> None:
    """Close the loops between scans with different labels in `parts` (N,)."""
    for _ in range(_ROUNDS):
        hops = _chosen(graph, overlaps, parts)
        if not hops:
            return
        graph.refined.update(hops)
        (source, target), poses = np.array(list(hops)).T, graph.groups.poses
        found = graph.attempt(hops, "closing loops", inverted(poses[target]) @ poses[source])
        lost = [pair for pair, measurement in zip(hops, found, strict=True) if measurement.verdict != "good"]
        graph.search([pair for pair in lost if hops[pair] >= _FAR], "closing loops")


def _chosen(graph: ViewGraph, overlaps: Overlaps, parts: Array) -> dict[Pair, float]:
    """For each scan, the untried pair that overlaps well and closes a long loop, and that loop's length."""
    count, overlap = len(graph), overlaps.shares()
    adjacency = graph.edges.only(graph.groups.kept).adjacency(count)
    chosen: dict[Pair, float] = {}
    worth = _STRIP if graph.starts else _WORTH
    for first in range(0, count, _BLOCK):
        scans = np.arange(first, min(first + _BLOCK, count))
        distances: Array = shortest_path(adjacency, "D", directed=False, unweighted=True, indices=scans)
        for scan, hops, shares in zip(scans.tolist(), distances, overlap[scans].toarray(), strict=True):
            others = np.flatnonzero((shares >= worth) & (hops > 1) & (parts != parts[scan]))
            for other in others[np.argsort(-shares[others] * np.sqrt(hops[others]), kind="stable")]:
                pair = graph.pair(scan, other)
                if pair in chosen or not graph.is_open(pair):
                    continue
                if hops[other] >= _DRIFTING or overlaps.contact(*pair).fitting >= worth:
                    chosen[pair] = hops[other]
                    break
    return dict(sorted(chosen.items()))
