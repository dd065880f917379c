"""Tell the near-symmetric poses of a whole shape apart by detail that the coarse views miss."""

import numpy as np

from ..cloud import Array
from ..kernels.fitting import move
from ..recipes.base import Problem
from ..transforms import Linear
from .contest import TIE, Candidate, Contest
from .pairing import Pairing
from .refine import NARROWING, fine_levels, on_surfaces

_MOST = 5  # rivals to try
_CLEAR = 3.0  # in standard errors
_WIDE, _TOUCHING = 3.0, 0.3  # in σ, and as a share of the usual mass within that width


def showdown(contest: Contest) -> bool:
    """Strike out the close rivals that fit clearly worse in detail, and draw level those that fit better.

    Return whether there were any to compare.
    """
    best = contest.best
    if best is None or best.fit is None or best.fit.whole < 0 or best.coincidence > 0:
        return False
    field = [best, *contest.rivals(best, 2 * TIE)[:_MOST]]
    if len(field) == 1:
        return False
    details = np.array([_detail(contest.problem, best.pairing, candidate) for candidate in field])
    leads = np.array([[_lead(own, other) for other in details] for own in details])
    beaten = leads.min(axis=1) < -_CLEAR
    kept = [candidate for candidate, lost in zip(field, beaten, strict=True) if not lost] or field
    for candidate, lead in zip(field, leads[:, field.index(kept[0])], strict=True):
        if lead >= 0:
            candidate.bonus = max(kept[0].merit - candidate.merit, 0.0)
    contest.keep(kept + [other for other in contest.rivals(best) if other not in field] * (len(kept) > 1))
    return True


def _detail(problem: Problem, pairing: Pairing, candidate: Candidate) -> Array:
    """Refine a candidate, and return how closely each source cell then fits; NaN where it has no say."""
    backend = problem.backend
    candidate.pose = on_surfaces(problem, candidate.pairing, Linear(candidate.pose), 8).pose.matrix
    source, target, _, sigma = fine_levels(pairing)
    moved = backend.load(move(source.points, candidate.pose))
    narrow, wide = (
        backend.sums(moved, target.on(backend), target.weights, width, 3 * width)
        for width in (NARROWING * sigma, _WIDE * sigma)
    )
    return np.where(wide > _TOUCHING * np.median(wide), np.sqrt(narrow + 0.3), np.nan)


def _lead(own: Array, other: Array) -> float:
    """Return the mean difference over its standard error. Where either scan was cut does not count."""
    gaps = (own - other)[np.isfinite(own + other)]
    return float(gaps.sum() / np.sqrt(gaps @ gaps)) if gaps.any() else 0.0
