"""How the present poses lay the scans on each other, judged by a few hundred cells of each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..cloud import Array
from ..geometry.features import View
from ..geometry.pyramid import Pyramid
from ..pipeline.verification.surfaces import tally
from .pose_graph import inverted
from .view_graph import ViewGraph

_CELL = 1.5  # in the coarse cells
_RADIUS = 8.0  # in cells: how far above another surface one still counts as passing over it
_MIXERS = np.array([0x2545F4914F6CDD1D, 0x1B873593CC9E2D51, 0x61C8864680B583EB])  # hash a cell's indices


class Contact(NamedTuple):
    """Shares of the smaller scan: what touches the other, what fits it too, and what passes over it."""

    touching: float
    fitting: float
    penetrating: float


class Overlaps:
    def __init__(self, graph: ViewGraph) -> None:
        self._graph = graph
        self._points = [summary.coarse * (summary.radius / graph.unit) for summary in graph.summaries]
        self._views: dict[int, View] = {}

    def shares(self, poses: Array | None = None, labels: Array | None = None, wider: float = 1) -> sparse.csr_array:
        """Return (N, N): the share of the smaller scan's coarse cells that another of its group fills too."""
        graph = self._graph
        if poses is None or labels is None:
            poses, labels = graph.groups.poses, graph.groups.labels
        size = wider * _CELL * np.median([summary.coarse_size for summary in graph.summaries]) / graph.unit
        cells = []
        for points, label, pose in zip(self._points, labels, poses, strict=True):
            places = (points @ pose[:3, :3].T + pose[:3, 3]) / size + 0.382  # off any plane through 0
            cells.append(np.unique(np.floor(places).clip(-1e15, 1e15).astype(np.int64) @ _MIXERS + label))
        counts = np.array(list(map(len, cells)))
        columns = np.unique(np.concatenate(cells), return_inverse=True)[1]
        filled = sparse.csr_array((np.ones(len(columns), np.float32), columns, np.cumsum([0, *counts])))
        shared = (filled @ filled.T).tocoo()
        shared.data /= np.minimum(counts[shared.row], counts[shared.col])
        shared.data *= labels[shared.row] == labels[shared.col]
        return shared.tocsr()

    def contact(self, source: int, target: int) -> Contact:
        poses, axes = self._graph.groups.poses, [*range(self._graph.dimension), 3]
        pose = (inverted(poses[target]) @ poses[source])[np.ix_(axes, axes)][None]
        own, other = self._view(source), self._view(target)
        forth = tally(own, other, pose, reach=_RADIUS)
        back = tally(other, own, np.linalg.inv(pose), reach=_RADIUS)
        # The far side of a solid passes over a scan of its near side, so the milder side counts.
        tallies = (
            forth.touching[0],
            np.trace(forth.equations[0, :3, :3]),
            min(forth.clashing, back.clashing)[0],
        )
        return Contact(*(float(count / min(own.weights.sum(), other.weights.sum())) for count in tallies))

    def _view(self, scan: int) -> View:
        if scan not in self._views:
            points = self._points[scan][:, : self._graph.dimension].astype(np.float64)
            self._views[scan] = View(Pyramid(points).cells(0.0))
        return self._views[scan]
