"""Findings, and the one place that turns them into a verdict."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

from ...cloud import Array
from ...solvers.loop import Solution
from ...transforms import Transform

Verdict = Literal["good", "ambiguous", "failed"]


class Doubt(Enum):
    """What can speak against a result."""

    NO_EVIDENCE = auto()  # the clouds agree no better than unrelated ones
    CONTRADICTED = auto()  # the data show that the result is wrong
    WEAK_EVIDENCE = auto()  # it is probably right, but wrong results sometimes look like this
    RIVALS = auto()  # distinct transforms fit as well
    DEGENERATE = auto()  # the data leave a motion open
    DISTORTED = auto()  # a warp fits, but folds in places
    INCOMPLETE = auto()  # some scans of a merge have no pose
    HINT = auto()  # a likely cause of the other findings, which decides nothing


REFUTING = frozenset({Doubt.NO_EVIDENCE, Doubt.CONTRADICTED})


class Finding(NamedTuple):
    """A doubt, with its reason in the user's words."""

    doubt: Doubt
    reason: str


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    doubts = {finding.doubt for finding in findings} - {Doubt.HINT}
    if doubts & REFUTING:
        return "failed"
    return "ambiguous" if doubts else "good"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What `Result` reports, in the working frames.

    Attributes:
        confidence: From 0 to 1, how often a result with this evidence is right.
        tolerance: The distance within which a source point counts as lying on the target.
        covariance: Computes the pose covariance about the source's moved origin, which few callers ask for.
        inliers: Computes, for each of the source scan's points, whether it helped to decide the result.
        by_features: Whether the points' features clearly agree, even if they leave a motion open.
    """

    solution: Solution
    findings: tuple[Finding, ...]
    confidence: float
    overlap: float = 0.0
    rmse: float = math.nan
    tolerance: float = 0.0
    alternatives: tuple[Transform, ...] = ()
    weak_directions: tuple[str, ...] = ()
    covariance: Callable[[], Array] | None = None
    inliers: Callable[[], Array] | None = None
    by_features: bool = False

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def reasons(self) -> tuple[str, ...]:
        return () if self.verdict == "good" else tuple(finding.reason for finding in self.findings)
