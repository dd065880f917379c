"""The types of the stages. Each is a function of a scene and of values that it does not change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .assessment.verdict import Outcome
from .scene import Scene

P = TypeVar("P")  # proposals: poses, or the starts of warps
H = TypeVar("H")  # a hypothesis: a proposal with its evidence


@dataclass(frozen=True)
class Plan(Generic[P, H]):
    """The stages for one kind of scene. Hypotheses travel between them as a tuple, the best first.

    Attributes:
        rounds: Generators, the cheapest and likeliest first. Each sees the hypotheses so far.
        verify: Weighs one generator's proposals, and ranks them among the hypotheses so far.
        decided: Whether further rounds are unlikely to change the verdict.
        refiners: Run once each, in order, after the last round.
        assess: States the findings on the best hypothesis.
        last_resort: Whether it is too costly to try unless all else has failed.
        challengers: Generators that follow every round, to set rivals against its best finalist.
        shortlist: Refines the likeliest after each round, so that they are compared at their best.
    """

    rounds: tuple[tuple[Callable[[Scene, tuple[H, ...]], P], ...], ...]
    verify: Callable[[Scene, tuple[H, ...], P], tuple[H, ...]]
    decided: Callable[[Scene, tuple[H, ...]], bool]
    refiners: tuple[Callable[[Scene, tuple[H, ...]], tuple[H, ...]], ...]
    assess: Callable[[Scene, tuple[H, ...]], Outcome]
    last_resort: bool = False
    challengers: tuple[Callable[[Scene, tuple[H, ...]], P], ...] = ()
    shortlist: Callable[[Scene, tuple[H, ...]], tuple[H, ...]] = lambda scene, ranked: ranked
