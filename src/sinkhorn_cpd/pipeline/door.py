"""Where every registration enters the pipeline."""

from dataclasses import replace
from functools import partial

from ..kernels.blas import serial_blas
from ..recipes import Method, method_for
from ..recipes.base import Problem
from .appearance_warps import anchored, anchored_near
from .assessment.units import with_unit_hint
from .assessment.verdict import Outcome
from .assessment.warps.findings import judge_warp
from .refinement.appearance.fit import fit_appearance
from .refinement.finalists import as_it_is
from .run import run
from .scene import Scene
from .screen import screened
from .stages import Plan


def solve(problem: Problem, method: str | Method = "auto", effort: int | None = None) -> Outcome:
    """Run the default with at most `effort` rounds of generators, or a named method, and judge the result."""
    chosen = None if method == "auto" else method_for(method, problem.kind, problem.source.dimension)
    if problem.kind not in ("rigid", "similarity"):
        with serial_blas():
            if not chosen:
                return run(Scene(anchored(problem)))
            solution = chosen.run(problem)
            return judge_warp(anchored_near(problem, solution), solution)
    if chosen:
        solution = chosen.run(problem)
        found = replace(problem, given=solution.pose, guessed=True)
        outcome = replace(screened(found) or judge_in_full(found), solution=solution)
    else:
        outcome = _search(problem, effort)
    return outcome if effort else with_unit_hint(problem, outcome, partial(_search, effort=1))


def judge_in_full(problem: Problem) -> Outcome:
    """Judge the given pose by all the evidence that the default weighs, without looking for rivals."""
    return run(Scene(problem), _judging)


def _search(problem: Problem, effort: int | None) -> Outcome:
    return run(Scene(problem), lambda plan: replace(plan, rounds=plan.rounds[:effort]))


def _judging(plan: Plan) -> Plan:
    return replace(plan, rounds=plan.rounds[:1], refiners=(fit_appearance, as_it_is))
