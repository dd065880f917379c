"""Close loops: refine the pairs that the poses so far lay on each other."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from ..cloud import Array
from .graph import inverted
from .network import Network, Pair

_CELL = 1.5  # in the cells of a sketch
_WORTH = 0.3  # the least overlap, by the sketches, of a pair worth refining
_ROUNDS = 3
_FAR = 6  # over this many links, drift may be more than a refinement undoes
_BLOCK = 256  # scans whose distances to all others are held at once


def overlaps(network: Network) -> sparse.csr_array:
    """Return (N, N): the share of the smaller scan's coarse cells that the other, of its group, fills too."""
    groups, surveys = network.groups, network.surveys
    size = _CELL * np.median([look.sketch_size for look in surveys]) / network.unit
    cells = []
    for look, label, pose in zip(surveys, groups.labels, groups.poses, strict=True):
        points = look.sketch @ pose[:3, :3].T * (look.radius / network.unit) + pose[:3, 3]
        index = np.floor(points / size + 0.382).clip(-1e15, 1e15).astype(np.int64)
        cells.append(np.unique(index @ _MIXERS + label))
    counts = np.array(list(map(len, cells)))
    columns = np.unique(np.concatenate(cells), return_inverse=True)[1]
    filled = sparse.csr_array((np.ones(len(columns), np.float32), columns, np.cumsum([0, *counts])))
    shared = (filled @ filled.T).tocoo()
    shared.data /= np.minimum(counts[shared.row], counts[shared.col])
    shared.data *= groups.labels[shared.row] == groups.labels[shared.col]
    return shared.tocsr()


_MIXERS = np.array([0x2545F4914F6CDD1D, 0x1B873593CC9E2D51, 0x61C8864680B583EB])  # hash a cell's indices


def refine(network: Network, pairs: list[Pair], stage: str) -> list:
    """Refine pairs of one group from their present poses."""
    network.refined.update(pairs)
    source, target = np.array(pairs, int).reshape(-1, 2).T
    poses = network.groups.poses
    return network.attempt(pairs, stage, inverted(poses[target]) @ poses[source])


def close_loops(network: Network) -> None:
    for _ in range(_ROUNDS):
        hops = _chosen(network)
        if not hops:
            return
        found = refine(network, list(hops), "closing loops")
        lost = [p for p, finding in zip(hops, found, strict=True) if finding.verdict != "good"]
        network.search([pair for pair in lost if hops[pair] >= _FAR], "closing loops", effort=1)


def _chosen(network: Network) -> dict[Pair, float]:
    """For each scan, the untried pair that overlaps well and closes a long loop, and that loop's length."""
    count, overlap, edges = len(network), overlaps(network), network.edges.only(network.groups.kept)
    graph = sparse.csr_array((np.ones(len(edges.source)), (edges.source, edges.target)), shape=(count, count))
    chosen: dict[Pair, float] = {}
    for first in range(0, count, _BLOCK):
        scans = np.arange(first, min(first + _BLOCK, count))
        distances: Array = shortest_path(graph, "D", directed=False, unweighted=True, indices=scans)
        for scan, hops, shares in zip(scans.tolist(), distances, overlap[scans].toarray(), strict=True):
            others = np.flatnonzero((shares >= _WORTH) & (hops > 1))
            for other in others[np.argsort(-shares[others] * np.sqrt(hops[others]), kind="stable")]:
                pair = network.pair(scan, other)
                if pair not in chosen and network.is_open(pair):
                    chosen[pair] = hops[other]
                    break
    return dict(sorted(chosen.items()))
