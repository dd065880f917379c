"""The default from end to end: describe, propose, verify, refine and assess."""

from collections.abc import Callable

from .assessment.verdict import Outcome
from .plans import attempts
from .scene import Scene
from .stages import H, P, Plan

_VERDICTS = "good", "ambiguous", "failed"


def run(scene: Scene, amend: Callable[[Plan], Plan] = lambda plan: plan) -> Outcome:
    """Try what the table gives this scene until the verdict is good, and else return the best outcome."""
    outcomes: list[Outcome] = []
    for attempt in attempts(scene):
        if isinstance(attempt, Plan):
            if not attempt.last_resort or all(outcome.verdict == "failed" for outcome in outcomes):
                outcomes.append(follow(scene, amend(attempt)))
        elif adapted := attempt(scene):
            outcomes.append(adapted.back(run(adapted.scene, amend)))
            if adapted.final:
                break
        if outcomes and outcomes[-1].verdict == "good":
            break
    return min(outcomes, key=_doubt)


def _doubt(outcome: Outcome) -> tuple[int, bool, bool, float]:
    verdict, loose = _VERDICTS.index(outcome.verdict), bool(outcome.weak_directions)
    return verdict, not outcome.by_features, loose, -round(outcome.confidence, 3)


def follow(scene: Scene, plan: Plan[P, H]) -> Outcome:
    """Propose and verify while in doubt, then refine and assess."""
    ranked: tuple[H, ...] = ()
    for done, generators in enumerate(plan.rounds):
        scene.problem.report("searching", done / len(plan.rounds))
        for group in generators, plan.challengers:
            before = ranked
            for generate in group:
                ranked = plan.verify(scene, ranked, generate(scene, ranked))
            ranked = ranked if ranked is before else plan.shortlist(scene, ranked)
        if plan.decided(scene, ranked):
            break
    for done, refine in enumerate(plan.refiners):
        scene.problem.report("refining", done / len(plan.refiners))
        ranked = refine(scene, ranked)
    return plan.assess(scene, ranked)
