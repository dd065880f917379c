"""The default from end to end."""

from .assessment.verdict import Outcome
from .scene import Scene
from .stages import H, P, Plan


def follow(scene: Scene, plan: Plan[P, H]) -> Outcome:
    """Propose and verify while in doubt, then refine and assess."""
    ranked: tuple[H, ...] = ()
    for done, generators in enumerate(plan.rounds):
        scene.problem.report("searching", done / len(plan.rounds))
        for generate in generators:
            ranked = plan.verify(scene, ranked, generate(scene, ranked))
        if plan.decided(scene, ranked):
            break
    for done, refine in enumerate(plan.refiners):
        scene.problem.report("refining", done / len(plan.refiners))
        ranked = refine(scene, ranked)
    return plan.assess(scene, ranked)
