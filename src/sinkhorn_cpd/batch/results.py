"""What a batch gives for one pair."""

import math
from dataclasses import dataclass
from typing import Literal

from ..cloud import Array
from ..errors import InputError
from ..transforms import Linear, Transform


@dataclass(frozen=True, eq=False)
class PairResult:
    """The part of a `Result` that is worth keeping for thousands of pairs, and that a file can hold.

    Attributes:
        verdict: As in `Result`, or "error" if the pair could not be read or used; `reasons` then says why.
        transform: From source to target; None after an error.
        source, target: The files' paths, or "" for clouds that were given in memory.
        seconds: The time that the worker spent on the pair, reading included.
        resumed: Whether the result was in the output folder already.
        confidence: As in `Result`; NaN after an error, and for a result that was stored without one.
    """

    verdict: Literal["good", "ambiguous", "failed", "error"]
    reasons: tuple[str, ...]
    transform: Transform | None = None
    alternatives: tuple[Transform, ...] = ()
    overlap: float = math.nan
    rmse: float = math.nan
    weak_directions: tuple[str, ...] = ()
    source: str = ""
    target: str = ""
    seconds: float = math.nan
    resumed: bool = False
    confidence: float = math.nan

    @property
    def matrix(self) -> Array:
        """The homogeneous float64 matrix that takes source to target, acting on column vectors."""
        if self.transform is None:
            raise InputError(f"this pair has no result: {'; '.join(self.reasons)}")
        if not isinstance(self.transform, Linear):
            raise InputError("a warp has no matrix: call result.transform(points) instead")
        return self.transform.matrix
