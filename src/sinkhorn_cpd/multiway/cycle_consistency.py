"""Cycle consistency: tell true links from false ones by the loops that they close.

A spanning forest of firm links gives every scan a pose, and every other link closes one loop with it. The
link agrees if that loop closes to within the uncertainty gathered along it. The forest starts from the
strongest links, and swaps one of them whenever that makes more weight agree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from ..cloud import Array
from .pose_graph import Edges, adjoints, errors, inverted, optimise, placed, residuals, squares

# What a true link may be off by beyond its covariance, in radii and radians. Covariances know only the
# noise, and not a scanner's distortion.
_SLACK = np.diag(np.square([0.015] * 3 + [0.02] * 3))
_GATE = 22.5  # χ² with six degrees of freedom stays below this 999 times in 1,000
_LOOSER = 4.0  # fitted poses follow the surest links, and leave the others more to bear
_RIVALS = 3  # links tried in the place of each suspect
_DRAWS = 64
_CLOSE_CALL = 0.8  # a rival placing with this share of the winner's weight leaves the matter open


@dataclass(frozen=True, eq=False)
class Groups:
    """Scans joined by links that agree.

    Attributes:
        labels: (N,) the lowest-numbered scan of each scan's group, in whose frame the group lies.
        poses: (N, 4, 4).
        kept: (L,) whether each link lies within a group and agrees with it.
        confirmed: (L,) whether it is also part of a loop that closes.
        contested: The kept links for which a dropped one could stand about as well.
    """

    labels: Array
    poses: Array
    kept: Array
    confirmed: Array
    contested: tuple[int, ...] = ()


def grouped(count: int, edges: Edges) -> Groups:
    """Join `count` scans by as much weight of links as agrees, and fit their poses to those links."""
    if not edges.firm.any():
        return Groups(np.arange(count), np.tile(np.eye(4), (count, 1, 1)), edges.firm, edges.firm)
    order = np.argsort(-edges.weight * (1 + _triangles(count, edges)), kind="stable")
    forest, contested = _improved(SpanningForest.greedy(count, edges, order))
    rng = np.random.default_rng(0)
    for _ in range(_DRAWS):
        # Two false branches hide a loop from every single swap: draw the unconfirmed ones anew.
        if np.count_nonzero(forest.blame[~forest.confirmed]) < 2:
            break
        order = np.argsort(rng.random(len(order)) - forest.confirmed)
        drawn = SpanningForest.greedy(count, edges, order)
        if drawn.score > forest.score * (1 + 1e-9):
            forest, contested = _improved(drawn)
    held = forest.roots == np.arange(count)
    poses = optimise(edges.only(forest.agreeing), forest.poses, held)
    kept, confirmed = forest.agreeing, forest.confirmed
    if confirmed.any():
        # A long loop forgives much. Once the drift is spread out, each link must fit by itself.
        gaps = residuals(edges, poses)
        kept = kept & (squares(gaps, edges.covariance + _SLACK) < _LOOSER * _GATE)
        kept[forest.branches] = True
        # Every link is taken to be off by as much as the loops show, however sure of itself it is.
        distortion = np.median(np.square(gaps[confirmed]) @ (1 / _SLACK.diagonal())) / 2 * _SLACK
        poses = optimise(edges._replace(covariance=edges.covariance + distortion).only(kept), poses, held)
    return Groups(forest.roots, poses, kept, confirmed, contested)


class SpanningForest:
    """The poses that the links `branches` give, and what the other links say to them."""

    def __init__(self, count: int, edges: Edges, branches: list[int]) -> None:
        self.edges, self.branches = edges, branches
        self.roots, self.poses = np.arange(count), np.tile(np.eye(4), (count, 1, 1))
        self._parents, self._above, self._depths = np.arange(count), np.full(count, -1), np.zeros(count, int)
        backward = inverted(edges.matrix)
        neighbours: list[list[tuple[int, int, Array]]] = [[] for _ in range(count)]
        for link in branches:
            neighbours[edges.target[link]].append((edges.source[link], link, edges.matrix[link]))
            neighbours[edges.source[link]].append((edges.target[link], link, backward[link]))
        for root in range(count):
            reached = [root] if self.roots[root] == root else []
            for scan in reached:
                for other, link, motion in neighbours[scan]:
                    if link != self._above[scan]:
                        self.roots[other], self.poses[other] = root, self.poses[scan] @ motion
                        self._parents[other], self._above[other] = scan, link
                        self._depths[other] = self._depths[scan] + 1
                        reached.append(other)
        self.inside = self.roots[edges.source] == self.roots[edges.target]

    @classmethod
    def greedy(cls, count: int, edges: Edges, order: Array) -> "SpanningForest":
        """Take each firm link in `order` that closes no loop."""
        joined, ends = DisjointSet(range(count)), np.column_stack([edges.source, edges.target]).tolist()
        return cls(count, edges, [k for k in order[edges.firm[order]].tolist() if joined.merge(*ends[k])])

    @cached_property
    def paths(self) -> sparse.csr_array:
        """(L, L): for each link, 1 at the branches between its two scans."""
        links = np.flatnonzero(self.inside)
        low, high = self.edges.source[links], self.edges.target[links]
        rows, columns = [], []
        while len(links):
            deeper = self._depths[low] >= self._depths[high]
            low, high = np.where(deeper, low, high), np.where(deeper, high, low)
            rows.append(links)
            columns.append(self._above[low])
            apart = self._parents[low] != high
            links, low, high = links[apart], self._parents[low[apart]], high[apart]
        at = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.ones(len(at[0])), at), shape=(len(self.inside),) * 2)

    @cached_property
    def agreeing(self) -> Array:
        """(L,) whether each link's loop closes."""
        edges, targets = self.edges, self.poses[self.edges.target]
        own = edges.covariance + _SLACK
        inward = adjoints(targets[:, :3, :3], placed(targets, edges.pivot))
        outward = np.linalg.inv(inward)
        # About one common origin, the uncertainties along a path simply add up.
        along = (self.paths @ (outward @ own @ outward.swapaxes(1, 2)).reshape(-1, 36)).reshape(-1, 6, 6)
        covariance = own + inward @ along @ inward.swapaxes(1, 2)
        return self.inside & (squares(residuals(edges, self.poses), covariance) < _GATE)

    @cached_property
    def confirmed(self) -> Array:
        """(L,) whether each link is part of a loop that closes."""
        closing = self.agreeing.copy()
        closing[self.branches] = False
        return closing | (closing @ self.paths > 0)

    @cached_property
    def blame(self) -> Array:
        """(L,) for each branch, the weight of the firm links whose loops through it do not close."""
        return (self.edges.weight * (self.edges.firm & ~self.agreeing)) @ self.paths

    @cached_property
    def score(self) -> float:
        """Any branch can be met, so one that a loop confirms counts twice."""
        return float(self.edges.weight @ self.agreeing + self.edges.weight @ self.confirmed)


