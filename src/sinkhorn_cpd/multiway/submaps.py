"""Search submaps on each other: as a group, scans share what no two of them do."""

from dataclasses import replace

import numpy as np

from ..cloud import Array
from ..geometry.scan import Scan
from .overlap import Overlaps
from .pairwise import THOROUGH, Measurement, PairTask, measure_pair
from .pose_graph import inverted
from .stations import Station, submap_cells
from .verification import verify_poses
from .view_graph import ViewGraph

_ROUNDS = 3
_PARTNERS = 2  # larger groups that each group is tried on
_CHECKS = 5  # pairs of scans that are refined from a pose between groups
_ROUGH = 1e-4 * np.eye(6)  # the covariance of such a pose for one pair, as groups are bent by their drift

Members = tuple[int, ...]


class Submaps:
    def __init__(self, graph: ViewGraph, overlaps: Overlaps) -> None:
        self._graph, self._overlaps = graph, overlaps
        self._tried: set[tuple[Members, Members]] = set()

    def join(self) -> None:
        """Try the groups until they change no more, or for a few rounds."""
        for _ in range(_ROUNDS):
            if pairings := [pair for pair in self._likeliest() if pair not in self._tried]:
                self._search(pairings)
                verify_poses(self._graph, self._overlaps)

    def _search(self, pairings: list[tuple[Members, Members]]) -> None:
        graph = self._graph
        self._tried.update(pairings)
        submaps = {members: self._submap(members) for members in dict.fromkeys(sum(pairings, ()))}
        tasks = [
            PairTask(submaps[small], submaps[large], graph.seed, effort=THOROUGH) for small, large in pairings
        ]
        poses = graph.groups.poses
        for (small, large), found in zip(
            pairings, graph.map(measure_pair, tasks, "joining submaps"), strict=True
        ):
            if found.rivalled:  # a refinement would look at no rivals, and call any of them good
                continue
            before, after = np.tile(np.eye(4), (2, 1, 1))
            before[: graph.dimension, 3] = -submaps[small].data.centre
            after[: graph.dimension, 3] = submaps[large].data.centre
            moved = poses.copy()
            moved[list(small)] = after @ found.matrix @ before @ poses[list(small)]
            self._verify(small, large, moved, found)

    def _likeliest(self) -> list[tuple[Members, Members]]:
        groups, pairings = list(map(tuple, self._graph.members)), []
        for rank, small in enumerate(groups):
            larger = [group for group in groups[:rank] if len(group) > 1]
            alike = [-self._graph.similarity[np.ix_(small, large)].max() for large in larger]
            pairings += [(small, larger[k]) for k in np.argsort(alike, kind="stable")[:_PARTNERS]]
        return pairings

    def _submap(self, members: Members) -> Station:
        graph = self._graph
        stations, axes = [graph.stations[scan] for scan in members], slice(graph.dimension)
        parts = [
            points @ pose[axes, axes].T + pose[axes, 3]
            for points, pose in zip(
                graph.map(submap_cells, stations, None), graph.groups.poses[list(members)], strict=True
            )
        ]
        key = f"{stations[0].key} submap {len(self._tried)}"  # unlike any earlier round's
        return replace(stations[0], key=key, data=Scan.of(np.vstack(parts), unit=1.0), unit=1.0)

    def _verify(self, small: Members, large: Members, poses: Array, found: Measurement) -> None:
        """Refine the pairs that the poses lay on each other. If none convinces, the submaps stand in."""
        graph = self._graph
        shares = self._overlaps.shares(poses, np.zeros(len(poses), int))[list(small)][:, list(large)].tocoo()
        best = np.argsort(-shares.data, kind="stable")[:_CHECKS]
        pairs = [graph.pair(small[shares.row[k]], large[shares.col[k]]) for k in best]
        guesses = [inverted(poses[target]) @ poses[source] for source, target in pairs]
        checks = graph.attempt(pairs, None, guesses)
        if pairs and found.verdict == "good" and all(check.verdict != "good" for check in checks):
            stand_in = {"matrix": guesses[0], "pivot": guesses[0][:3, 3], "covariance": _ROUGH}
            graph.record(pairs[0], found._replace(rmse=found.rmse * graph.unit, **stand_in))
