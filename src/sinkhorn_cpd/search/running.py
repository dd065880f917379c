"""The search from end to end: gather candidates while in doubt, refine the best, and judge it."""

from dataclasses import replace
from functools import partial
from itertools import islice

from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .contest import DECISIVE, TIE, Candidate, Contest
from .freedom import Freedom, freedom, without_drift
from .outcome import Outcome
from .pairing import COARSE, FINE
from .planar import flattened, lifted
from .refine import on_points, on_surfaces
from .stages import as_given, by_annealing, stages
from .surfaces import settle
from .verdict import conclude, is_copy, unit_hint

_ROUNDS = 5  # in a search that stays in doubt, for the progress shown
_CLEAN = 2.0  # a mirror image cannot improve much on a whole fit with this score


def search(problem: Problem, effort: int | None = None) -> Outcome:
    """Find a rigid or similarity pose from any start, or refine the caller's guess.

    `effort` is the most rounds of candidates to try. With it, mirror images are not looked for.
    """
    if flat := flattened(problem):
        outcome = lifted(problem, flat, search(flat, effort))
        if outcome:
            return outcome
    contest = Contest(problem)
    if problem.guessed or contest.dimension > 3:
        _near_the_start(contest)
        return _finish(contest)
    _gather(contest, effort)
    mirror = None if effort or problem.model.locks else _better_mirror(contest)
    if mirror and problem.allow_mirror:
        return _finish(mirror)
    outcome = _finish(contest)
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
    contest, pose = Contest(replace(problem, given=solution.pose)), solution.pose.matrix
    contest.enter(pose[None])
    if not contest.candidates:
        return _nothing(problem, solution)
    best = contest.candidates[0]
    contact = contest.probe.contact(pose)
    if best.fit and best.score < TIE and not best.pairing.surfaces:
        best.coincide(contact)
    _corroborate(contest, 0.0)
    return conclude(contest, best, solution, contact, _freedom(problem, best))


def _gather(contest: Contest, effort: int | None) -> None:
    for done, round_ in enumerate(islice(stages(contest), effort)):
        contest.problem.report("searching", min(done / _ROUNDS, 0.9))
        for stage in round_:
            stage(contest)
        if contest.decided:
            return


def _near_the_start(contest: Contest) -> None:
    """Settle the guess, and let a wider σ pull it only if that does not fit."""
    steps = [partial(by_annealing, 0.1), partial(by_annealing, 1.0)]
    for stage in [as_given, *steps] if contest.dimension <= 3 else steps:
        stage(contest)
        if _corroborate(contest, TIE):
            return


def _corroborate(contest: Contest, enough: float) -> bool:
    """Count descriptor matches until the best candidate scores `enough`, and say whether it does."""
    for count in (COARSE, FINE, None):
        best = next(iter(contest.ranked()), None)
        if best is None or best.score > enough:
            return best is not None
        if count and best.fit:
            contest.matched(best.pairing, count)
    return False


def _better_mirror(contest: Contest) -> Contest | None:
    """Return a contest of the other handedness, if that fits and this does clearly worse."""
    best = next(iter(contest.ranked()), None)
    if best and best.fit and (best.fit.whole > _CLEAN or best.coincidence > 2 * DECISIVE):
        return None
    mirror = Contest(contest.problem, mirror=True, like=contest)
    doubt = best is None or best.score < DECISIVE
    _gather(mirror, None if doubt and contest.problem.allow_mirror else 1 + doubt)
    found = next(iter(mirror.ranked()), None)
    if found is None or found.score < TIE:
        return None
    if best and best.fit and found.fit and best.coincidence < 0 > found.coincidence:
        # Matches vary too much between two good fits to decide between them.
        better = found.fit.whole > best.fit.whole + TIE or found.fit.partial > best.fit.partial + TIE
        return mirror if found.score > best.score + TIE and (better or best.score < 0) else None
    return mirror if best is None or found.score > best.score + TIE else None


def _finish(contest: Contest) -> Outcome:
    problem = contest.problem
    best = next(iter(contest.ranked()), None)
    if best is None:
        return _nothing(problem, Solution(problem.start, [], False))
    problem.report("refining", 0.0)
    pose, free = Linear(best.pose), _freedom(problem, best)
    if free is None or (best.coincidence > 0 and not free.free.size):
        solution, contact = on_points(problem, contest.probe, pose, contest.probe.contact(best.pose))
        best.coincide(contact)
        return conclude(contest, best, solution, contact, free)
    slides = free.free.size > 0 and best.score > 0
    if slides:
        slid = without_drift(problem, best.pairing, best.pose, free)
        slid = settle(*best.pairing.views(COARSE), slid[None], (1.0, 0.4), contest.scaled)[0]
        pose = problem.model.allowed(Linear(slid))
    solution = on_surfaces(problem, best.pairing, pose, 25 if best.score > -TIE and not slides else 4)
    if slides:
        pose = Linear(without_drift(problem, best.pairing, solution.pose.matrix, free))
        solution = solution._replace(pose=problem.model.allowed(pose), converged=True)
    contact = contest.probe.contact(solution.pose.matrix)
    if not slides and contact.surprise > 30:
        exact, touching = on_points(problem, contest.probe, solution.pose, contact)
        if is_copy(contest, touching) or not best.pairing.surfaces:
            solution, contact = exact._replace(sigmas=solution.sigmas + exact.sigmas), touching
            best.coincide(contact)
    return conclude(contest, best, solution, contact, free)


def _freedom(problem: Problem, best: Candidate) -> Freedom | None:
    return freedom(problem, best.pairing, best.pose, best.fit.equations) if best.fit else None


def _nothing(problem: Problem, solution: Solution) -> Outcome:
    return Outcome(solution, "failed", ("no pose lays the source on the target", *unit_hint(problem)))