def _improved(forest: SpanningForest) -> tuple[SpanningForest, tuple[int, ...]]:
    """Swap branches while that gains weight. Also return those whose rivals came close."""
    edges, count = forest.edges, len(forest.poses)
    while True:
        crossing, blame = forest.paths.T.tocsr(), forest.blame
        support = crossing @ (edges.weight * forest.agreeing)
        suspects = np.flatnonzero(blame > support * forest.confirmed / 2)
        best, contested = forest, []
        for branch in suspects[np.argsort(support[suspects] / blame[suspects], kind="stable")].tolist():
            rivals = crossing[[branch]].indices
            rivals = rivals[~forest.agreeing[rivals] & edges.firm[rivals]]
            others = [link for link in forest.branches if link != branch]
            for rival in rivals[np.argsort(-edges.weight[rivals], kind="stable")[:_RIVALS]].tolist():
                swapped = SpanningForest(count, edges, [*others, rival])
                best = swapped if swapped.score > best.score * (1 + 1e-9) else best
                if forest.score - swapped.score < (1 - _CLOSE_CALL) * support[branch]:
                    contested.append(branch)
            if best is not forest:
                break
        if best is forest:
            return forest, tuple(dict.fromkeys(contested))
        forest = best


def _triangles(count: int, edges: Edges) -> Array:
    """Count, for each link, the loops of three scans that it closes."""
    neighbours: list[dict[int, Array]] = [{} for _ in range(count)]
    ends = list(zip(edges.source.tolist(), edges.target.tolist(), strict=True))
    for (source, target), forward, back in zip(ends, edges.matrix, inverted(edges.matrix), strict=True):
        neighbours[source][target], neighbours[target][source] = forward, back
    detours = [
        (link, neighbours[source][third], neighbours[third][target])
        for link, (source, target) in enumerate(ends)
        for third in neighbours[source].keys() & neighbours[target].keys()
    ]
    if not detours:
        return np.zeros(len(ends))
    links, first, second = map(np.array, zip(*detours, strict=True))
    gaps = errors(edges.only(links), second @ first)
    return np.bincount(links, squares(gaps, edges.covariance[links] + 3 * _SLACK) < _GATE, len(ends))
