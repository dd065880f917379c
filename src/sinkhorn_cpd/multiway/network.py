"""The scans, the pairs tried so far, and the groups that their links make."""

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
from ..jobs import Failure, Workers, run_tasks
from ..recipes.base import Progress
from . import likeness
from .graph import Edges
from .linking import Attempt, Finding, find
from .loops import Groups, grouped
from .stations import Station, Survey, allowance, survey

Pair = tuple[int, int]  # a source and a target

_RANKS = {"failed": 0, "ambiguous": 1, "good": 2}
_DOUBTFUL = 0.2  # the weight of an ambiguous link beside a good one
_STRONG = 2.0  # a score that chance hardly reaches among hundreds of pairs
_SURE = 5.0  # a higher score adds no weight


class Network:
    """Scans that have a shape are numbered from 0 here; `numbers` are their places in the caller's list."""

    def __init__(
        self,
        scans: Sequence[Any],
        names: Sequence[str],
        workers: Workers,
        seed: int,
        progress: Progress | None,
    ) -> None:
        self.workers, self.seed, self._progress = workers, seed, progress
        run = os.urandom(8).hex()  # a cluster's workers outlive the run, and its files may change
        stations = [
            Station(f"{run} {number}", name, scan, *allowance(len(scans)))
            for number, (scan, name) in enumerate(zip(scans, names, strict=True))
        ]
        looks = self.map(survey, stations, "reading")
        self.shapeless = {number: look for number, look in enumerate(looks) if isinstance(look, str)}
        self.numbers = [number for number in range(len(scans)) if number not in self.shapeless]
        if not self.numbers:
            raise InputError(f"{names[0]}: {looks[0]}")
        self.surveys: list[Survey] = [looks[number] for number in self.numbers]
        self.dimension = len(self.surveys[0].centre)
        for number in self.numbers:
            if len(looks[number].centre) != self.dimension:
                raise InputError(
                    f"the dimensions differ: {names[self.numbers[0]]} has {self.dimension}-D points "
                    f"and {names[number]} {len(looks[number].centre)}-D"
                )
        self.unit = float(np.median([look.radius for look in self.surveys]))
        _, room = allowance(len(scans), np.percentile([look.points for look in self.surveys], 90))
        self.stations = [replace(stations[number], unit=self.unit, room=room) for number in self.numbers]
        # From each scan's own coordinates to its working frame, but for the unit.
        self.centring = np.tile(np.eye(4), (len(self), 1, 1))
        self.centring[:, : self.dimension, 3] = [-look.centre / self.unit for look in self.surveys]
        self.findings: dict[Pair, Finding] = {}
        self.tracked: set[Pair] = set()  # links of a sequence, which place a scan even if ambiguous
        self.refuted: set[Pair] = set()
        self._strict = True
        self.searched: set[tuple[Pair, int | None]] = set()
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
        source, target = sorted((int(one), int(other)), key=lambda scan: (self.surveys[scan].radius, scan))
        return source, target

    def attempt(
        self, pairs: Iterable[Pair], stage: str | None, guesses: Any = None, effort: int | None = None
    ) -> list[Finding]:
        """Search each pair, or refine its guess."""
        pairs = list(pairs)
        attempts = [
            Attempt(self.stations[source], self.stations[target], self.seed, guess, effort)
            for (source, target), guess in zip(
                pairs, [None] * len(pairs) if guesses is None else guesses, strict=True
            )
        ]
        found = self.map(find, attempts, stage)
        for pair, finding in zip(pairs, found, strict=True):
            self.record(pair, finding)
        return found

    def record(self, pair: Pair, finding: Finding) -> None:
        """Keep the best of a pair's findings."""
        if pair not in self.findings or _merit(finding) > _merit(self.findings[pair]):
            self.findings[pair] = finding
            self._groups = self._groups if finding.verdict == "failed" else None

    def search(self, pairs: Sequence[Pair], stage: str | None, effort: int | None = None) -> None:
        pairs = [pair for pair in pairs if (pair, effort) not in self.searched]
        self.searched.update((pair, effort) for pair in pairs)
        self.attempt(pairs, stage, effort=effort)

    def is_open(self, pair: Pair) -> bool:
        """Whether a refinement could still add to what is known of a pair."""
        return pair not in self.refined and (
            pair not in self.findings or self.findings[pair].verdict != "good"
        )

    def is_strong(self, pair: Pair) -> bool:
        """Whether a link may be trusted by itself. The more scans there are, the more that takes."""
        finding, needed = self.findings[pair], min(_STRONG, math.log2(max(len(self) - 1, 1)) / 2)
        return pair in self.tracked or (finding.verdict == "good" and finding.score >= needed)

    def weight(self, pair: Pair) -> float:
        finding = self.findings[pair]
        weight = (1 + min(max(finding.score, 0.0), _SURE)) * (1 if finding.verdict == "good" else _DOUBTFUL)
        return weight + _SURE * (pair in self.tracked)

    def admit_weak_links(self) -> None:
        """From now on every good link may join groups."""
        self._strict, self._groups = False, None

    def refute(self, pairs: set[Pair]) -> None:
        """Leave out these links, and no others."""
        if pairs != self.refuted:
            self.refuted, self._groups = pairs, None

    @property
    def linked(self) -> list[Pair]:
        """The pairs of `edges`, in their order."""
        return sorted(
            {pair for pair, found in self.findings.items() if found.verdict != "failed"} - self.refuted
        )

    @property
    def kept(self) -> list[Pair]:
        """The links on which the poses rest."""
        return list(compress(self.linked, self.groups.kept))

    @property
    def edges(self) -> Edges:
        pairs = self.linked
        found = [self.findings[pair] for pair in pairs]
        good = np.array([finding.verdict == "good" and not self._strict for finding in found], bool)
        source, target = np.array(pairs, int).reshape(-1, 2).T
        return Edges(
            source,
            target,
            np.array([finding.matrix for finding in found]).reshape(-1, 4, 4),
            np.array([finding.pivot for finding in found]).reshape(-1, 3),
            np.array([finding.covariance for finding in found]).reshape(-1, 6, 6),
            np.array(list(map(self.weight, pairs))),
            good | np.array(list(map(self.is_strong, pairs)), bool),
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
        return connected_components(self.edges.only(self.groups.confirmed).graph(len(self)), directed=False)[
            1
        ]

    @cached_property
    def likeness(self) -> Array:
        """(N, N): how alike each two scans look."""
        size = float(np.median([look.described_size for look in self.surveys])) / self.unit
        teachers = self.stations[:: 1 + len(self) // likeness.TEACHERS]
        lessons = self.map(partial(likeness.descriptors, size=size, most=1000), teachers, None)
        sign = partial(
            likeness.signature, size=size, vocabulary=likeness.Vocabulary.learnt(np.vstack(lessons))
        )
        return likeness.likeness(np.array(self.map(sign, self.stations, "describing")))


def _second(function: Callable[[Any], Any], task: tuple[int, Any]) -> Any:
    return function(task[1])


def _merit(finding: Finding) -> tuple[int, float]:
    return _RANKS[finding.verdict], finding.score
