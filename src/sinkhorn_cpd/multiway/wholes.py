"""Search whole groups on each other: together, scans share what no two of them do."""

from dataclasses import replace

import numpy as np

from ..cloud import Array
from ..geometry.scan import Scan
from .graph import inverted
from .linking import Attempt, Finding, find
from .network import Network
from .sketches import Sketches
from .stations import Station, outline
from .vetting import vet

_ROUNDS = 3
_PARTNERS = 2  # larger groups that each group is tried on
_PROOFS = 5  # pairs of scans that are refined from a pose between groups
_ROUGH = 1e-4 * np.eye(6)  # the covariance of such a pose for one pair, as groups are bent by their drift

Members = tuple[int, ...]


class Wholes:
    def __init__(self, network: Network, sketches: Sketches) -> None:
        self._network, self._sketches = network, sketches
        self._tried: set[tuple[Members, Members]] = set()

    def join(self) -> None:
        """Try the groups until they change no more, or for a few rounds."""
        for _ in range(_ROUNDS):
            if meetings := [pair for pair in self._likeliest() if pair not in self._tried]:
                self._search(meetings)
                vet(self._network, self._sketches)

    def _search(self, meetings: list[tuple[Members, Members]]) -> None:
        network = self._network
        self._tried.update(meetings)
        wholes = {members: self._whole(members) for members in dict.fromkeys(sum(meetings, ()))}
        attempts = [Attempt(wholes[small], wholes[large], network.seed) for small, large in meetings]
        poses = network.groups.poses
        for (small, large), found in zip(
            meetings, network.map(find, attempts, "joining groups"), strict=True
        ):
            before, after = np.tile(np.eye(4), (2, 1, 1))
            before[: network.dimension, 3] = -wholes[small].data.centre
            after[: network.dimension, 3] = wholes[large].data.centre
            moved = poses.copy()
            moved[list(small)] = after @ found.matrix @ before @ poses[list(small)]
            self._prove(small, large, moved, found)

    def _likeliest(self) -> list[tuple[Members, Members]]:
        groups, meetings = list(map(tuple, self._network.members)), []
        for rank, small in enumerate(groups):
            larger = [group for group in groups[:rank] if len(group) > 1]
            alike = [-self._network.likeness[np.ix_(small, large)].max() for large in larger]
            meetings += [(small, larger[k]) for k in np.argsort(alike, kind="stable")[:_PARTNERS]]
        return meetings

    def _whole(self, members: Members) -> Station:
        network = self._network
        stations, axes = [network.stations[scan] for scan in members], slice(network.dimension)
        parts = [
            points @ pose[axes, axes].T + pose[axes, 3]
            for points, pose in zip(
                network.map(outline, stations, None), network.groups.poses[list(members)], strict=True
            )
        ]
        key = f"{stations[0].key} whole {len(self._tried)}"  # unlike any earlier round's
        return replace(stations[0], key=key, data=Scan.of(np.vstack(parts), unit=1.0), unit=1.0)

    def _prove(self, small: Members, large: Members, poses: Array, found: Finding) -> None:
        """Refine the pairs that the poses lay on each other. If none convinces, a good whole stands in."""
        network = self._network
        shares = self._sketches.overlaps(poses, np.zeros(len(poses), int))[list(small)][
            :, list(large)
        ].tocoo()
        best = np.argsort(-shares.data, kind="stable")[:_PROOFS]
        pairs = [network.pair(small[shares.row[k]], large[shares.col[k]]) for k in best]
        guesses = [inverted(poses[target]) @ poses[source] for source, target in pairs]
        proofs = network.attempt(pairs, None, guesses)
        if pairs and found.verdict == "good" and all(proof.verdict != "good" for proof in proofs):
            stand_in = {"matrix": guesses[0], "pivot": guesses[0][:3, 3], "covariance": _ROUGH}
            network.record(pairs[0], found._replace(rmse=found.rmse * network.unit, **stand_in))
