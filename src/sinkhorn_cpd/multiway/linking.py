"""What a worker does with a pair of scans."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..api import result_of
from ..cloud import Array
from ..problem import state_problem
from ..result import Verdict
from ..search import search
from ..transforms import Linear
from ..transforms.exchange import spatial
from .stations import Station

_MOTIONS = {2: [0, 1, 5], 3: [0, 1, 2, 3, 4, 5]}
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


def find(attempt: Attempt) -> Finding:
    source, target = attempt.source.prepared(), attempt.target.prepared()
    axes = [*range(source.dimension), 3]
    inward, outward = Linear(source.frame), Linear(target.frame).inverse()
    init = None if attempt.guess is None else outward @ Linear(attempt.guess[np.ix_(axes, axes)]) @ inward
    problem = state_problem(source, target, init=init, seed=attempt.seed)
    outcome = search(problem) if attempt.effort is None else search(problem, effort=attempt.effort)
    result = result_of(problem, outcome)
    pivot, covariance = np.zeros(3), _EXACT * np.eye(6)
    if result.verdict != "failed":
        pivot[: source.dimension] = Linear(target.frame)(result.pivot)
        free = _MOTIONS[source.dimension]
        units = np.where(np.array(free) < 3, target.unit, 1.0)
        covariance[np.ix_(free, free)] += result.covariance / np.outer(units, units)
    matrix = spatial(outcome.solution.pose.matrix)
    return Finding(result.verdict, result.reasons, result.overlap, result.rmse, matrix, pivot, covariance)
