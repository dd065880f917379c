"""Test whether the target's points are the source's own.

Tracked markers, cells and deformed copies keep their samples, whose pattern pins the warp along a surface
far more finely than their spacing. Two scans do not, and matching their patterns would only fit noise.
"""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ....matching.filtered import Filtered
from ....recipes.base import Problem
from ....schedules import Estimated
from ...warp import WarpHypothesis, has_mesh, probes
from .patterns import follow_pattern

_STAGE = 0.65  # σ falls by this factor between two tests
# In spacings. Unrelated samples of one surface have a tenth of their points within the first distance.
_NEAR, COINCIDENT = 0.25, 0.15
_PROMISING, MOSTLY, NEARLY_ALL = 0.3, 0.6, 0.9  # the shares within them
_FINEST = 0.008  # in radii: below this σ, soft matches hardly move a warp along a curve


def tested(warp: WarpHypothesis) -> WarpHypothesis:
    """Anneal to the points' spacing, once, and stop early if nearly all come to coincide."""
    if warp.tested or has_mesh(warp.problem):
        return warp
    warp, last = replace(warp, tested=True), max(0.5 * warp.spacing, _FINEST * warp.problem.target.radius)
    while True:
        warp = warp.annealed(max(_STAGE * warp.sigma, last))
        if not is_dense(warp) and (found := snapped(warp, NEARLY_ALL)):
            return found
        if warp.sigma <= last:
            break
    if is_dense(warp) and (warp := follow_pattern(warp)).alike:
        return snapped(warp, NEARLY_ALL) or warp
    return warp


def is_dense(warp: WarpHypothesis) -> bool:
    """Whether annealing ends well above the spacing of the points."""
    return max(warp.finest, 2 * _FINEST * warp.problem.target.radius) > 2 * _spacing(warp.problem, warp.scale)


def _spacing(problem: Problem, scale: float) -> float:
    return min(problem.target.pyramid.dense_spacing, scale * problem.source.pyramid.dense_spacing)


def coinciding(problem: Problem, moved: Array, scale: float, within: float = COINCIDENT) -> float:
    """Return the share of the smaller cloud that has a point of the other `within` so many spacings.

    `moved` are the source's `probes` under a pose of about this `scale`.
    """
    source, target = problem.source.pyramid, problem.target.pyramid
    rows, _ = nearest(pack(moved), target.cells(0.0).tiles, within * _spacing(problem, scale))
    return len(np.unique(rows[rows >= 0])) / len(rows) * max(len(source) / len(target), 1)


def snapped(warp: WarpHypothesis, share: float) -> WarpHypothesis | None:
    """Pull sample points onto their nearest targets, and return that if this `share` then coincide."""
    problem, scale = warp.problem, warp.scale
    sample, target = probes(problem.source.pyramid), problem.target.pyramid.cells(0.0)
    if coinciding(problem, warp.pose.apply(sample.points), scale, _NEAR) < _PROMISING:
        return None
    schedule = Estimated(12, relaxation=1, cooling=1.2, tolerance=0.05)
    found = warp.after(Filtered(), schedule, _NEAR * _spacing(problem, scale), source=sample, target=target)
    if coinciding(problem, found.pose.apply(sample.points), scale) < share:
        return None
    return replace(found, coincident=True)
