"""Anneal each start on coarse cells, and rank the warps that come of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.cells import Cells
from ....models.bases import Flat
from ....models.elastic import Elastic
from ....models.evidence import Evidence
from ....recipes.base import Problem
from ...scene import Scene
from ...warp import CELL, Ranked, Start, WarpHypothesis, WarpModel
from .agreement import Agreement, agreement
from .coincidence import tested
from .contact import contact
from .growing import grown

# In radii: the σ at which warps are first compared, and the blurs of the two comparisons.
_COARSE, _BLURS = 0.1, (0.08, 0.04)
_CELLS = 160  # σ goes lower if the source has fewer cells at that one, as a curve has
# In log odds, as `Agreement.score`.
_UPRIGHT, _CROPPED, _STRAINED, _EVERTED = 4.5, -1.5, -1.3, -10.0
_STRETCHED = -50.0  # for a mean strain of 1: any part of a tube can be stretched to cover all of another
_DETAIL = 0.6
_FLAT = 0.005  # with less than this share of its variance across it, a shape has no inside to turn out
_BEHIND, _TIE = 6.0, 2.0  # a warp this far behind the best is dropped; this near, it is a rival
_AWAY = 1.0  # in radii: moving this far from a guess costs as much as turning over
_TILT = math.radians(40)  # how far a warp usually turns a shape that was given the right way up
_FINALISTS, _SMALL_FINALISTS, _SMALL = 3, 8, 400  # the second for clouds of fewer points than the third
_SAME, _SMALL_SAME, _DISTINCT = 0.12, 0.05, 0.3  # in radii: warps this near are one, and this far are rivals
_CLOSE = 0.38  # an offset at which a warp is on its way to a fit
_WHOLE = 0.98  # with this cover of both clouds, nothing is missing
_MILD, _EASY = 40.0, 250.0  # energies up to which such a fit ends the search: by itself, and among others


def verify(scene: Scene, ranked: Ranked, starts: Sequence[Start]) -> Ranked:
    """Rank new starts among the warps so far. If the best is promising, see whether its points coincide."""
    if not starts or (ranked and ranked[0].same_samples):
        return ranked
    model = _model(scene.problem)
    if (pairs := starts[0].pairs) is not None:
        return (found,) if (found := grown(WarpHypothesis.at(starts[0], model), pairs)) else ranked
    best, *others = in_order([*ranked, *(_coarse(start, model, _marked(scene)) for start in starts)])
    return tested(best) if _promising(best, bool(others)) or is_small(scene.problem) else best, *others


def decided(scene: Scene, ranked: Ranked) -> bool:
    """Whether the best warp has the target's own points, or bends little and misses only what it assumes."""
    best, compared = ranked[0], len(ranked) > 1
    if best.same_samples or is_small(scene.problem) or not _promising(best, compared):
        return best.same_samples
    if best.start.assumed.cropped:
        return best.energy < _MILD
    return best.complete and best.energy < (_EASY if compared else _MILD)


def is_small(problem: Problem) -> bool:
    return min(len(problem.source.pyramid), len(problem.target.pyramid)) < _SMALL


def in_order(warps: Iterable[WarpHypothesis]) -> Ranked:
    return tuple(sorted(warps, key=lambda warp: -warp.score))


def finalists(ranked: Ranked) -> Ranked:
    """Return the best few that differ. Warps of small clouds are cheap, and their scores uncertain."""
    small = is_small(ranked[0].problem)
    most, behind, same = (
        (_SMALL_FINALISTS, 2 * _BEHIND, _SMALL_SAME) if small else (_FINALISTS, _BEHIND, _SAME)
    )
    kept = ranked[:1]
    for warp in ranked[1:]:
        if len(kept) < most and warp.score > kept[0].score - behind:
            kept += (warp,) * all(_gap(warp, other) > same for other in kept)
    return kept


def in_detail(scene: Scene, warp: WarpHypothesis) -> WarpHypothesis:
    """Add what the details show. By now a wrong warp has bent to fit too, so they count less."""
    evidence = warp.evidence + _DETAIL * _measured(warp, _BLURS[1], across=True)[1]
    if warp.problem.kind != "affine":
        evidence += _STRETCHED * contact(warp.problem, warp.pose.transform).strain
    return replace(warp, evidence=evidence, marks=warp.pose.apply(_marked(scene).points))


