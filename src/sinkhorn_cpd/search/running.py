"""The search from end to end: gather candidates while in doubt, refine the best, and judge it."""

from dataclasses import replace
from functools import partial
from itertools import islice

from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .contest import DECISIVE, TIE, Candidate, Contest
from .freedom import Freedom, freedom
from .outcome import Outcome
from .pairing import COARSE, FINE, FINEST
from .planar import flattened, lifted
from .refine import on_points, on_surfaces
from .sliding import along_free_motions, by_detail
from .stages import Stage, as_given, by_annealing, stages
from .verdict import SLIDING, conclude, is_copy, unit_hint

_ROUNDS = 5  # in a search that stays in doubt, for the progress shown
_CLEAN, _MANY = 0.07, 6.0  # a mirror image cannot improve on so few flaws, or on this much coincidence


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
    steps: list[Stage] = [partial(by_annealing, 0.1), partial(by_annealing, 1.0)]
    for stage in [as_given, *steps] if contest.dimension <= 3 else steps:
        stage(contest)
        if _corroborate(contest, TIE):
            return


def _corroborate(contest: Contest, enough: float) -> bool:
    """Count descriptor matches until the best candidate scores `enough`, and say whether it does."""
    for count in (COARSE, FINE, None):
        best = contest.best
        if best is None or best.score > enough:
            return best is not None
        if count and best.fit:
            contest.matched(best.pairing, count)
    return False


def _better_mirror(contest: Contest) -> Contest | None:
    """Return a contest of the other handedness, if that fits and this does clearly worse."""
    best = contest.best
    if best and ((best.fit and best.fit.flaws < _CLEAN and best.fit.cover > 0.8) or best.coincidence > _MANY):
        return None
    mirror = Contest(contest.problem, mirror=True, like=contest)
    doubt = best is None or best.score < DECISIVE
    _gather(
        mirror, None if doubt and contest.problem.allow_mirror else 1 + 2 * (doubt and not _large(contest))
    )
    found = mirror.best
    if found is None or found.score < max(best.score if best else 0.0, 0.0) + TIE:
        return None
    if not (best and best.fit and found.fit and found.coincidence < 0 < best.score):
        return mirror
    # A symmetric shape fits both ways, and scores alone vary too much to decide.
    clearly = found.fit.flaws <= 0.7 * best.fit.flaws or found.fit.cover >= 1.25 * best.fit.cover
    return mirror if clearly else None


def _large(contest: Contest) -> bool:
    """Whether the first round's matches serve the clouds as well as the sweep would."""
    return contest.best is not None and contest.best.pairing.surfaces and len(contest.probe.source) > FINEST


def _finish(contest: Contest) -> Outcome:
    problem, best = contest.problem, contest.best
    if best is None:
        return _nothing(problem, Solution(problem.start, [], False))
    problem.report("refining", 0.0)
    free = _freedom(problem, best)
    if free is None or (best.coincidence > 0 and not free.free.size):
        solution, contact = on_points(
            problem, contest.probe, Linear(best.pose), contest.probe.contact(best.pose)
        )
        best.coincide(contact)
        return conclude(contest, best, solution, contact, free)
    if free.free.size and best.score > SLIDING:
        solution = along_free_motions(problem, best.pairing, best.pose, free)
        return conclude(contest, best, solution, contest.probe.contact(solution.pose.matrix), free)
    solution = on_surfaces(problem, best.pairing, Linear(best.pose), 25 if best.score > -TIE else 4)
    if best.fit and best.fit.whole > -TIE and free.turns_loosely:
        solution = by_detail(problem, best.pairing, solution.pose.matrix, free) or solution
    contact = contest.probe.contact(solution.pose.matrix)
    if contact.surprise > 30:
        exact, touching = on_points(problem, contest.probe, solution.pose, contact)
        if is_copy(contest, touching) or not best.pairing.surfaces:
            solution, contact = exact._replace(sigmas=solution.sigmas + exact.sigmas), touching
            best.coincide(contact)
    return conclude(contest, best, solution, contact, free)


def _freedom(problem: Problem, best: Candidate) -> Freedom | None:
    return freedom(problem, best.pairing, best.pose, best.fit.equations) if best.fit else None


def _nothing(problem: Problem, solution: Solution) -> Outcome:
    return Outcome(solution, "failed", ("no pose lays the source on the target", *unit_hint(problem)))
