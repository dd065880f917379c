"""From a pose and its evidence to the verdict, in words."""

import math
from functools import cache, partial

import numpy as np

from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .contest import TIE, Candidate, Contest
from .covariance import Covariance, point_covariance, surface_covariance
from .freedom import Freedom, direction, in_words, loose_turn
from .outcome import Outcome
from .pairing import COARSE, QuickPairing
from .probe import Contact
from .refine import COPIES, SAME_POINT

_PLAY, _EXCESS = 1.5, 3.0  # surfaces that fit this loosely, and this far beyond their roughness, differ
SLIDING = -2.5  # the score that shapes with free motions need: they cannot show firmness
_SMOOTH = 0.15  # and they may have no more flaws than this, times their cover
_WHOLE, _STRIP = 0.8, 4  # clouds that cover each other less share a strip, which is this much looser anyway
_HOLLOW = 0.7  # a cloud this flat is a surface, which any volume covers
_COARSE_LOOK = 60  # on so few cells, a wrong pose can pass unless others were tried
_ON_TARGET = 2.5  # in the target's spacings
_UNITS = {
    1e6: "micrometres and metres",
    1000.0: "millimetres and metres",
    304.8: "millimetres and feet",
    100.0: "centimetres and metres",
    39.37: "inches and metres",
    25.4: "millimetres and inches",
    10.0: "millimetres and centimetres",
    3.281: "feet and metres",
    2.54: "centimetres and inches",
}


def conclude(
    contest: Contest,
    best: Candidate,
    solution: Solution,
    contact: Contact,
    freedom: Freedom | None,
    covariance: Covariance | None = None,
) -> Outcome:
    """Judge `solution`, which is the candidate `best` refined, against the contest's other candidates."""
    problem, pose = contest.problem, solution.pose
    exact = best.coincidence > 0 or is_copy(contest, contact)
    tolerance = SAME_POINT * max(contact.noise, 1e-6) if exact else _tolerance(contest, best)
    close = contact.distances[contact.distances <= tolerance]
    free = freedom is not None and freedom.free.size > 0
    if len(close) and contest.dimension <= 3 and exact and not free:
        covariance = partial(point_covariance, problem, contest.probe, pose, contact)
    elif len(close) and freedom is not None and covariance is None:
        covariance = cache(partial(surface_covariance, problem, best.pairing, pose, freedom))
    outcome = partial(
        Outcome,
        solution,
        overlap=len(close) / len(contact.distances),
        rmse=math.sqrt(close @ close / len(close)) if len(close) else math.nan,
        tolerance=tolerance,
        covariance=covariance,
        score=best.score,
    )
    rivals = contest.rivals(best)
    if cause := _failure(contest, best, freedom, exact, len(close)):
        return outcome("failed", (cause, *unit_hint(problem)))
    reasons, weak = [], _weak_directions(contest, best, freedom, covariance, exact)
    if weak:
        reasons.append(f"the shapes leave the pose open: {'; '.join(weak)}")
    if free:
        rivals = []  # they are mostly the same slide
    reasons += rivalry(len(rivals))
    return outcome(
        "ambiguous" if reasons else "good",
        tuple(reasons),
        alternatives=tuple(Linear(rival.pose) for rival in rivals),
        weak_directions=weak,
    )


def rivalry(count: int) -> tuple[str, ...]:
    """Return the reason that goes with this many alternatives, if there are any."""
    others = f"{count} other poses fit" if count > 1 else "another pose fits"
    return (f"{others} about as well, as on a symmetric or repetitive shape",) if count else ()


def is_copy(contest: Contest, contact: Contact) -> bool:
    """Whether a good part of the source's points are the target's own, but for rounding or slight noise."""
    share = 0.15 if len(contest.probe.source) < 8 * COPIES else 0.03  # of many points, the surface says more
    return (
        contact.surprise > 100
        and contact.noise < share * contest.probe.target.spacing
        and not contact.gridded
    )


def unit_hint(problem: Problem) -> tuple[str, ...]:
    """Name the pair of units that the clouds' sizes suggest, if there is one."""
    ratio = problem.target.radius / problem.source.radius
    gap = abs(math.log(ratio))
    factor = min(_UNITS, key=lambda factor: abs(math.log(factor) - gap))
    if problem.kind != "rigid" or abs(math.log(factor) - gap) > 0.15 * math.log(factor):
        return ()
    larger, smaller = ("target", "source") if ratio > 1 else ("source", "target")
    return (
        f"the {larger} is {math.exp(gap):,.4g} times as large as the {smaller}, so their units may differ "
        f'by {factor:,.7g} ({_UNITS[factor]}): convert one, or use the model "similarity"',
    )


def _tolerance(contest: Contest, best: Candidate) -> float:
    """A few spacings; for marks, whose spacing is their extent, a small part of one."""
    return contest.probe.target.spacing * (_ON_TARGET if best.fit or contest.dimension > 3 else 0.05)


def _failure(
    contest: Contest,
    best: Candidate,
    freedom: Freedom | None,
    exact: bool,
    close: int,
) -> str | None:
    if not close:
        return "no part of the source lies on the target"
    if exact:
        return None
    if freedom is None:
        return "no more points coincide than would by chance"
    assert best.fit is not None
    sliding = freedom.free.size and freedom.excess < _EXCESS and best.fit.flaws < _SMOOTH * best.fit.cover
    unrivalled = contest.problem.guessed and min(map(len, best.pairing.views(COARSE))) < _COARSE_LOOK
    if best.score < (SLIDING if sliding else TIE if unrivalled else 0):
        return "the clouds agree no better than unrelated ones: they overlap too little, or differ in shape"
    if freedom.play > _PLAY and freedom.excess > _EXCESS:
        return "the surfaces lie near each other, but their relief does not match"
    hollow = any(view.mean_flatness > _HOLLOW for view in best.pairing.views(COARSE))
    if best.filled and (hollow or contest.shapeless or contest.rivals(best)[1:]):
        return "the points fill a volume with no shape to go by, and no more coincide than would by chance"
    return None


def _weak_directions(
    contest: Contest,
    best: Candidate,
    freedom: Freedom | None,
    covariance: Covariance | None,
    exact: bool,
) -> tuple[str, ...]:
    dimension = contest.dimension
    if freedom is not None and freedom.free.size:
        return in_words(freedom.free, freedom.metric, dimension)
    if dimension != 3:
        return ()
    if not best.pairing.surfaces:
        spreads = np.linalg.eigvalsh(np.cov(contest.probe.sample.points.T))
        if spreads[1] < 1e-8 * spreads[2]:
            return ("a turn about the line on which the points lie",)
    if exact or freedom is None:
        return ()
    slack = 1 if best.fit and best.fit.cover > _WHOLE else _STRIP
    if covariance is None or not (
        best.filled or loose_turn(freedom.covariance(), slack, hint=True) is not None
    ):
        return ()
    turn = loose_turn((freedom.covariance if isinstance(best.pairing, QuickPairing) else covariance)(), slack)
    if turn is None:
        return ()
    return (f"a turn about {direction(turn)}, by about ±{2 * math.degrees(math.hypot(*turn)):.2g}°",)
