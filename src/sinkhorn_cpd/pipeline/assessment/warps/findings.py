"""The findings on an affine map or a warp: does it fit, does it fold, and do the shapes decide it?"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....kernels.backend import CPU
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ....matching.slack import seen_directions
from ....models.motion import generators, normal_equations
from ....recipes.base import Problem
from ....solvers.loop import Solution
from ....transforms import Linear, Transform
from ...scene import Scene
from ...verification.warps.agreement import Agreement, agreement
from ...verification.warps.coincidence import NEARLY_ALL, coinciding
from ...verification.warps.patterns import ALIKE, pattern_correlation, relief
from ...verification.warps.ranking import is_small
from ...warp import Ranked, probes
from ..degeneracy import in_words
from ..verdict import Doubt, Finding, Outcome
from .distortion import distortion

_ON_TARGET = 2.5  # in the target's spacings
_BLUR = 0.04  # in radii, or one spacing if that is more
_COVER, _OFFSET = 0.8, 0.3  # a fit covers this much of one cloud, and lies within this many blurs of it
_RELIEF = 0.45  # the target is at least this thin along the source; in a haze, any shape lies on points
_FEW, _CLEAN = 400, 0.65  # with fewer points, a fit to less than this share of the target may be luck
_SPARSE = 0.25  # in radii: points further apart than this hardly show a shape
_FREE = 0.012  # a rigid motion is free if so little of it is across the shape


def assess(scene: Scene, ranked: Ranked) -> Outcome:
    """State the findings on the best warp, whose rivals follow it."""
    best, *others = ranked
    alike = best.coincident or (best.alike and not is_small(best.problem))
    return judge_warp(best.problem, best.solution, [other.pose.transform for other in others], alike)


def confidence_of(findings: Sequence[Finding]) -> float:
    return {"good": 0.9, "ambiguous": 0.5, "failed": 0.1}[
        Outcome(Solution(None, [], False), tuple(findings), 0).verdict
    ]


def judge_warp(
    problem: Problem, solution: Solution, rivals: Sequence[Transform] = (), alike: bool | None = None
) -> Outcome:
    """Judge what a method found. `alike` says whether the clouds are the same samples, if that is known."""
    source, target = problem.source.pyramid, problem.target.pyramid
    transform: Transform = getattr(solution.pose, "transform", solution.pose)
    points = probes(source).points
    moved = transform.apply(points)
    bent = distortion(transform, points, moved)
    exact = coinciding(problem, moved, bent.scale) > NEARLY_ALL
    tolerance = target.dense_spacing * (0.5 if exact else _ON_TARGET)
    rows, squares = nearest(pack(moved), target.cells(0.0).tiles, tolerance)
    close = rows >= 0

    def outcome(
        findings: list[Finding], others: Sequence[Transform] = (), weak: tuple[str, ...] = ()
    ) -> Outcome:
        rmse = math.sqrt(squares[close].mean()) if close.any() else math.nan
        figures = confidence_of(findings), float(close.mean()), rmse, tolerance
        return Outcome(solution._replace(pose=transform), tuple(findings), *figures, tuple(others), weak)

    if not close.any():
        return outcome([Finding(Doubt.NO_EVIDENCE, "no part of the source lies on the target")])
    if exact:
        return outcome([fold._replace(doubt=Doubt.DISTORTED) for fold in bent.folds])
    blur = max(_BLUR * problem.target.radius, target.dense_spacing, bent.scale * source.dense_spacing)
    fit = agreement(problem, transform, bent.scale, blur, across=True)
    misfit = _misfit(fit, relief(problem, transform, bent.scale, blur), isinstance(transform, Linear))
    findings = bent.folds + [Finding(Doubt.NO_EVIDENCE, reason) for reason in misfit] + bent.strain(close)
    if any(finding.doubt is not Doubt.DISTORTED for finding in findings):
        return outcome(findings)
    if alike or (alike is None and pattern_correlation(problem, transform, bent.scale) > ALIKE):
        return outcome(findings)
    if problem.landmarks is None and (weak := _free_motions(problem, transform, bent.scale)):
        reason = f"the shapes leave the warp open, so give landmarks: {'; '.join(weak)}"
        return outcome([*findings, Finding(Doubt.DEGENERATE, reason)], weak=weak)
    if rivals:
        reason = "another warp fits about as well, as on a symmetric shape: give landmarks or init"
        return outcome([*findings, Finding(Doubt.RIVALS, reason)], rivals)
    sparse = blur > _SPARSE * problem.target.radius or (len(source) < _FEW and fit.target < _CLEAN)
    if sparse and problem.landmarks is None and not problem.guessed:
        findings.append(
            Finding(Doubt.WEAK_EVIDENCE, "so few points could fit by chance: give landmarks or init")
        )
    return outcome(findings)


def _misfit(fit: Agreement, thin: float, linear: bool) -> list[str]:
    if max(fit.source, fit.target) < _COVER:
        return [
            f"the fit is poor: only {fit.source:.0%} of the source lies on the target, "
            f"and {fit.target:.0%} of the target on the source"
        ]
    if thin < _RELIEF:
        return ["the fit is poor: the target fills the space round the source, and does not show its shape"]
    hint = ', or need a warp such as "nonrigid"' * linear
    return [f"the fit is poor: the shapes lie near each other, but differ in detail{hint}"] * (
        fit.offset > _OFFSET
    )


def _free_motions(problem: Problem, transform: Transform, scale: float) -> tuple[str, ...]:
    """Name the rigid motions that slide the warped source within itself."""
    source = problem.source.pyramid
    if source.dimension > 3:
        return ()
    size = source.size_for(1500)
    cells = source.cells(size)
    moved = transform.apply(cells.points)
    seen = seen_directions(moved, 1.2 * scale * size, CPU)
    weights = cells.presence / cells.presence.sum()
    equations = partial(
        normal_equations, moved, moved, weights, centre=weights @ moved, basis=generators(source.dimension)
    )
    metric = equations(precision=None)[0] + 1e-9 * np.eye(len(generators(source.dimension)))
    unit = np.linalg.inv(np.linalg.cholesky(metric)).T
    shares, motions = np.linalg.eigh(unit.T @ equations(precision=seen)[0] @ unit)
    free = unit @ motions[:, shares < _FREE]
    return in_words(free, metric, source.dimension) if free.size else ()
