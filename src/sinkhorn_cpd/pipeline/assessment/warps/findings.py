"""The findings on an affine map or a warp: does it explain both clouds, at what strain, and is it decided?"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from ....cloud import Array
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ....recipes.base import Problem
from ....solvers.loop import Solution
from ....transforms import Linear, Transform
from ....transforms.graph import GraphWarp
from ...scene import Scene
from ...verification.warps.agreement import agreement
from ...verification.warps.coincidence import NEARLY_ALL, coinciding, paired_noise
from ...verification.warps.contact import FORKED, STRAINED, Contact, contact
from ...verification.warps.patterns import ALIKE, pattern_correlation, relief
from ...verification.warps.ranking import is_small
from ...warp import CELL, CURVE, Articulation, Ranked, is_surface, probes
from ..verdict import Doubt, Finding, Outcome
from .degeneracy import collapsed, flat_source, free_motions, slipped
from .distortion import distortion
from .limits import Limit, weighed

_ON_TARGET = 2.5  # in the target's spacings
_PAIRED = 4.0  # in standard deviations of the noise, for the same points: all but one pair in a thousand
_BLUR, _CELLS = 0.04, 4000  # in radii; or one spacing, or what leaves so many cells, if that is more
# A fit covers all but this share of one cloud; or of the second, if it needs less than this strain.
_UNCOVERED, _PARTLY_UNCOVERED, _SLIGHT = 0.2, 0.45, 0.07
_OFFSET = 0.3  # a fit lies within this many blurs of the target
_RELIEF = 0.45  # the target is at least this thin along the source; in a haze, any shape lies on points
_FEW, _CLEAN = 400, 0.65  # with fewer points, a fit to less than this share of the target may be luck
_SPARSE = 0.25  # in radii: points further apart than this hardly show a shape
# For a change of posture; see `Misfit`. A hand or a foot is this share of a body. Right fits of people and
# animals stay below about 1.1 both there and in all, and a wrong limb or another species exceeds 1.5.
_LIMB, _MISFIT, _WORST_MISFIT, _TIE = 0.02, 1.25, 1.5, 0.03
_RIVALS = Finding(
    Doubt.RIVALS, "another warp fits about as well, as on a symmetric shape: give landmarks or init"
)


def assess(scene: Scene, ranked: Ranked) -> Outcome:
    """State the findings on the best warp, whose rivals follow it."""
    best, *others = ranked
    if best.articulation and isinstance(best.solution.pose, GraphWarp):
        return _judge_posture(best.problem, best.solution, best.articulation)
    alike = best.coincident or (best.alike and not is_small(best.problem))
    return judge_warp(best.problem, best.solution, [other.pose.transform for other in others], alike)


def judge_warp(
    problem: Problem, solution: Solution, rivals: Sequence[Transform] = (), alike: bool | None = None
) -> Outcome:
    """Judge what a method found. `alike` says whether the clouds are the same samples, if that is known."""
    source, target = problem.source.pyramid, problem.target.pyramid
    transform: Transform = getattr(solution.pose, "transform", solution.pose)
    moved = transform.apply(points := probes(source).points)
    bent = distortion(transform, points, moved)
    exact = (coincident := coinciding(problem, moved, bent.scale)) > NEARLY_ALL
    noise = None if exact or alike is False else paired_noise(problem, moved)
    tolerance = _PAIRED * noise if noise else target.dense_spacing * (0.5 if exact else _ON_TARGET)
    close, rmse = _on_target(problem, moved, tolerance)
    found, touch = (
        flat_source(problem) + collapsed(problem, bent.scale),
        cache(lambda: contact(problem, transform)),
    )
    limits: list[Limit] = []
    weak: tuple[str, ...] = ()
    if not close.any():
        found = [Finding(Doubt.NO_EVIDENCE, "no part of the source lies on the target")]
    elif exact:
        found += [fold._replace(doubt=Doubt.DISTORTED) for fold in bent.folds] + slipped(
            problem, moved, bent.scale
        )
    else:
        found += bent.folds + bent.strain(close) + slipped(problem, moved, bent.scale)
        alike = pattern_correlation(problem, transform, bent.scale) > ALIKE if alike is None else alike
        if not (alike and noise and not is_small(problem)):
            limits, sparse = _misfit(problem, transform, bent.scale, alike, touch())
            if not alike and all(limit.value <= limit.worst for limit in limits):
                held = problem.landmarks is not None or problem.anchored
                weak = () if held else free_motions(problem, transform, bent.scale)
                found += _left_open(weak, bool(rivals), sparse)
    if coincident < 1 - FORKED and close.any() and (is_surface(source) or not (alike or exact)):
        parts = f"{touch().source:.0%} of the source and {touch().target:.0%} of the target have no partner"
        limits.append(Limit(touch().forked, FORKED, 3 * FORKED, f"the shapes part ways: {parts}", 3))
    others = tuple(rivals) if _RIVALS in found else ()
    solution = solution._replace(pose=transform)
    return Outcome(solution, *weighed(limits, found), float(close.mean()), rmse, tolerance, others, weak)


def _on_target(problem: Problem, moved: Array, tolerance: float) -> tuple[Array, float]:
    rows, squares = nearest(pack(moved), problem.target.pyramid.cells(0.0).tiles, tolerance)
    close = rows >= 0
    return close, math.sqrt(squares[close].mean()) if close.any() else math.nan


def _misfit(
    problem: Problem, transform: Transform, scale: float, alike: bool, touch: Contact
) -> tuple[list[Limit], bool]:
    """Return the measures of how the shapes differ, and whether so few points could fit by chance."""
    source, target, linear = problem.source.pyramid, problem.target, isinstance(transform, Linear)
    blur = max(_BLUR * target.radius, target.pyramid.dense_spacing, scale * source.dense_spacing)
    if source.spread > CURVE:
        blur = max(blur, scale * source.size_for(_CELLS) / CELL)
    fit = agreement(problem, transform, scale, blur, across=True)
    uncovered = _PARTLY_UNCOVERED if touch.strain < _SLIGHT and len(source) > _FEW else _UNCOVERED
    cover = f"only {fit.source:.0%} of the source and {fit.target:.0%} of the target lie on the other"
    haze = "the target fills the space round the source, and does not show its shape"
    detail = (
        "the shapes lie near each other, but differ in detail"
        + ', or need a warp such as "nonrigid"' * linear
    )
    limits = [
        Limit(value, limit, limit, f"the fit is poor: {reason}", 10)
        for value, limit, reason in (
            (1 - max(fit.source, fit.target), uncovered, cover),
            (max(1 - relief(problem, transform, scale, blur), 0), 1 - _RELIEF, haze),
            (fit.offset, _OFFSET, detail),
        )
    ]
    if not (alike or linear or problem.landmarks is not None):
        reason = (
            f"the source is strained by {touch.strain:.0%} to fit, so points may have slid: give landmarks"
        )
        limits.append(Limit(touch.strain, STRAINED, 1.5 * STRAINED, reason))
    sparse = blur > _SPARSE * target.radius or (len(source) < _FEW and fit.target < _CLEAN)
    return limits, sparse and problem.landmarks is None and not problem.guessed


def _left_open(weak: tuple[str, ...], rivals: bool, sparse: bool) -> list[Finding]:
    if weak:
        return [
            Finding(Doubt.DEGENERATE, f"the shapes leave the warp open, so give landmarks: {'; '.join(weak)}")
        ]
    if rivals:
        return [_RIVALS]
    return [Finding(Doubt.WEAK_EVIDENCE, "so few points could fit by chance: give landmarks or init")] * bool(
        sparse
    )


def _judge_posture(problem: Problem, solution: Solution, fit: Articulation) -> Outcome:
    """A change of posture must explain every limb of both bodies, with no other posture as good."""
    misfit, tolerance = fit.misfit, _ON_TARGET * problem.target.pyramid.dense_spacing
    sides = [(misfit.other, fit.other_shares), (misfit.own, fit.shares)][: 2 - fit.one_sided]
    limb = max(
        np.quantile(values, 1 - _LIMB, weights=shares, method="inverted_cdf") for values, shares in sides
    )
    limits = [
        Limit(value, _MISFIT, _WORST_MISFIT, reason, 16)
        for value, reason in (
            (misfit.total, "no change of posture makes the shapes alike"),
            (float(limb), "a limb has no partner: if limbs touch, give meshes or landmarks"),
        )
    ]
    weak = () if problem.landmarks is not None else free_motions(problem, solution.pose, fit.scale)
    close, rmse = _on_target(problem, solution.pose.apply(probes(problem.source.pyramid).points), tolerance)
    found = _left_open(weak, fit.margin < _TIE and limb < _WORST_MISFIT, False)
    return Outcome(solution, *weighed(limits, found), float(close.mean()), rmse, tolerance, (), weak)
