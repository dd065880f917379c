"""The table of plans: which generators and refiners a scene and a model get."""

from dataclasses import replace

from ..recipes.base import Problem
from .assessment.warps import findings as warp_findings
from .hypotheses.warps import starts
from .refinement.warps.finishing import anneal_finalists, fit_finely
from .refinement.warps.lattices import assign_one_to_one
from .refinement.warps.unfolding import unfold
from .stages import Plan
from .verification.warps import ranking as warp_ranking
from .warp import Start, WarpHypothesis

WARP: Plan[Start, WarpHypothesis] = Plan(
    rounds=(
        (starts.upright,),
        (starts.rotated,),
        (starts.partial, starts.cluttered),
        (starts.evenly_weighted,),
    ),
    verify=warp_ranking.verify,
    decided=warp_ranking.decided,
    refiners=(anneal_finalists, fit_finely, assign_one_to_one, unfold),
    assess=warp_findings.assess,
)
GUIDED_WARP = replace(
    WARP, rounds=((starts.at_the_guess,), (starts.near_the_guess,), (starts.evenly_weighted,))
)


def warp_plan(problem: Problem) -> Plan[Start, WarpHypothesis]:
    return GUIDED_WARP if starts.is_guided(problem) else WARP
