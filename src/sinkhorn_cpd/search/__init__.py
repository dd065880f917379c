"""Candidate poses, their verification and the verdict."""

from ..recipes import SinkhornCPD
from ..recipes.base import Problem
from ..solvers.loop import Solution
from .outcome import Outcome


def search(problem: Problem) -> Outcome:
    """Find a rigid or similarity pose from any start, or refine the caller's guess."""
    return judge(problem, SinkhornCPD().run(problem))


def judge(problem: Problem, solution: Solution) -> Outcome:
    """Give the verdict on the `Linear` pose that a method found."""
    return Outcome(
        solution, "good" if solution.converged else "failed", (), tolerance=3 * solution.sigmas[-1]
    )
