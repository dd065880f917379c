"""A pose with its verdict, in the working frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..cloud import Array
from ..solvers.loop import Solution
from ..transforms import Transform

Verdict = Literal["good", "ambiguous", "failed"]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What `Result` reports, before it is mapped to the caller's coordinates.

    Attributes:
        tolerance: The distance within which a source point counts as lying on the target.
        covariance: Computes the pose covariance about the source's moved origin, which few callers ask for.
        score: The evidence that the pose is more than chance; see `search.evidence`.
    """

    solution: Solution
    verdict: Verdict
    reasons: tuple[str, ...]
    overlap: float = 0.0
    rmse: float = math.nan
    tolerance: float = 0.0
    alternatives: tuple[Transform, ...] = ()
    weak_directions: tuple[str, ...] = ()
    covariance: Callable[[], Array] | None = None
    score: float = 0.0

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-min(max(self.score, -30), 30)))
