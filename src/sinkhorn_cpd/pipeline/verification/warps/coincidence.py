"""Test whether the target's points are the source's own.

Tracked markers, cells and deformed copies keep their samples, whose pattern pins the warp along a surface
far more finely than their spacing. Two scans do not, and matching their patterns would only fit noise.
"""

import math
from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.pyramid import Pyramid
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest, two_nearest
from ....matching.filtered import Filtered
from ....recipes.base import Problem
from ....schedules import Estimated
from ...warp import WarpHypothesis, has_mesh, is_surface, probes
from .growing import NEIGHBOURS, room
from .patterns import follow_pattern

_STAGE = 0.65  # σ falls by this factor between two tests
# In spacings. Unrelated samples of one surface have a tenth of their points within the first distance.
_NEAR, COINCIDENT = 0.25, 0.15
_PROMISING, MOSTLY, NEARLY_ALL = 0.3, 0.6, 0.9  # the shares within them
_PAIRED, _MOST_PAIRED = (
    0.17,
    200_000,
)  # the noise of pairs, in distances to the next point; and the most points
_LATTICE = 0.85  # random samples have 0.4, and nuclei, which cannot overlap, up to 0.8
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


def paired_noise(problem: Problem, moved: Array) -> float | None:
    """Return the standard deviation between points that coincide, if many do so far better than by chance.

    The distances to the nearest targets are a mixture of those of true pairs and of chance neighbours.
    """
    from scipy.spatial import KDTree

    target, size = problem.target.pyramid.points, moved.shape[1]
    if not NEIGHBOURS < len(target) <= _MOST_PAIRED:
        return None
    distances = KDTree(target, balanced_tree=False).query(moved, NEIGHBOURS + 1)[0] + 1e-9
    squares, rooms = distances[:, 0] ** 2, room(distances, size)
    share, variance = 0.5, np.quantile(squares, 0.25)
    for _ in range(20):
        odds = share * rooms * np.exp(-squares / (2 * variance)) / (2 * math.pi * variance) ** (size / 2)
        weights = odds / (odds + 1 - share + 1e-9) + 1e-30
        share, variance = weights.mean(), weights @ squares / (size * weights.sum())
    apart = weights @ distances[:, 1] / weights.sum()
    least = MOSTLY if is_surface(problem.target.pyramid) else _PROMISING  # two meshes may share some vertices
    return math.sqrt(variance) if share > least and variance < (_PAIRED * apart) ** 2 else None


def is_lattice(cloud: Pyramid, evenness: float = _LATTICE) -> bool:
    """Whether the nearest tenth of the neighbours are this share as far as the median one, or further."""
    squares = two_nearest(probes(cloud).tiles, cloud.cells(0.0).tiles, 3 * cloud.spacing)[2]
    near, usual = np.quantile(squares, (0.1, 0.5))
    return bool(near > evenness**2 * usual)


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
