"""Start from poses that the scans already have, as tiles on a map and levelled stations do."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .overlap import Overlaps
from .pair_selection import join_groups
from .pairwise import QUICK, THOROUGH
from .view_graph import ViewGraph

_WIDER = 4  # cells this many times as wide still meet where the starts are some tenths of a radius off
_REFINED, _SEARCHED = 6, 3  # pairs for each scan that is still apart


def link_from_starts(graph: ViewGraph, overlaps: Overlaps) -> None:
    """Refine the pairs that the starts lay on each other, and search near the starts where that fails."""
    poses = np.array([graph.starts.get(scan, np.eye(4)) for scan in range(len(graph))])
    labels = np.array([-1 if scan in graph.starts else scan for scan in range(len(graph))])
    shares = (overlaps.shares(poses, labels) + overlaps.shares(poses, labels, _WIDER)).toarray()
    shares[shares == 0] = -np.inf
    join_groups(graph, QUICK, _REFINED, shares)
    join_groups(graph, THOROUGH, _SEARCHED, shares)
    graph.admit_guided_links()


def anchor(graph: ViewGraph, group: list[int]) -> int:
    """Return the scan that keeps its pose: the first, of the most scans whose starts the links bear out."""
    borne = DisjointSet(range(len(graph)))
    for pair in graph.kept if graph.starts else ():
        if graph.starts.keys() >= set(pair) and not graph.strays(pair):
            borne.merge(*pair)
    return max(group, key=lambda scan: borne.subset_size(scan) * (scan in graph.starts))