def rivals(warp: WarpHypothesis, best: WarpHypothesis) -> bool:
    """Whether this is another warp that ties with the best, or that the shapes alone would choose."""
    return _gap(warp, best) > _DISTINCT and (
        warp.score > best.score - _TIE or warp.evidence > best.evidence + _TIE / 2
    )


def _model(problem: Problem) -> WarpModel:
    """An affine map is annealed as a warp with no bands, whose prior keeps it from collapsing."""
    if problem.kind != "affine":
        return problem.model
    source, target = problem.source, problem.target
    most = min(len(source.pyramid), len(target.pyramid))
    evidence = Evidence(source.pyramid, most, target.radius, landmarks=problem.landmarks)
    return Elastic(Flat(source.pyramid, source.radius), evidence)


def _coarse(start: Start, model: WarpModel, cells: Cells) -> WarpHypothesis:
    problem, warp = start.problem, WarpHypothesis.at(start, model.for_parts if start.near else model)
    source = problem.source.pyramid
    sigma = _COARSE * min(problem.target.radius, warp.scale * problem.source.radius)
    if len(source) > _SMALL:
        sigma = min(sigma, warp.scale * source.size_for(_CELLS) / CELL)
    if start.near:
        warp = warp.on_nearest(1000, 9, warp.model.rough)
    else:
        warp = warp.annealed(min(max(sigma, 0.5 * warp.spacing), 0.7 * start.sigma), model.rough)
    marks, (fit, score) = warp.pose.apply(cells.points), _measured(warp, _BLURS[0])
    given = problem.start if problem.landmarks is not None else problem.given
    before = given.apply(cells.points)
    away = np.mean(((marks - before) ** 2).sum(axis=1)) / (_AWAY * warp.scale * problem.source.radius) ** 2
    everted = _eversion(start.pose.apply(cells.points), marks, cells.presence)
    return replace(
        warp,
        evidence=score + _CROPPED * start.assumed.cropped + _EVERTED * everted,
        prior=_UPRIGHT * _uprightness(before, marks, cells.presence)
        - _UPRIGHT * problem.guessed * min(away, 2),
        marks=marks,
        close=fit.offset < _CLOSE and max(fit.source, fit.target) > 0.95,
        complete=min(fit.source, fit.target) > _WHOLE,
        energy=warp.pose.energy,
    )


def _measured(warp: WarpHypothesis, blur: float, across: bool = False) -> tuple[Agreement, float]:
    target = warp.problem.target
    width = max(blur * target.radius, 0.5 * target.pyramid.dense_spacing, 0.7 * warp.finest)
    fit = agreement(warp.problem, warp.pose, warp.scale, width, across)
    return fit, fit.score + _STRAINED * math.log(warp.pose.energy + 2)


def _promising(warp: WarpHypothesis, compared: bool) -> bool:
    return warp.close and (compared or warp.prior > _UPRIGHT / 2)


def _marked(scene: Scene) -> Cells:
    source = scene.problem.source
    return source.pyramid.at(0.3 * source.radius)


def _gap(warp: WarpHypothesis, other: WarpHypothesis) -> float:
    assert warp.marks is not None and other.marks is not None
    gaps = np.linalg.norm(warp.marks - other.marks, axis=1)
    return float(np.quantile(gaps, 0.7)) / (warp.scale * warp.problem.source.radius)


def _uprightness(before: Array, after: Array, weights: Array) -> float:
    """Return 1 if the points have not turned on the whole, falling to 0 as they do or are mirrored."""
    left, spreads, right = np.linalg.svd(_covariance(before, after, weights))
    cosine = np.einsum("ij,ji,j->", left, right, spreads) / (spreads.sum() or 1.0)
    return math.exp(-((math.acos(min(max(cosine, -1), 1)) / _TILT) ** 4) / 2)


def _eversion(before: Array, after: Array, weights: Array) -> float:
    """Return 1 if the points have become their mirror image, as a bowl does that is pressed inside out."""
    covariance = _covariance(before, after, weights)
    spreads = np.linalg.svd(covariance, compute_uv=False)
    return float(np.linalg.det(covariance) < 0) * min(spreads[-1] / (_FLAT * spreads.sum() or 1.0), 1)


def _covariance(before: Array, after: Array, weights: Array) -> Array:
    before, after = (points - weights @ points / weights.sum() for points in (before, after))
    return after.T * weights @ before
