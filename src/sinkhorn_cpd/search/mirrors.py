"""Find out whether a mirror image of the source would fit better."""

from .contest import DECISIVE, TIE, Contest
from .gathering import gather
from .pairing import FINEST

_CLEAN, _MANY = 0.07, 6.0  # a mirror image cannot improve on so few flaws, or on this much coincidence


def better_mirror(contest: Contest) -> Contest | None:
    """Return a contest of the other handedness, if that fits and this does clearly worse."""
    best = contest.best
    if best and ((best.fit and best.fit.flaws < _CLEAN and best.fit.cover > 0.8) or best.coincidence > _MANY):
        return None
    mirror = Contest(contest.problem, mirror=True, like=contest)
    doubt = best is None or best.score < DECISIVE
    gather(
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
