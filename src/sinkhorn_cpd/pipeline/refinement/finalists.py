"""Refine the hypotheses that may win before choosing among them, and then finish the winner."""

from dataclasses import replace

import numpy as np

from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked, found, poses_of
from ..resolution import COARSE
from ..scene import Scene
from ..verification.calibrated import calibration
from ..verification.coincidence import coincidence
from ..verification.fine import detail, fine_evidence
from ..verification.ranking import merged
from .coincident import fit_coincident
from .last_fit import QUICK, last_fit

# In log odds on coarse cells: how far behind the best a finalist may be, and how many of those are refined.
_FEW, _MANY = (4.0, 3), (2.0, 10)
_HOPELESS = -5.0
_CLOSE = 5.0  # in log odds: finalists this near to the best are compared point by point
_SAME_POINTS = 0.3, 0.1  # a copy's points lie within this share of a spacing, and are this share of the cloud


def refine_finalists(scene: Scene, ranked: Ranked) -> Ranked:
    """Give the likeliest hypotheses a quick fit, and weigh them at the scale of the noise."""
    refined = 0
    while chosen := _next_finalist(scene, ranked, refined):
        ranked, refined = _with_refined(scene, ranked, chosen), refined + 1
    return _compared_in_detail(scene, ranked) if refined else ranked


def _next_finalist(scene: Scene, ranked: Ranked, refined: int) -> Hypothesis | None:
    """A poor finalist makes room for others. One that may not be the result must look the best."""
    waiting = [h for h in ranked if not h.fit and h.odds > _HOPELESS]
    if not waiting:
        return None
    eligible = _eligible(scene, ranked)
    best = max((min(h.odds, h.coarse_odds) for h in eligible), default=-np.inf)
    count = refined if found(ranked) else sum(h.fit is not None for h in ranked)  # good fits have good rivals
    behind = _FEW[0] if refined < _FEW[1] else _MANY[0] if count < _MANY[1] else -np.inf
    bars = (best - behind if h in eligible else max(best, 0, -behind) for h in waiting)
    return max(
        (h for h, bar in zip(waiting, bars, strict=True) if h.odds > bar), key=lambda h: h.odds, default=None
    )


def _eligible(scene: Scene, ranked: Ranked) -> list[Hypothesis]:
    poses = poses_of(ranked)
    return [h for h, one in zip(ranked, scene.plausible(poses) & ~scene.mirrored(poses), strict=True) if one]


def fit_the_winner(scene: Scene, ranked: Ranked) -> Ranked:
    """Take the best as far as the data allow."""
    ranked = with_a_finalist(scene, ranked)
    if not ranked or ranked[0].exact or ranked[0].odds < _HOPELESS / 2:
        return ranked
    best = ranked[0]
    fit = last_fit(
        scene.problem_for(best.pose), best.fit or Linear(best.pose), scene.at(best.scale).size(COARSE)
    )
    return (replace(best, pose=fit.pose.matrix, fit=fit), *ranked[1:])


def with_a_finalist(scene: Scene, ranked: Ranked) -> Ranked:
    """Refine the best hypothesis that may be the result, if all were too poor for that so far."""
    eligible = _eligible(scene, ranked) if ranked else []
    return (
        _with_refined(scene, ranked, eligible[0]) if eligible and not any(h.fit for h in eligible) else ranked
    )


def finalist(scene: Scene, hypothesis: Hypothesis) -> Hypothesis:
    """Return a hypothesis after a quick fit, with the evidence that it then has."""
    problem, size = scene.problem_for(hypothesis.pose), scene.at(hypothesis.scale).size(COARSE)
    fit = last_fit(problem, Linear(hypothesis.pose), size, QUICK)
    evidence = fine_evidence(scene, fit)
    odds = float(calibration().fine(evidence))
    return Hypothesis(fit.pose.matrix, odds, hypothesis.coarse_odds, evidence, fit)


def _with_refined(scene: Scene, ranked: Ranked, chosen: Hypothesis) -> Ranked:
    refined = on_common_points(scene, finalist(scene, chosen))
    return merged(scene, tuple(h for h in ranked if h is not chosen), [refined])


def _compared_in_detail(scene: Scene, ranked: Ranked) -> Ranked:
    bar = max((h.odds for h in ranked if h.fit), default=0.0) - _CLOSE
    close = [h for h in ranked if h.fit and not h.exact and h.odds > max(bar, -_CLOSE / 2)]
    if len(close) < 2:
        return ranked
    detailed = [replace(h, detail=detail(scene, h.fit)) if h.detail is None and h.fit else h for h in close]
    return merged(scene, tuple(h for h in ranked if h not in close), detailed)


def on_common_points(scene: Scene, hypothesis: Hypothesis) -> Hypothesis:
    """Fit point to point if the clouds are the very same points, which also tells symmetric poses apart."""
    problem, (noise, share) = scene.problem_for(hypothesis.pose), _SAME_POINTS
    source, target = problem.source.pyramid, problem.target.pyramid
    found = coincidence(source, target, hypothesis.pose, scene.scaled, 256)
    if not (
        found.copy or (found.meaningful and found.noise < noise * target.spacing and found.share > share)
    ):
        return hypothesis
    fit, found = fit_coincident(problem, Linear(hypothesis.pose))
    odds = max(found.log_odds, hypothesis.odds)
    return replace(hypothesis, pose=fit.pose.matrix, odds=odds, fit=fit, exact=True)


def as_it_is(scene: Scene, ranked: Ranked) -> Ranked:
    """Measure the given pose, which a named method found, in the place of the best fit near it."""
    ranked, problem = with_a_finalist(scene, ranked), scene.problem
    if not ranked:
        return ranked
    best = ranked[0]
    if best.exact:
        return (replace(best, fit=fit_coincident(problem, problem.given, steps=0)[0]),)
    fit = last_fit(problem, problem.given, scene.at(best.scale).size(COARSE), QUICK, rounds=0)
    if best.fit and best.appearance and best.appearance.odds:  # the features may hold what the shapes do not
        fit = replace(fit, covariance=best.fit.covariance)
    return (replace(best, fit=replace(fit, null_space=best.fit.null_space if best.fit else None)),)
