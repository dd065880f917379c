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


class _Places(NamedTuple):
    """Distinct points. In `order`, the rows at each begin at `starts` and number `counts`.

    A tree cannot split repeats, such as the missing pixels of a depth image, and would search them all.
    """

    points: Array
    order: Array
    starts: Array
    counts: Array

    @classmethod
    def of(cls, points: Array) -> "_Places":
        order = np.argsort(points @ np.sqrt(np.arange(2, 2 + points.shape[1])), kind="stable")
        points = points[order]
        starts = np.flatnonzero(np.r_[True, (points[1:] != points[:-1]).any(axis=1)])
        return cls(points[starts], order, starts, np.diff(starts, append=len(points)))


def correspond(moved: Array, target: Array, tolerance: float, one_to_one: bool) -> Correspondences:
    """Match rows within `tolerance`; those that are not finite stay unmatched.

    The confidence is the match's share of the Gaussian weight of all near targets and of having no match.
    """
    from scipy.spatial import KDTree

    rows, confidence = np.full(len(moved), -1), np.zeros(len(moved))
    own, others = (np.flatnonzero(np.isfinite(points).all(axis=1)) for points in (moved, target))
    if not (tolerance > 0 and len(own) and len(others)):
        return Correspondences(rows, confidence)
    source, goal = _Places.of(moved[own]), _Places.of(target[others])
    tree, blocks = KDTree(goal.points, balanced_tree=False), 1 + len(source.points) // _BLOCK
    answers = [
        tree.query(part, _CHOICES, distance_upper_bound=tolerance)
        for part in np.array_split(source.points, blocks)
    ]
    distances, near = map(np.concatenate, zip(*answers, strict=True))
    costs = (distances / tolerance) ** 2
    choice = _assign(costs, near, len(goal.points)) if one_to_one else np.where(costs[:, 0] <= 1, 0, -1)
    likelihoods, each = np.exp(-(_WIDTHS**2) / 2 * costs), np.arange(len(costs))
    shares = likelihoods[each, choice] / (likelihoods.sum(axis=1) + np.exp(-(_WIDTHS**2) / 2))

    # The repeats of a place take the repeats of its partner in turn.
    places = np.repeat(each, source.counts)
    turns = (np.arange(len(places)) - source.starts[places]) * one_to_one
    partners = np.where(choice >= 0, near[each, choice], 0)[places]
    found = (choice[places] >= 0) & (turns < goal.counts[partners])
    matched, partners = own[source.order[found]], partners[found]
    rows[matched] = others[goal.order[goal.starts[partners] + turns[found]]]
    confidence[matched] = shares[places[found]] / goal.counts[partners]
    return Correspondences(rows, confidence)


def on_vertices(
    moved: Array, samples: Array, vertices: Array, tolerance: float, one_to_one: bool
) -> Correspondences:
    """Match the rows that lie within `tolerance` of a mesh's `samples` with its `vertices`."""
    from scipy.spatial import KDTree

    tree = KDTree(samples := samples[np.isfinite(samples).all(axis=1)], balanced_tree=False)
    gap = tree.query(samples[:: len(samples) // 500 + 1], _CHOICES)[0][:, -1].mean()
    on_surface = np.asarray(np.isfinite(moved).all(axis=1))
    on_surface[on_surface] = tree.query(moved[on_surface], distance_upper_bound=tolerance + gap)[0] < np.inf
    if not on_surface.any():
        return Correspondences(np.full(len(moved), -1), np.zeros(len(moved)))
    furthest = KDTree(vertices[np.isfinite(vertices).all(axis=1)]).query(moved[on_surface])[0].max()
    return correspond(
        np.where(on_surface[:, None], moved, np.nan), vertices, tolerance + furthest, one_to_one
    )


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
