"""The plans for clouds whose points carry features: those for shapes, with rounds and evidence added."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from .assessment.findings import assess
from .assessment.verdict import Outcome
from .hypotheses.appearance import (
    Starts,
    all_rotations,
    coarse_patches,
    fine_patches,
    scaled_patches,
    where_given,
)
from .hypothesis import Hypothesis, Ranked
from .refinement.appearance.fit import fit_appearance
from .refinement.appearance.pairs import Ladder
from .scene import Scene
from .stages import Plan
from .verification.appearance.evidence import RUNGS
from .verification.appearance.ranking import undo_slides, verify_appearance, with_appearance
from .verification.ranking import decided

Generator = Callable[[Scene, Ranked], Any]

_CLEARLY = 5.0  # in log odds: unrelated features do not reach it


def _assess(scene: Scene, ranked: Ranked) -> Outcome:
    return replace(assess(scene, ranked), by_features=bool(ranked) and ranked[0].odds > _CLEARLY)


# For clouds that fill an area or a volume, such as tissue sections.
FEATURES_ALONE: Plan[Starts, Hypothesis] = Plan(
    rounds=((coarse_patches, all_rotations), (fine_patches, scaled_patches)),
    verify=verify_appearance,
    decided=decided,
    refiners=(undo_slides, fit_appearance),
    assess=_assess,
)


def with_features(scene: Scene, plan: Plan[Any, Hypothesis]) -> Plan[Any, Hypothesis]:
    """Return a plan for surfaces that turns to the features wherever the shapes alone leave a doubt."""

    def verify(scene: Scene, ranked: Ranked, proposals: Any) -> Ranked:
        return (verify_appearance if isinstance(proposals, Starts) else plan.verify)(scene, ranked, proposals)

    def shortlist(scene: Scene, ranked: Ranked) -> Ranked:
        if _placed(scene, ranked):
            return ranked
        ranked = plan.shortlist(scene, ranked)
        if any(h.appearance for h in ranked):
            return with_appearance(scene, ranked)
        if plan.decided(scene, ranked):
            return ranked
        ranked = with_appearance(scene, ranked)
        asked = scene.problem.guessed and not decided(scene, ranked)
        return verify_appearance(scene, ranked, where_given(scene, ranked)) if asked else ranked

    def finish(scene: Scene, ranked: Ranked) -> Ranked:
        if _agreeing(ranked) and not ranked[0].exact:
            return fit_appearance(scene, undo_slides(scene, ranked))
        for refine in plan.refiners:
            ranked = refine(scene, ranked)
        return ranked

    def in_doubt(generate: Generator) -> Generator:
        return lambda scene, ranked: np.empty(0) if _placed(scene, ranked) else generate(scene, ranked)

    def done(scene: Scene, ranked: Ranked) -> bool:
        return _placed(scene, ranked) if _agreeing(ranked) else plan.decided(scene, ranked)

    added = (), (coarse_patches if scene.dimension == 3 else all_rotations, fine_patches), (scaled_patches,)
    rounds = tuple(
        tuple(map(in_doubt, (*new, *old))) for new, old in zip_longest(added, plan.rounds, fillvalue=())
    )
    return replace(plan, rounds=rounds, verify=verify, shortlist=shortlist, decided=done, refiners=(finish,))


def _agreeing(ranked: Ranked) -> bool:
    return bool(ranked and ranked[0].appearance and ranked[0].appearance.odds)


def _placed(scene: Scene, ranked: Ranked) -> bool:
    """Whether the features end the search. A likeness on coarse cells alone may be that of the lighting."""
    if not (_agreeing(ranked) and (found := ranked[0].appearance)):
        return False
    return found.rung + 1 == min(RUNGS, len(Ladder.of(scene, ranked[0].scale))) and decided(scene, ranked)


def features_alone(scene: Scene) -> Plan[Starts, Hypothesis]:
    return replace(FEATURES_ALONE, rounds=((where_given,),) * scene.problem.guessed + FEATURES_ALONE.rounds)
