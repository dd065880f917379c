"""Refine the hypotheses that may win before choosing among them, and then finish the winner."""

from dataclasses import replace

import numpy as np

from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked, poses_of
from ..resolution import COARSE
from ..scene import Scene
from ..verification.calibrated import calibration
from ..verification.coincidence import coincidence
from ..verification.fine import detail, fine_evidence
from ..verification.ranking import merged
from .coincident import fit_coincident
from .last_fit import QUICK, last_fit

# In log odds on coarse cells: how far behind the best a finalist may be, and how many of those are refined.
_FINALISTS = (1.5, 10), (4.0, 3)
_HOPELESS = -4.5
_CLOSE = 5.0  # in log odds: finalists this near to the best are compared point by point
_SAME_POINTS = 0.3, 0.1  # a copy's points lie within this share of a spacing, and are this share of the cloud


def refine_finalists(scene: Scene, ranked: Ranked) -> Ranked:
    """Give the likeliest hypotheses a quick fit, and weigh them at the scale of the noise."""
    if not ranked:
        return ranked
    poses = poses_of(ranked)
    inside = scene.plausible(poses) & ~scene.mirrored(poses)
    best = max((h.coarse_odds for h, one in zip(ranked, inside, strict=True) if one), default=-np.inf)
    waiting = sorted((row for row, h in enumerate(ranked) if not h.fit), key=lambda row: -ranked[row].odds)
    chosen = [ranked[row] for row in waiting if not inside[row] and ranked[row].odds > max(best, 0)][:2]
    for count, hypothesis in enumerate(ranked[row] for row in waiting if inside[row]):
        near = any(hypothesis.odds > best - behind and count < most for behind, most in _FINALISTS)
        chosen += [hypothesis] * (near and hypothesis.odds > _HOPELESS)
    return _with_refined(scene, ranked, chosen)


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
    if not ranked:
        return ranked
    poses = poses_of(ranked)
    inside = [
        h for h, one in zip(ranked, scene.plausible(poses) & ~scene.mirrored(poses), strict=True) if one
    ]
    return ranked if any(h.fit for h in inside) else _with_refined(scene, ranked, inside[:1])


def finalist(scene: Scene, hypothesis: Hypothesis) -> Hypothesis:
    """Return a hypothesis after a quick fit, with the evidence that it then has."""
    problem, size = scene.problem_for(hypothesis.pose), scene.at(hypothesis.scale).size(COARSE)
    fit = last_fit(problem, Linear(hypothesis.pose), size, QUICK)
    evidence = fine_evidence(scene, fit)
    odds = float(calibration().fine(evidence))
    return Hypothesis(fit.pose.matrix, odds, hypothesis.coarse_odds, evidence, fit)


def _with_refined(scene: Scene, ranked: Ranked, chosen: list[Hypothesis]) -> Ranked:
    if not chosen:
        return ranked
    refined = [_on_common_points(scene, finalist(scene, hypothesis)) for hypothesis in chosen]
    ranked = merged(scene, tuple(h for h in ranked if h not in chosen), refined)
    bar = max(h.odds for h in ranked if h.fit) - _CLOSE
    close = [h for h in ranked if h.fit and not h.exact and h.odds > max(bar, -_CLOSE / 2)]
    if len(close) < 2:
        return ranked
    detailed = [replace(h, detail=detail(scene, h.fit)) if h.detail is None and h.fit else h for h in close]
    return merged(scene, tuple(h for h in ranked if h not in close), detailed)


def _on_common_points(scene: Scene, hypothesis: Hypothesis) -> Hypothesis:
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
    return (replace(best, fit=replace(fit, null_space=best.fit and best.fit.null_space)),)
