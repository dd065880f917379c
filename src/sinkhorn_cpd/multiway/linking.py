"""What a worker does with a pair of scans."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..problem import state_problem
from ..result import Verdict
from ..search import search
from ..search.surfaces import PARAMETERS
from ..transforms import Linear
from ..transforms.exchange import spatial
from .stations import Station

_EXACT = 1e-12  # the least variance, as for a scan and its copy


@dataclass(frozen=True, eq=False)
class Attempt:
    """A pair to search with some `effort`, or to refine from a 4 × 4 `guess` between the working frames."""

    source: Station
    target: Station
    seed: int
    guess: Array | None = None
    effort: int | None = None


class Finding(NamedTuple):
    """What an attempt gave, between the working frames and always in 3-D. See `Result` for the fields."""

    verdict: Verdict
    reasons: tuple[str, ...]
    overlap: float
    rmse: float
    matrix: Array
    pivot: Array
    covariance: Array
    score: float


def find(attempt: Attempt) -> Finding:
    source, target = attempt.source.prepared(), attempt.target.prepared()
    problem = state_problem(source, target, seed=attempt.seed)
    if attempt.guess is not None:
        axes = [*range(source.dimension), 3]
        problem = replace(problem, given=Linear(attempt.guess[np.ix_(axes, axes)]), guessed=True)
    outcome = search(problem, attempt.effort)
    covariance, free = _EXACT * np.eye(6), PARAMETERS[source.dimension]
    if outcome.verdict != "failed" and outcome.covariance:
        covariance[np.ix_(free, free)] += outcome.covariance()
    matrix, rmse = spatial(outcome.solution.pose.matrix), outcome.rmse * target.unit
    return Finding(
        outcome.verdict,
        outcome.reasons,
        outcome.overlap,
        rmse,
        matrix,
        matrix[:3, 3],
        covariance,
        outcome.score,
    )
