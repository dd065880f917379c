"""Refine the winner of a contest in the way that suits its evidence."""

from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .contest import TIE, Candidate, Contest
from .freedom import Freedom, loose_turn
from .gathering import freedom_of
from .lopsided import on_dense_surface
from .outcome import Outcome
from .outlines import by_outline
from .pairing import COARSE
from .probe import Probe
from .refine import COPIES, on_points, on_surfaces, on_volumes
from .showdown import showdown
from .sliding import along_free_motions, by_detail
from .verdict import SLIDING, conclude, is_copy, unit_hint

_SOLID = {2: 0.6, 3: 0.39}  # a volume that is any flatter has walls inside it to go by


def finish(contest: Contest) -> Outcome:
    """Refine the best candidate and judge it."""
    problem, best = contest.problem, contest.best
    if best is None:
        return no_pose(problem, Solution(problem.start, [], False))
    problem.report("refining", 0.0)
    free = freedom_of(problem, best)
    if free and not free.free.size and showdown(contest):
        best = contest.best or best
        free = freedom_of(problem, best)
    if free and free.free.size and best.coincidence < 0 and (outcome := by_outline(contest, best)):
        return outcome
    by_points = free is None or (best.coincidence > 0 and not best.pairing.surfaces)
    if free and not free.free.size and best.coincidence < 0 and (laid := on_dense_surface(contest, best)):
        contact = contest.probe.contact(laid.solution.pose.matrix)
        if contact.surprise < 30:
            return conclude(contest, laid.candidate, laid.solution, contact, free, laid.covariance)
    solution = (
        Solution(Linear(best.pose), [], True) if by_points or free is None else _refined(problem, best, free)
    )
    contact = contest.probe.contact(solution.pose.matrix)
    close = contact.surprise > 30 and contact.noise < 0.3 * contest.probe.target.spacing
    if by_points or close or best.coincidence > 0:
        probe = Probe(contest.probe.source, contest.probe.target, COPIES)
        exact, touching = on_points(problem, probe, solution.pose)
        if not best.sharp or by_points or is_copy(contest, touching):
            solution, contact = exact._replace(sigmas=solution.sigmas + exact.sigmas), touching
            contest.probe = probe
            best.coincide(contact)
    return conclude(contest, best, solution, contact, free)


def _refined(problem: Problem, best: Candidate, free: Freedom) -> Solution:
    """Refine by shape, in the way that suits it."""
    pairing, pose = best.pairing, Linear(best.pose)
    if free.free.size and best.score > SLIDING:
        return along_free_motions(problem, pairing, best.pose, free)
    if not pairing.surfaces and all(view.filled for view in pairing.views(COARSE)):
        solution = on_volumes(problem, pose)
        if pairing.flatness(COARSE) < _SOLID[pairing.dimension]:
            return solution
        pose = solution.pose
    solution = on_surfaces(problem, pairing, pose, 25 if best.score > -TIE else 4)
    if best.fit and best.fit.whole > -TIE and loose_turn(free.covariance(), hint=True) is not None:
        return by_detail(problem, pairing, solution.pose.matrix, free) or solution
    return solution


def no_pose(problem: Problem, solution: Solution) -> Outcome:
    return Outcome(solution, "failed", ("no pose lays the source on the target", *unit_hint(problem)))
