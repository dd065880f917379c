"""A pose with its evidence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..cloud import Array
from .refinement.fitted import Fitted

if TYPE_CHECKING:
    from .verification.appearance.evidence import Agreement

_FOUND = 2.5  # in log odds


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A homogeneous `pose` between the working frames.

    Attributes:
        odds: The log odds that it is right, from its own evidence and before any rival is counted.
        coarse_odds: What coarse cells gave, which decides whether it is worth refining.
        evidence: The numbers from which a calibrated model gave `odds`.
        fit: What refining it gave, once it is a finalist.
        detail: How each of many fixed points fits, if it has close rivals; see `verification.fine.detail`.
        exact: Whether it rests on points that the clouds have in common.
        appearance: What the points' features say, if they were asked. Their share is part of `odds`.
    """

    pose: Array
    odds: float
    coarse_odds: float = 0.0
    evidence: Array | None = None
    fit: Fitted | None = None
    detail: Array | None = None
    exact: bool = False
    appearance: "Agreement | None" = None

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.pose[:-1, 0]))


Ranked = tuple[Hypothesis, ...]  # distinct, and the best first


def poses_of(hypotheses: Ranked | list[Hypothesis]) -> Array:
    return np.array([hypothesis.pose for hypothesis in hypotheses])


def found(ranked: Ranked) -> bool:
    """Say whether the best fits so well that a costlier search would only find the same poses again."""
    return bool(ranked) and ranked[0].fit is not None and ranked[0].odds > _FOUND
