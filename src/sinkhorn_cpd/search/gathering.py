"""Fill a contest with candidates, for as long as it is in doubt."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from ..recipes.base import Problem
from .contest import DECISIVE, TIE, Candidate, Contest
from .freedom import Freedom, freedom
from .pairing import COARSE, FINE, SteepPairing, relief_gain
from .stages import Stage, as_given, by_annealing, by_sweep, by_symmetry, stages

_ROUNDS = 5  # in a search that stays in doubt, for the progress shown
_GENTLE = 1.5  # relief that needs a smaller gain is plain to see as it is


def gather(contest: Contest, effort: int | None) -> None:
    """Enter rounds of candidates until one is clearly best, or `effort` rounds are spent."""
    for done, round_ in enumerate(islice(stages(contest), effort)):
        contest.problem.report("searching", min(done / _ROUNDS, 0.9))
        for stage in round_:
            stage(contest)
        if contest.decided:
            return


def near_the_start(contest: Contest) -> None:
    """Settle the guess, and let a wider σ pull it only if that does not fit."""
    steps: list[Stage] = [partial(by_annealing, 0.1), partial(by_annealing, 1.0)]
    for stage in [as_given, *steps] if contest.dimension <= 3 else steps:
        stage(contest)
        if corroborate(contest, TIE) and contest.best and contest.best.sharp:
            return
    try_other_turns(contest)


def try_other_turns(contest: Contest) -> None:
    """See whether a volume whose points do not coincide has any shape to go by."""
    best = contest.best
    if best and best.filled and not best.sharp:
        others = Contest(contest.problem, like=contest)
        others.enter(best.pose[None])
        by_sweep(best.pairing, others)
        by_symmetry(others)
        contest.shapeless = bool(others.best and others.rivals(others.best)[1:])


def by_relief(contest: Contest, fill: Callable[[Contest], None], settle: bool = True) -> Contest:
    """If both clouds are nearly planes, return a contest in which their slight relief decides, if it can."""
    best = contest.best
    if not (best and best.pairing.surfaces and relief_gain(*best.pairing.views(COARSE)) > _GENTLE):
        return contest
    if best.coincidence > 0 or (best.score > DECISIVE and not _slides(contest)):
        return contest
    steep = Contest(contest.problem, like=contest, kind=SteepPairing)
    if settle:
        steep.enter_rough(steep.pairing(best.pairing.scale), best.pose[None], (4.0, 2.0, 1.5, 1.0, 0.6))
    if not steep.decided:
        fill(steep)
    return steep if steep.best and steep.best.score > 0 and not _slides(steep) else contest


def corroborate(contest: Contest, enough: float) -> bool:
    """Count descriptor matches until the best candidate scores `enough`, and say whether it does."""
    for count in (COARSE, FINE, None):
        best = contest.best
        if best is None or best.score > enough:
            return best is not None
        if count and best.fit:
            contest.matched(best.pairing, count)
    return False


def freedom_of(problem: Problem, best: Candidate) -> Freedom | None:
    return freedom(problem, best.pairing, best.pose, best.fit.equations) if best.fit else None


def _slides(contest: Contest) -> bool:
    free = freedom_of(contest.problem, contest.best) if contest.best else None
    return free is not None and free.free.size > 0
