"""The view graph: the scans, the pairs tried so far, and the groups that their links make."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..cloud import Array
from ..errors import InputError
from ..io.frames import check_frames
from ..jobs import Failure, Workers, run_tasks
from ..pipeline.scene import NEAR, NEAR_TURN
from ..recipes.base import Progress
from . import vlad
from .cycle_consistency import Groups, grouped
from .init import rigid_start
from .pairwise import QUICK, Measurement, PairTask, measure_pair
from .pose_graph import Edges, inverted
from .stations import Station, Summary, allowance, summarise

Pair = tuple[int, int]  # a source and a target

_RANKS = {"failed": 0, "ambiguous": 1, "good": 2}
_DOUBTFUL = 0.2  # the weight of an ambiguous link beside a good one
_STRONG = 2.0  # a score that chance hardly reaches among hundreds of pairs
_SURE = 5.0  # a higher score adds no weight


class ViewGraph:
    """Scans that have a shape are numbered from 0 here; `numbers` are their places in the caller's list."""

    def __init__(
        self,
        scans: Sequence[Any],
        names: Sequence[str],
        workers: Workers,
        seed: int,
        progress: Progress | None,
        features: Any,
        init: Sequence[Any],
    ) -> None:
        self.workers, self.seed, self._progress = workers, seed, progress
        self.features = features
        run = os.urandom(8).hex()  # a cluster's workers outlive the run, and its files may change
        stations = [
            Station(f"{run} {number}", name, scan, *allowance(len(scans)))
            for number, (scan, name) in enumerate(zip(scans, names, strict=True))
        ]
        summaries = self.map(summarise, stations, "reading")
        self.shapeless = {
            number: summary for number, summary in enumerate(summaries) if isinstance(summary, str)
        }
        self.numbers = [number for number in range(len(scans)) if number not in self.shapeless]
        if not self.numbers:
            raise InputError(f"{names[0]}: {summaries[0]}")
        self.summaries: list[Summary] = [summaries[number] for number in self.numbers]
        check_frames([summary.frame for summary in self.summaries], aligning=True)
        self.dimension = len(self.summaries[0].centre)
        for number in self.numbers:
            if len(summaries[number].centre) != self.dimension:
                raise InputError(
                    f"the dimensions differ: {names[self.numbers[0]]} has {self.dimension}-D points "
                    f"and {names[number]} {len(summaries[number].centre)}-D"
                )
        self.unit = float(np.median([summary.radius for summary in self.summaries]))
        _, room = allowance(len(scans), np.percentile([summary.points for summary in self.summaries], 90))
        self.stations = [replace(stations[number], unit=self.unit, room=room) for number in self.numbers]
        # From each scan's own coordinates to its working frame, but for the unit.
        self.centring = np.tile(np.eye(4), (len(self), 1, 1))
        self.centring[:, : self.dimension, 3] = [-summary.centre / self.unit for summary in self.summaries]
        self.init = {
            scan: rigid_start(init[number], self.summaries[scan].centre, names[number])
            for scan, number in enumerate(self.numbers)
            if init[number] is not None
        }
        # The same poses, from the working frames.
        self.starts = {scan: pose.copy() for scan, pose in self.init.items()}
        for scan, pose in self.starts.items():
            pose[:3, 3] = pose[:3, 3] / self.unit - pose[:3, :3] @ self.centring[scan, :3, 3]
        self.measurements: dict[Pair, Measurement] = {}
        self.odometry: set[Pair] = set()  # links of a sequence, which place a scan even if ambiguous
        self.guided: set[Pair] = set()  # links found near the starts, which do so too
        self.refuted: set[Pair] = set()
        self._strict = True
        self.searched: set[tuple[Pair, int, bool]] = set()
        self.refined: set[Pair] = set()
        self._groups: Groups | None = None

    def __len__(self) -> int:
        return len(self.stations)

    def report(self, stage: str, fraction: float) -> None:
        if self._progress:
            self._progress(stage, fraction)

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], stage: str | None) -> list[Any]:
        """Return `function` of each task, in their order."""
        results = {}
        for (index, _), result in run_tasks(partial(_second, function), enumerate(tasks), self.workers):
            if isinstance(result, Failure):
                raise InputError(result.reason)
            results[index] = result
            if stage:
                self.report(stage, len(results) / len(tasks))
        return [results[index] for index in range(len(tasks))]

    def pair(self, one: int, other: int) -> Pair:
        """Make the smaller scan the source, so that a pair's overlap is that of the smaller."""
        source, target = sorted((int(one), int(other)), key=lambda scan: (self.summaries[scan].radius, scan))
        return source, target

    def attempt(
        self, pairs: Iterable[Pair], stage: str | None, guesses: Any = None, effort: int = QUICK
    ) -> list[Measurement]:
        """Search each pair, or refine its guess."""
        pairs = list(pairs)
        tasks = [
            PairTask(self.stations[source], self.stations[target], self.seed, guess, effort, self.features)
            for (source, target), guess in zip(
                pairs, [None] * len(pairs) if guesses is None else guesses, strict=True
            )
        ]
        found = self.map(measure_pair, tasks, stage)
        for pair, measurement in zip(pairs, found, strict=True):
            self.record(pair, measurement)
        return found

    def record(self, pair: Pair, measurement: Measurement) -> None:
        """Keep the best of a pair's measurements."""
        if pair not in self.measurements or _merit(measurement) > _merit(self.measurements[pair]):
            self.measurements[pair] = measurement
            self._groups = self._groups if measurement.verdict == "failed" else None

    def search(
        self, pairs: Sequence[Pair], stage: str | None, effort: int = QUICK, guided: bool = False
    ) -> None:
        """Search each pair that has not had this search: everywhere, or if `guided` near its starts."""
        pairs = [pair for pair in pairs if (pair, effort, guided) not in self.searched]
        self.searched.update((pair, effort, guided) for pair in pairs)
        self.attempt(pairs, stage, list(map(self._start, pairs)) if guided else None, effort)

    def _start(self, pair: Pair) -> Array:
        return inverted(self.starts[pair[1]]) @ self.starts[pair[0]]

    def strays(self, pair: Pair) -> bool:
        """Whether a link is further from its scans' starts than a guess may be off."""
        if not self.starts.keys() >= set(pair):
            return False
        gap = inverted(self._start(pair)) @ self.measurements[pair].matrix
        turned = (np.trace(gap[:3, :3]) - 1) / 2 < math.cos(NEAR_TURN)
        return bool(turned or np.linalg.norm(gap[:3, 3]) * self.unit > NEAR * self.summaries[pair[0]].radius)

    def is_open(self, pair: Pair) -> bool:
        """Whether a refinement could still add to what is known of a pair."""
        return pair not in self.refined and (
            pair not in self.measurements or self.measurements[pair].verdict != "good"
        )

    def is_strong(self, pair: Pair) -> bool:
        """Whether a link may be trusted by itself. The more scans there are, the more that takes."""
        measurement, needed = self.measurements[pair], min(_STRONG, math.log2(max(len(self) - 1, 1)) / 2)
        beyond_chance = pair in self.guided or measurement.score >= needed
        return pair in self.odometry or (measurement.verdict == "good" and beyond_chance)

    def weight(self, pair: Pair) -> float:
        measurement = self.measurements[pair]
        weight = (1 + min(max(measurement.score, 0.0), _SURE)) * (
            1 if measurement.verdict == "good" else _DOUBTFUL
        )
        return weight + _SURE * (pair in self.odometry)

    def admit_weak_links(self) -> None:
        """From now on every good link may join groups."""
        self._strict, self._groups = False, None

    def admit_guided_links(self) -> None:
        """The links so far were found near the starts. From now on they join groups, even if ambiguous."""
        self.guided, self._groups = set(self.linked), None

    def refute(self, pairs: set[Pair]) -> None:
        """Leave out these links, and no others."""
        if pairs != self.refuted:
            self.refuted, self._groups = pairs, None

    @property
    def linked(self) -> list[Pair]:
        """The pairs of `edges`, in their order."""
        return sorted(
            {pair for pair, found in self.measurements.items() if found.verdict != "failed"} - self.refuted
        )

    @property
    def kept(self) -> list[Pair]:
        """The links on which the poses rest."""
        return list(compress(self.linked, self.groups.kept))

    @property
    def edges(self) -> Edges:
        pairs = self.linked
        found = [self.measurements[pair] for pair in pairs]
        good = np.array([measurement.verdict == "good" and not self._strict for measurement in found], bool)
        source, target = np.array(pairs, int).reshape(-1, 2).T
        return Edges(
            source,
            target,
            np.array([measurement.matrix for measurement in found]).reshape(-1, 4, 4),
            np.array([measurement.pivot for measurement in found]).reshape(-1, 3),
            np.array([measurement.covariance for measurement in found]).reshape(-1, 6, 6),
            np.array(list(map(self.weight, pairs))),
            good | np.array([self.is_strong(pair) or pair in self.guided for pair in pairs], bool),
        )

    @property
    def groups(self) -> Groups:
        if self._groups is None:
            self._groups = grouped(len(self), self.edges)
        return self._groups

    @property
    def members(self) -> list[list[int]]:
        """The scans of each group, the largest first."""
        labels = self.groups.labels
        groups = (np.flatnonzero(labels == label).tolist() for label in np.unique(labels))
        return sorted(groups, key=len, reverse=True)

    @property
    def looped_parts(self) -> Array:
        """(N,) one label for scans that closed loops hold together."""
        return connected_components(
            self.edges.only(self.groups.confirmed).adjacency(len(self)), directed=False
        )[1]

    @cached_property
    def similarity(self) -> Array:
        """(N, N): how alike each two scans look."""
        size = float(np.median([summary.described_size for summary in self.summaries])) / self.unit
        training = self.stations[:: 1 + len(self) // vlad.TRAINING_SCANS]
        samples = self.map(partial(vlad.descriptors, size=size, most=1000), training, None)
        sign = partial(vlad.signature, size=size, vocabulary=vlad.Vocabulary.learnt(np.vstack(samples)))
        return vlad.similarity(np.array(self.map(sign, self.stations, "describing")))


def _second(function: Callable[[Any], Any], task: tuple[int, Any]) -> Any:
    return function(task[1])


def _merit(measurement: Measurement) -> tuple[int, float]:
    return _RANKS[measurement.verdict], measurement.score
