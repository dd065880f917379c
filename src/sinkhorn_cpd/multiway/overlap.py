"""How the present poses lay the scans on each other, judged by a few hundred cells of each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..cloud import Array
from ..geometry.cells import Cells
from ..geometry.features import View
from ..pipeline.verification.free_space import Sight, estimate_viewpoints, seen_through, sight_from
from ..pipeline.verification.surfaces import tally
from .pose_graph import inverted
from .view_graph import Pair, ViewGraph

_CELL = 1.5  # in the coarse cells
_RADIUS = 8.0  # in cells: how far above another surface one still counts as passing over it
_UNMOVED = 0.01  # in radii and radians: an eighth of a cell or so
_VIEWPOINTS, _STEP = 4, 2  # the most candidates for a scan, and the cells for each of their rays
_LEEWAY = 0.4  # a candidate may hide this much more of a scan than the likeliest: the other scans choose
_MIXERS = np.array([0x2545F4914F6CDD1D, 0x1B873593CC9E2D51, 0x61C8864680B583EB])  # hash a cell's indices


class Contact(NamedTuple):
    """How two scans meet, in cells.

    Attributes:
        touching, passing: What touches the other scan, and what passes over it.
        hidden: (2, V) what the other hides of each scan, from each of its candidate viewpoints.
        opposed: (V, V) whether those viewpoints of the two lie on opposite sides.
        fitting: The share of the smaller scan that fits the other.
    """

    touching: float
    passing: float
    hidden: Array
    opposed: Array
    fitting: float


class Overlaps:
    def __init__(self, graph: ViewGraph) -> None:
        self._graph = graph
        self._points = [summary.coarse * (summary.radius / graph.unit) for summary in graph.summaries]
        self._views: dict[int, tuple[View, Sight]] = {}
        self._contacts: dict[Pair, tuple[Array, Contact]] = {}

    def shares(
        self, poses: Array | None = None, labels: Array | None = None, wider: float = 1
    ) -> sparse.csr_array:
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
        """Return the contact under the present poses. It is measured anew only if they have changed."""
        poses, axes = self._graph.groups.poses, [*range(self._graph.dimension), 3]
        pose = (inverted(poses[target]) @ poses[source])[np.ix_(axes, axes)][None]
        known = self._contacts.get((source, target))
        if known is None or abs(known[0] - pose).max() > _UNMOVED:
            known = self._contacts[source, target] = pose, self._measured(source, target, pose)
        return known[1]

    def _measured(self, source: int, target: int, pose: Array) -> Contact:
        (own, own_sight), (other, other_sight) = self._seen(source), self._seen(target)
        inverse, hidden = np.linalg.inv(pose), np.zeros((2, _VIEWPOINTS))
        forth, back = tally(own, other, pose, reach=_RADIUS), tally(other, own, inverse, reach=_RADIUS)
        rays = (own_sight, other, pose, back.distances), (other_sight, own, inverse, forth.distances)
        for row, arguments in zip(hidden, rays, strict=True):
            row[:] = np.resize(seen_through(*arguments), _VIEWPOINTS)
        here, there = (
            np.resize(sight.viewpoints - view.points.mean(axis=0), (_VIEWPOINTS, self._graph.dimension))
            for view, sight in (self._seen(source), self._seen(target))
        )
        return Contact(
            float(forth.touching[0] + back.touching[0]) / 2,
            # The far side of a solid passes over a scan of its near side, so the milder side counts.
            float(min(forth.clashing[0], back.clashing[0])),
            hidden,
            here @ pose[0, :-1, :-1].T @ there.T < 0,
            float(np.trace(forth.equations[0, :3, :3]) / min(own.weights.sum(), other.weights.sum())),
        )

    def _seen(self, scan: int) -> tuple[View, Sight]:
        if scan not in self._views:
            graph, summary = self._graph, self._graph.summaries[scan]
            points = self._points[scan][:, : graph.dimension].astype(np.float64)
            view = View(Cells(points, summary.counts.astype(np.float64), summary.coarse_size / graph.unit))
            self._views[scan] = view, sight_from(estimate_viewpoints(view, _LEEWAY), view, _STEP)
        return self._views[scan]
