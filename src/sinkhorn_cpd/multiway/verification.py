"""Check the placed scans against all that they overlap, and not only against those that they are linked to.

Among many pairs some fit by chance, and false links from one scan to several alike even agree.
So the graph is cut, round each scan and at each branch of its strongest tree, and the two sides are compared.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

from ..cloud import Array
from ..pipeline.assessment.verdict import Doubt, Finding
from .overlap import Overlaps
from .view_graph import Pair, ViewGraph

# As shares of what touches: surface that passes over other surface, and that lies where a scan saw through.
# True poses of range scans and rooms give less.
_LIMITS = 0.15, 0.03
_USUAL = 4.0  # or this many times what the links themselves show, as in vegetation or traffic
_FEW = 50  # cells added to what touches, since a few strays say nothing
_SUSPECT = 0.75  # of a limit
_SOLID = 2.0  # across a strong link this much more may pass over, since viewpoints are not always known
_OVERRULING = 3.0  # times a limit refutes even a strong link. Less may be something that moved
_PARTNERS = 24  # at most for each scan, spread from the nearest to the furthest
_SAME_VIEW = 0.5  # scans that share more of their cells are fooled alike

_CONTRADICTED = Finding(
    Doubt.WEAK_EVIDENCE,
    "the parts that it joins pass through each other, or through space that was seen empty",
)
_UNCONFIRMED = Finding(Doubt.WEAK_EVIDENCE, "the fit is weak, and no link on other surface confirms it")


class Cut(NamedTuple):
    """Two sides of the graph.

    Attributes:
        links: Those between the sides, the strongest first.
        strong: Whether one of them may be trusted by itself.
        witnesses: How many good ones rest on different surface.
        excess: How many times its limit the contradiction between the sides is.
    """

    links: list[Pair]
    strong: bool
    witnesses: int
    excess: float


def verify_poses(graph: ViewGraph, overlaps: Overlaps) -> dict[Pair, Finding]:
    """Refute the links whose poses other scans contradict. Return those only in doubt, worst first."""
    graph.refute(set())  # links found since may bear out an earlier one
    while True:
        cuts = sorted(_cuts(graph, overlaps), key=lambda cut: -cut.excess)
        false = (cut.links for cut in cuts if cut.excess > (_OVERRULING if cut.strong else 1))
        if not (links := next(filter(graph.odometry.isdisjoint, false), None)):
            break
        graph.refute(graph.refuted.union(links))
    doubts: dict[Pair, Finding] = {}
    for cut in cuts:
        if cut.excess > _SUSPECT:
            doubts.setdefault(cut.links[0], _CONTRADICTED)
        elif not cut.strong and cut.witnesses < 2:
            doubts.setdefault(cut.links[0], _UNCONFIRMED)
    return doubts


def _cuts(graph: ViewGraph, overlaps: Overlaps) -> Iterator[Cut]:
    if not (kept := sorted(graph.kept, key=graph.weight, reverse=True)):
        return
    shares = overlaps.shares()
    pairs = kept + sorted(_overlapping(graph, shares) - set(kept))
    ends, (touching, flaws) = np.array(pairs).T, _evidence(graph, overlaps, pairs)
    usual = np.median(flaws[: len(kept)] / (touching[: len(kept), None] + _FEW), axis=0)
    limits = np.maximum(_LIMITS, _USUAL * usual)
    for side in _sides(len(graph), ends[:, : len(kept)]):
        across = side[ends[0]] != side[ends[1]]
        links = list(compress(kept, across))
        good = [pair for pair in links if graph.measurements[pair].verdict == "good"]
        witnesses = _witnesses([pair if side[pair[0]] else pair[::-1] for pair in good], shares)
        passing, seen = across @ flaws / (limits * (across @ touching + _FEW) * max(witnesses, 1) ** 0.5)
        strong = any(map(graph.is_strong, links))
        yield Cut(links, strong, witnesses, max(passing / (_SOLID if strong else 1), seen))


def _overlapping(graph: ViewGraph, shares: sparse.csr_array) -> set[Pair]:
    labels, pairs = graph.groups.labels, set[Pair]()
    for scan in range(len(graph)):
        row = slice(*shares.indptr[scan : scan + 2])
        others = shares.indices[row][np.argsort(-shares.data[row], kind="stable")]
        others = others[(others != scan) & (labels[others] == labels[scan])]
        pairs.update(graph.pair(scan, other) for other in others[:: 1 + len(others) // _PARTNERS])
    return pairs


def _evidence(graph: ViewGraph, overlaps: Overlaps, pairs: list[Pair]) -> tuple[Array, Array]:
    """Return the cells that touch (P,), and (P, 2) those that pass over and those that were seen through.

    A scan's viewpoint is only estimated. The candidate counts that all its partners contradict least.
    """
    contacts, ends = [overlaps.contact(*pair) for pair in pairs], np.array(pairs)
    hidden = np.array([contact.hidden for contact in contacts])
    totals = np.zeros((len(graph), hidden.shape[2]))
    np.add.at(totals, ends, hidden)
    chosen = totals.argmin(axis=1)[ends]
    seen_through = np.take_along_axis(hidden, chosen[:, :, None], axis=2).sum(axis=(1, 2))
    # Scans from opposite sides of a thin thing do pass over each other.
    passing = [
        one.passing * (not one.opposed[own, other])
        for one, (own, other) in zip(contacts, chosen, strict=True)
    ]
    return np.array([contact.touching for contact in contacts]), np.column_stack([passing, seen_through])


def _sides(count: int, ends: Array) -> Iterator[Array]:
    """Yield (N,) masks: each linked scan, and what hangs on each branch. `ends` (2, L) are by strength."""
    ranks = sparse.csr_array(
        (np.arange(1.0, ends.shape[1] + 1), tuple(ends.astype(np.int32))), (count, count)
    )
    tree, waiting = minimum_spanning_tree(ranks), set(ends.ravel().tolist())
    while waiting:
        order, parents = depth_first_order(tree, min(waiting), directed=False)
        waiting -= set(order.tolist())
        below = np.eye(count, dtype=bool)
        for scan in order[::-1]:
            yield np.arange(count) == scan
            if 1 < np.count_nonzero(below[scan]) < len(order) - 1:
                yield below[scan]
            if parents[scan] >= 0:
                below[parents[scan]] |= below[scan]


def _witnesses(links: list[Pair], shares: sparse.csr_array) -> int:
    """Count links, all from one side to the other, that do not join much the same two views."""
    if len(links) < 2:
        return len(links)
    near, far = (shares[scans][:, scans].toarray() > _SAME_VIEW for scans in np.array(links).T)
    chosen: list[int] = []
    for link, alike in enumerate(near & far):
        chosen += [link] * (not alike[chosen].any())
    return len(chosen)
