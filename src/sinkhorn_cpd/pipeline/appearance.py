"""The plans for clouds whose points carry features: those for shapes, with rounds and evidence added."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from .assessment.findings import assess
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
from .refinement.finalists import fit_the_winner
from .scene import Kind, Scene
from .stages import Plan
from .verification.appearance.ranking import undo_slides, verify_appearance, with_appearance
from .verification.ranking import decided

Generator = Callable[[Scene, Ranked], Any]

# For clouds that fill an area or a volume, such as tissue sections.
FEATURES_ALONE: Plan[Starts, Hypothesis] = Plan(
    rounds=((coarse_patches, all_rotations), (fine_patches, scaled_patches)),
    verify=verify_appearance,
    decided=decided,
    refiners=(undo_slides, fit_appearance),
    assess=assess,
)


def with_features(scene: Scene, plan: Plan[Any, Hypothesis]) -> Plan[Any, Hypothesis]:
    """Return a plan for surfaces that turns to the features wherever the shapes alone leave a doubt."""

    def verify(scene: Scene, ranked: Ranked, proposals: Any) -> Ranked:
        return (verify_appearance if isinstance(proposals, Starts) else plan.verify)(scene, ranked, proposals)

    def shortlist(scene: Scene, ranked: Ranked) -> Ranked:
        ranked = plan.shortlist(scene, ranked)
        by_shape = not any(h.appearance for h in ranked) and plan.decided(scene, ranked)
        return ranked if by_shape else with_appearance(scene, ranked)

    def finish(scene: Scene, ranked: Ranked) -> Ranked:
        if ranked and not ranked[0].exact and ranked[0].appearance and ranked[0].appearance.odds:
            return fit_appearance(scene, fit_the_winner(scene, undo_slides(scene, ranked)))
        for refine in plan.refiners:
            ranked = refine(scene, ranked)
        return ranked

    def in_doubt(generate: Generator) -> Generator:
        return lambda scene, ranked: (
            np.empty(0)
            if ranked and ranked[0].appearance and decided(scene, ranked)
            else generate(scene, ranked)
        )

    search = (coarse_patches if scene.dimension == 3 else all_rotations,), (), (fine_patches, scaled_patches)
    waiting = ((),) * (scene.kind is not Kind.RELIEF)  # a plane's shape has little to say
    added = (*waiting, *((where_given,),) * scene.problem.guessed, *search)
    rounds = [
        tuple(map(in_doubt, (*new, *old))) for new, old in zip_longest(added, plan.rounds, fillvalue=())
    ]
    return replace(plan, rounds=tuple(rounds), verify=verify, shortlist=shortlist, refiners=(finish,))


def features_alone(scene: Scene) -> Plan[Starts, Hypothesis]:
    return replace(FEATURES_ALONE, rounds=((where_given,),) * scene.problem.guessed + FEATURES_ALONE.rounds)
