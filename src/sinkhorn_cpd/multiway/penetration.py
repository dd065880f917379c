"""The penetration check. Among many pairs some fit by chance, as one corner of a room fits another."""

from collections import defaultdict

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .overlap import Overlaps
from .view_graph import Pair, ViewGraph

# Surface that passes over other surface, as a share of what touches. Drift alone gives up to about 0.12.
_PENETRATION = 0.15
_USUAL = 4.0  # or this many times that of the links themselves, as in vegetation
_SUSPECT = 0.75  # of that limit


def check_penetration(graph: ViewGraph, overlaps: Overlaps) -> list[Pair]:
    """Refute the weak links that make groups pass through each other. Return those that nearly do."""
    graph.refute(set())  # links found since may bear out an earlier one
    while True:
        penetrations = _penetrations(graph, overlaps)
        if not (false := [pair for links, penetration in penetrations if penetration > 1 for pair in links]):
            return [links[0] for links, penetration in penetrations if penetration > _SUSPECT]
        graph.refute(graph.refuted.union(false))


def _penetrations(graph: ViewGraph, overlaps: Overlaps) -> list[tuple[list[Pair], float]]:
    """Join what strong links hold, best first. Return their links and penetrations."""
    kept, parts = graph.kept, DisjointSet(range(len(graph)))
    for pair in filter(graph.is_strong, kept):
        parts.merge(*pair)
    if all(parts.connected(*pair) for pair in kept):
        return []
    own = [overlaps.contact(*pair) for pair in kept[:: 1 + len(kept) // 100]]
    limit = max(_PENETRATION, _USUAL * np.median([one.penetrating / (one.touching + 1e-9) for one in own]))
    overlap, weak, penetrations = overlaps.shares(), sorted(kept, key=graph.weight, reverse=True), []
    while weak := [pair for pair in weak if not parts.connected(*pair)]:
        joins: dict[frozenset[int], list[Pair]] = defaultdict(list)
        for pair in weak:
            joins[frozenset(parts[scan] for scan in pair)].append(pair)
        links = max(joins.values(), key=lambda pairs: sum(map(graph.weight, pairs)))
        one, other = (np.array(sorted(parts.subset(scan))) for scan in links[0])
        rows, columns = overlap[one][:, other].nonzero()
        near = {*map(graph.pair, one[rows], other[columns]), *links}
        touching, _, penetrating = np.sum([overlaps.contact(*pair) for pair in sorted(near)], axis=0)
        penetrations.append(
            (links, penetrating / (limit * touching * _witnesses(graph, links) ** 0.5 + 1e-9))
        )
        if penetrations[-1][1] <= 1:
            parts.merge(*links[0])
        weak = [pair for pair in weak if pair not in links]
    return penetrations


def _witnesses(graph: ViewGraph, links: list[Pair]) -> int:
    """Count the good links that share no scan, and at least one."""
    seen: set[int] = set()
    for pair in links:
        if graph.measurements[pair].verdict == "good" and seen.isdisjoint(pair):
            seen.update(pair)
    return max(len(seen) // 2, 1)
