"""Choose the pairs worth a search: those that look alike, but that the poses so far keep apart."""

import math

import numpy as np

from ..cloud import Array
from .network import Network, Pair
from .sketches import Sketches

_FIRST = 2  # pairs that each scan brings to the first round
_ALIKE = 6  # a scan is expected to meet this many of those that look most like it
_MEETING = 0.3  # the share of coarse cells that scans which meet have in common


def join_groups(network: Network, effort: int | None, patience: int) -> None:
    """Search between groups. One of n scans makes `patience` × √n tries, and no scan more than `patience`."""
    tries = np.zeros(len(network), int)
    for _ in range(2 * patience):
        if not (pairs := _proposed(network, effort, tries, patience)):
            return
        network.search(pairs, "matching", effort)


def _proposed(network: Network, effort: int | None, tries: Array, patience: int) -> list[Pair]:
    labels = network.groups.labels
    sizes = np.bincount(labels, minlength=len(labels))
    pairs: dict[Pair, None] = {}
    for label in np.flatnonzero(sizes):
        if label == sizes.argmax() and sizes[label] > 1:
            continue
        members = np.flatnonzero((labels == label) & (tries < patience))
        others = np.flatnonzero(labels != label)
        wanted = max(1 if network.findings else _FIRST, math.isqrt(len(members)))
        order = np.argsort(-network.likeness[np.ix_(members, others)], axis=None, kind="stable")
        for row, column in zip(*np.unravel_index(order, (len(members), len(others))), strict=True):
            pair = network.pair(members[row], others[column])
            if (pair, effort) not in network.searched and tries[members[row]] < patience:
                pairs[pair] = None
                tries[members[row]] += 1
                if not (wanted := wanted - 1):
                    break
    return sorted(pairs)


def challenge(network: Network, sketches: Sketches, parts: Array) -> None:
    """Search the likeliest pairs between `parts` (N,) that the poses keep apart.

    Behind a false link, that finds the true ones.
    """
    pairs = {
        network.pair(scan, other)
        for scan, row in enumerate(network.likeness)
        for other in np.argsort(-row, kind="stable")[: _ALIKE + 1]
        if parts[other] != parts[scan]
    }
    while pairs := pairs - network.findings.keys():
        overlap = sketches.overlaps()
        if not (apart := sorted(pair for pair in pairs if overlap[pair] < _MEETING)):
            return
        network.search(apart, "checking", effort=1)
