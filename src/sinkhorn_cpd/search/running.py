"""The search from end to end: gather candidates while in doubt, refine the best, and judge it."""

from dataclasses import replace
from functools import partial

from ..recipes.base import Problem
from ..solvers.loop import Solution
from .contest import Contest
from .finishing import finish, no_pose
from .gathering import by_relief, corroborate, freedom_of, gather, near_the_start, try_other_turns
from .mirrors import better_mirror
from .outcome import Outcome
from .pairing import Pairing, QuickPairing
from .patches import cropped
from .planar import flattened, lifted
from .verdict import conclude

_PLAIN = 0.5  # a score at a glance that needs no closer look


def search(problem: Problem, effort: int | None = None) -> Outcome:
    """Find a rigid or similarity pose from any start, or refine the caller's guess.

    `effort` is the most rounds of candidates to try. With it, mirror images are not looked for.
    """
    if flat := flattened(problem):
        outcome = lifted(problem, flat, search(flat, effort))
        if outcome:
            return outcome
    if problem.guessed:
        problem = cropped(problem, problem.given) or problem
    contest = Contest(problem)
    if problem.guessed or contest.dimension > 3:
        near_the_start(contest)
        return finish(by_relief(contest, near_the_start))
    gather(contest, effort)
    contest = by_relief(contest, partial(gather, effort=effort))
    mirror = None if effort or problem.model.locks else better_mirror(contest)
    if mirror and problem.allow_mirror:
        return finish(mirror)
    outcome = finish(contest)
    if outcome.weak_directions and (near := cropped(problem, outcome.solution.pose)):
        outcome = search(near)
        if outcome.verdict != "good":
            reason = "the source was not found on a target this much larger: crop the target, or give init"
            return replace(outcome, verdict="failed", reasons=(reason,), weak_directions=())
    if mirror:
        reason = "a mirror image of the source would fit: an axis may be flipped; undo that, or allow mirrors"
        return replace(outcome, verdict="failed", reasons=(reason,), alternatives=(), weak_directions=())
    return outcome


def judge(problem: Problem, solution: Solution) -> Outcome:
    """Give the verdict on the `Linear` pose that a method found, without looking for rivals."""
    if (flat := flattened(problem, solution.pose)) and (
        outcome := lifted(problem, flat, judge(flat, solution._replace(pose=flat.given)))
    ):
        return replace(outcome, solution=solution)
    pose, problem = solution.pose.matrix, cropped(problem, solution.pose) or problem
    contest = Contest(replace(problem, given=solution.pose, guessed=True), kind=QuickPairing)
    contact = contest.probe.contact(pose)

    def weigh(contest: Contest) -> None:
        contest.enter(pose[None])
        if contest.best and not contest.best.sharp:
            contest.best.coincide(contact)
        corroborate(contest, 0.0)
        try_other_turns(contest)

    contest.enter(pose[None])
    best, free = contest.best, None
    if best and best.score > _PLAIN and not best.filled:
        free = freedom_of(problem, best)
    if free is None or free.free.size:
        weigh(contest := Contest(contest.problem, like=contest, kind=Pairing))
        contest = by_relief(contest, weigh, settle=False)
        best = contest.best
        free = freedom_of(problem, best) if best else None
    if best is None:
        return no_pose(problem, solution)
    return conclude(contest, best, solution, contact, free)
