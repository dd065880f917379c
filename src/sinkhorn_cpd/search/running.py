"""The search from end to end: gather candidates while in doubt, refine the best, and judge it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .contest import DECISIVE, TIE, Candidate, Contest
from .freedom import Freedom, freedom
from .outcome import Outcome
from .pairing import COARSE, FINE, FINEST, relief_gain
from .planar import flattened, lifted
from .probe import Probe
from .refine import COPIES, on_points, on_surfaces, on_volumes
from .sliding import along_free_motions, by_detail
from .stages import Stage, as_given, by_annealing, by_symmetry, stages
from .verdict import SLIDING, conclude, is_copy, unit_hint

_ROUNDS = 5  # in a search that stays in doubt, for the progress shown
_GENTLE = 1.5  # relief that needs a smaller gain is plain to see as it is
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
        return _finish(_by_relief(contest, _near_the_start))
    _gather(contest, effort)
    contest = _by_relief(contest, partial(_gather, effort=effort))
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
    contact = contest.probe.contact(pose)

    def weigh(contest: Contest) -> None:
        contest.enter(pose[None])
        if contest.best and not contest.best.sharp:
            contest.best.coincide(contact)
        _corroborate(contest, 0.0)
        _try_other_turns(contest)

    weigh(contest)
    contest = _by_relief(contest, weigh, settle=False)
    if (best := contest.best) is None:
        return _nothing(problem, solution)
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
        if _corroborate(contest, TIE) and contest.best and contest.best.sharp:
            return
    _try_other_turns(contest)


def _try_other_turns(contest: Contest) -> None:
    """See whether a volume whose points do not coincide has any shape to go by."""
    best = contest.best
    if best and best.fit and not best.sharp and best.pairing.views(COARSE)[0].filled:
        others = Contest(contest.problem, like=contest)
        others.enter(best.pose[None])
        by_symmetry(others)
        contest.shapeless = bool(others.best and others.rivals(others.best))


def _by_relief(contest: Contest, gather: Callable[[Contest], None], settle: bool = True) -> Contest:
    """If both clouds are nearly planes, return a contest in which their slight relief decides, if it can."""
    best = contest.best
    if not (best and best.pairing.surfaces and relief_gain(*best.pairing.views(COARSE)) > _GENTLE):
        return contest
    if best.coincidence > 0 or (best.score > DECISIVE and not _slides(contest)):
        return contest
    steep = Contest(contest.problem, like=contest, steep=True)
    if settle:
        steep.enter_rough(steep.pairing(best.pairing.scale), best.pose[None], (4.0, 2.0, 1.5, 1.0, 0.6))
    if not steep.decided:
        gather(steep)
    return steep if steep.best and steep.best.score > 0 and not _slides(steep) else contest


def _slides(contest: Contest) -> bool:
    free = _freedom(contest.problem, contest.best) if contest.best else None
    return free is not None and free.free.size > 0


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
    by_points = free is None or (best.coincidence > 0 and not best.pairing.surfaces)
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
        return on_volumes(problem, pose)
    solution = on_surfaces(problem, pairing, pose, 25 if best.score > -TIE else 4)
    if best.fit and best.fit.whole > -TIE and free.turns_loosely:
        return by_detail(problem, pairing, solution.pose.matrix, free) or solution
    return solution


def _freedom(problem: Problem, best: Candidate) -> Freedom | None:
    return freedom(problem, best.pairing, best.pose, best.fit.equations) if best.fit else None


def _nothing(problem: Problem, solution: Solution) -> Outcome:
    return Outcome(solution, "failed", ("no pose lays the source on the target", *unit_hint(problem)))
