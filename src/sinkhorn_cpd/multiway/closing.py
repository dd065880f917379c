"""Close loops: refine the pairs that the poses so far lay on each other."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..cloud import Array
from .graph import inverted
from .network import Network, Pair
from .sketches import Sketches

_WORTH = 0.3  # the least share of the smaller scan in common, for a pair worth refining
_ROUNDS = 3
_DRIFTING = 4  # over this many links, two scans of one surface need no longer lie on each other
_FAR = 6  # over this many, drift may be more than a refinement undoes
_BLOCK = 256  # scans whose distances to all others are held at once


def close_loops(network: Network, sketches: Sketches, parts: Array) -> None:
    """Close the loops between scans with different labels in `parts` (N,)."""
    for _ in range(_ROUNDS):
        hops = _chosen(network, sketches, parts)
        if not hops:
            return
        network.refined.update(hops)
        (source, target), poses = np.array(list(hops)).T, network.groups.poses
        found = network.attempt(hops, "closing loops", inverted(poses[target]) @ poses[source])
        lost = [pair for pair, finding in zip(hops, found, strict=True) if finding.verdict != "good"]
        network.search([pair for pair in lost if hops[pair] >= _FAR], "closing loops", effort=1)


def _chosen(network: Network, sketches: Sketches, parts: Array) -> dict[Pair, float]:
    """For each scan, the untried pair that overlaps well and closes a long loop, and that loop's length."""
    count, overlap = len(network), sketches.overlaps()
    graph = network.edges.only(network.groups.kept).graph(count)
    chosen: dict[Pair, float] = {}
    for first in range(0, count, _BLOCK):
        scans = np.arange(first, min(first + _BLOCK, count))
        distances: Array = shortest_path(graph, "D", directed=False, unweighted=True, indices=scans)
        for scan, hops, shares in zip(scans.tolist(), distances, overlap[scans].toarray(), strict=True):
            others = np.flatnonzero((shares >= _WORTH) & (hops > 1) & (parts != parts[scan]))
            for other in others[np.argsort(-shares[others] * np.sqrt(hops[others]), kind="stable")]:
                pair = network.pair(scan, other)
                if pair in chosen or not network.is_open(pair):
                    continue
                if hops[other] >= _DRIFTING or sketches.meeting(*pair).fitting >= _WORTH:
                    chosen[pair] = hops[other]
                    break
    return dict(sorted(chosen.items()))
