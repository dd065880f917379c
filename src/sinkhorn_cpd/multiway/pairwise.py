"""What a worker does with a pair of scans."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ..cloud import Array
from ..io.transforms.exchange import spatial
from ..models.motion import IN_SPACE
from ..pipeline.door import solve
from ..pipeline.verification.ranking import CLEAR
from ..problem import set_up
from ..result import Verdict
from ..transforms import Linear
from .stations import Station

QUICK, THOROUGH = 1, 99  # rounds of generators. With a guess, the first only refines it
_EXACT = 1e-12  # the least variance, as for a scan and its copy


@dataclass(frozen=True, eq=False)
class PairTask:
    """A pair to search with some `effort`, near a 4 × 4 `guess` between the working frames if it has one."""

    source: Station
    target: Station
    seed: int
    guess: Array | None = None
    effort: int = QUICK
    features: Any = None


class Measurement(NamedTuple):
    """What a pair gave, between the working frames and always in 3-D. See `Result` for most fields.

    Attributes:
        score: By how much its confidence clears that of "good", in log odds.
        rivalled: Whether distinct poses fit about as well.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    overlap: float
    rmse: float
    matrix: Array
    pivot: Array
    covariance: Array
    score: float
    rivalled: bool = False


def measure_pair(task: PairTask) -> Measurement:
    source, target = task.source.prepared(), task.target.prepared()
    problem = set_up(source, target, seed=task.seed, features=task.features)
    if task.guess is not None:
        axes = [*range(source.dimension), 3]
        problem = replace(problem, given=Linear(task.guess[np.ix_(axes, axes)]), guessed=True)
    outcome = solve(problem, effort=task.effort)
    covariance, free = _EXACT * np.eye(6), IN_SPACE[source.dimension]
    if outcome.verdict != "failed" and outcome.covariance:
        covariance[np.ix_(free, free)] += outcome.covariance()
    matrix, rmse = spatial(outcome.solution.pose.matrix), outcome.rmse * target.unit
    return Measurement(
        outcome.verdict,
        outcome.reasons,
        outcome.overlap,
        rmse,
        matrix,
        matrix[:3, 3],
        covariance,
        float(logit(outcome.confidence).clip(-30, 30)) - CLEAR,
        bool(outcome.alternatives),
    )
