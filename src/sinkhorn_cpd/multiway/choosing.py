"""Choose the pairs worth a search: those that look alike, and lie in groups not yet joined."""

import numpy as np

from ..cloud import Array
from .network import Network, Pair

_FIRST = 2  # pairs that each scan brings to the first round
_STAGES = ((1, 8), (None, 3))  # the search's effort, and how many of its likeliest partners a scan may try


def join_groups(network: Network) -> None:
    for effort, patience in _STAGES:
        tries = np.zeros(len(network), int)
        while pairs := _proposed(network, effort, tries, patience):
            network.search(pairs, "matching", effort)


def _proposed(network: Network, effort: int | None, tries: Array, patience: int) -> list[Pair]:
    labels, likeness = network.groups.labels, network.likeness
    sizes = np.bincount(labels, minlength=len(labels))
    pairs: dict[Pair, None] = {}
    for label in np.flatnonzero(sizes):
        if label == sizes.argmax() and sizes[label] > 1:
            continue
        members = np.flatnonzero((labels == label) & (tries < patience))
        others = np.flatnonzero(labels != label)
        wanted = max(_FIRST if not network.findings else 1, int(np.sqrt(len(members))))
        order = np.argsort(-likeness[np.ix_(members, others)], axis=None, kind="stable")
        for row, column in zip(*np.unravel_index(order, (len(members), len(others))), strict=True):
            pair = network.pair(members[row], others[column])
            if (pair, effort) not in network.searched and tries[members[row]] < patience:
                pairs[pair] = None
                tries[members[row]] += 1
                if not (wanted := wanted - 1):
                    break
    return sorted(pairs)
