"""Which target row each aligned source row lands on."""

from typing import NamedTuple

import numpy as np

from ..cloud import Array

_CHOICES = 6  # nearest targets that a source row may take
_BLOCK = 50_000  # rows looked up at once: Python sees Ctrl-C only in between
_WIDTHS = 3.0  # the tolerance is this many times the width of the confidence's Gaussian


class Correspondences(NamedTuple):
    """For each source row, the target's row or -1, and a confidence from 0 to 1."""

    rows: Array
    confidence: Array


def correspond(moved: Array, target: Array, tolerance: float, one_to_one: bool) -> Correspondences:
    """Match rows within `tolerance`; those that are not finite stay unmatched.

    The confidence is the match's share of the Gaussian weight of all near targets and of having no match.
    """
    from scipy.spatial import KDTree

    rows, confidence = np.full(len(moved), -1), np.zeros(len(moved))
    own, others = (np.flatnonzero(np.isfinite(points).all(axis=1)) for points in (moved, target))
    if not (tolerance > 0 and len(own) and len(others)):
        return Correspondences(rows, confidence)
    tree, blocks = KDTree(target[others], balanced_tree=False), np.array_split(own, 1 + len(own) // _BLOCK)
    answers = [tree.query(moved[block], _CHOICES, distance_upper_bound=tolerance) for block in blocks]
    distances, near = map(np.concatenate, zip(*answers, strict=True))
    costs = (distances / tolerance) ** 2
    choice = _assign(costs, near, len(others)) if one_to_one else np.where(costs[:, 0] <= 1, 0, -1)
    found = np.flatnonzero(choice >= 0)
    likelihoods = np.exp(-(_WIDTHS**2) / 2 * costs)
    rows[own[found]] = others[near[found, choice[found]]]
    total = likelihoods[found].sum(axis=1) + np.exp(-(_WIDTHS**2) / 2)
    confidence[own[found]] = likelihoods[found, choice[found]] / total
    return Correspondences(rows, confidence)


def _assign(costs: Array, near: Array, targets: int) -> Array:
    """Return each row's choice, or -1, giving out the cheapest pairs first.

    Unlike a least-cost assignment, it never breaks up a close pair to place a row that has no partner.
    """
    choice, taken = np.full(len(costs), -1), np.zeros(targets, bool)
    rows, columns = np.nonzero(costs <= 1)
    order = np.argsort(costs[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    while len(rows):
        wanted = near[rows, columns]
        own_first, other_first = (np.unique(side, return_index=True)[1] for side in (rows, wanted))
        won = np.intersect1d(own_first, other_first, assume_unique=True)
        choice[rows[won]], taken[wanted[won]] = columns[won], True
        left = (choice[rows] < 0) & ~taken[wanted]
        rows, columns = rows[left], columns[left]
    return choice
