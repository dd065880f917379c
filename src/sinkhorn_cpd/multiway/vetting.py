"""Vet what weak links join. Among many pairs, some fit by chance, as one corner of a room fits another."""

from collections import defaultdict

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .network import Network, Pair
from .sketches import Sketches

# Surface that passes over other surface, as a share of what touches. Drift alone gives up to about 0.12.
_CLASH = 0.15
_USUAL = 4.0  # or this many times that of the links themselves, as in vegetation
_SUSPECT = 0.75  # of that limit


def vet(network: Network, sketches: Sketches) -> list[Pair]:
    """Refute the weak links that make groups pass through each other. Return those that nearly do."""
    network.refute(set())  # links found since may bear out an earlier one
    while True:
        clashes = _clashes(network, sketches)
        if not (false := [pair for links, clash in clashes if clash > 1 for pair in links]):
            return [links[0] for links, clash in clashes if clash > _SUSPECT]
        network.refute(network.refuted.union(false))


def _clashes(network: Network, sketches: Sketches) -> list[tuple[list[Pair], float]]:
    """Join what strong links hold together, best join first. Return each one's links, and clash by limit."""
    kept, parts = network.kept, DisjointSet(range(len(network)))
    for pair in filter(network.is_strong, kept):
        parts.merge(*pair)
    if all(parts.connected(*pair) for pair in kept):
        return []
    own = [sketches.meeting(*pair) for pair in kept[:: 1 + len(kept) // 100]]
    limit = max(_CLASH, _USUAL * np.median([one.clashing / (one.touching + 1e-9) for one in own]))
    overlap, weak, clashes = sketches.overlaps(), sorted(kept, key=network.weight, reverse=True), []
    while weak := [pair for pair in weak if not parts.connected(*pair)]:
        joins: dict[frozenset[int], list[Pair]] = defaultdict(list)
        for pair in weak:
            joins[frozenset(parts[scan] for scan in pair)].append(pair)
        links = max(joins.values(), key=lambda pairs: sum(map(network.weight, pairs)))
        one, other = (np.array(sorted(parts.subset(scan))) for scan in links[0])
        rows, columns = overlap[one][:, other].nonzero()
        near = {*map(network.pair, one[rows], other[columns]), *links}
        touching, _, clashing = np.sum([sketches.meeting(*pair) for pair in sorted(near)], axis=0)
        clashes.append((links, clashing / (limit * touching * _witnesses(network, links) ** 0.5 + 1e-9)))
        if clashes[-1][1] <= 1:
            parts.merge(*links[0])
        weak = [pair for pair in weak if pair not in links]
    return clashes


def _witnesses(network: Network, links: list[Pair]) -> int:
    """Count the good links that share no scan, and at least one."""
    seen: set[int] = set()
    for pair in links:
        if network.findings[pair].verdict == "good" and seen.isdisjoint(pair):
            seen.update(pair)
    return max(len(seen) // 2, 1)
