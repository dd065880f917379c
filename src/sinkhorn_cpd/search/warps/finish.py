"""The last stages of a trial, chosen by whether the target's points are the source's own.

Tracked markers, cells and deformed copies keep their samples, whose pattern pins the warp along a surface
far more finely than their spacing. Two scans do not, and matching their patterns would only fit noise.
"""

import math
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...geometry.pyramid import Pyramid, sample_rows
from ...kernels.backend import CPU
from ...kernels.neighbours import nearest
from ...kernels.tiles import Tiles, pack
from ...matching.filtered import Filtered
from ...matching.slack import Across
from ...recipes.base import Problem
from ...schedules import Annealed, Estimated
from ...transforms import Transform
from .trial import CELL, Trial

_STAGE = 0.65  # σ falls by this factor between two looks for twins
_PROBES = 2500  # source points that look for their twins
# In spacings. Unrelated samples of one surface have a tenth of their points within the first distance.
_NEAR, TWIN = 0.25, 0.15
_PROMISING, _MOSTLY, LOCKED = 0.3, 0.6, 0.9  # the shares within them
ALIKE = 0.55  # the correlation of two patterns above which they are the same samples, with noise
_MOST_COMPARED = 200_000
_SURFACE_CELLS = 3000
_FEW = 300  # so few points show no surface


class Fixed(NamedTuple):
    """A pyramid of one level."""

    cells: Cells

    def at(self, size: float) -> Cells:
        return self.cells


def lock(trial: Trial) -> bool:
    """Anneal to the points' spacing, but stop and return True once nearly all have found their twins."""
    last = 0.5 * trial.spacing
    while True:
        trial.cool(max(_STAGE * trial.sigma, last))
        if _snap(trial, LOCKED):
            return True
        if trial.sigma <= last:
            return False


def finish(trial: Trial) -> bool:
    """End a trial that has not locked, and return whether the clouds are noisy copies all the same."""
    if _snap(trial, _MOSTLY):
        return True
    alike = likeness(trial.problem, trial.pose.transform, trial.scale) > ALIKE
    if alike or len(trial.problem.source.pyramid) < _FEW:
        schedule = Estimated(12, CELL, trial.finest, relaxation=1, cooling=1, tolerance=0.02)
        trial.take(trial.run(trial.slack(debiased=False), schedule, trial.sigma)._replace(converged=True))
    else:
        _follow_surface(trial)
    return alike


def probes(cloud: Pyramid) -> Cells:
    """Return a sample of the points themselves."""
    if probes not in cloud.derived:
        rows = sample_rows(len(cloud), _PROBES)
        weights = None if cloud.weights is None else cloud.weights[rows]
        whole = isinstance(rows, slice)
        cloud.derived[probes] = (
            cloud.cells(0.0) if whole else Cells(cloud.points[rows], weights, cloud.spacing)
        )
    return cloud.derived[probes]


def _spacing(problem: Problem, scale: float) -> float:
    return min(problem.target.pyramid.dense_spacing, scale * problem.source.pyramid.dense_spacing)


def twins(problem: Problem, moved: Array, scale: float, within: float) -> float:
    """Return the share of the smaller cloud that has a point of the other `within` so many spacings.

    `moved` are the source's `probes` under a pose of about this `scale`.
    """
    source, target = problem.source.pyramid, problem.target.pyramid
    rows, _ = nearest(pack(moved), target.cells(0.0).tiles, within * _spacing(problem, scale))
    return len(np.unique(rows[rows >= 0])) / len(rows) * max(len(source) / len(target), 1)


def _snap(trial: Trial, share: float) -> bool:
    """Pull sample points onto their nearest targets, and keep the result if this `share` become twins."""
    problem, scale = trial.problem, trial.scale
    sample, target = probes(problem.source.pyramid), problem.target.pyramid.cells(0.0)
    if twins(problem, trial.pose.apply(sample.points), scale, _NEAR) < _PROMISING:
        return False
    schedule = Estimated(12, relaxation=1, cooling=1.2, tolerance=0.05)
    sigma = _NEAR * _spacing(problem, scale)
    found = trial.run(Filtered(), schedule, sigma, source=Fixed(sample), target=Fixed(target))
    if twins(problem, found.pose.apply(sample.points), scale, TWIN) < share:
        return False
    trial.take(found._replace(converged=True))
    return True


def likeness(problem: Problem, transform: Transform, scale: float) -> float:
    """Return the correlation of the fine variations in the two clouds' densities."""
    source, target = problem.source.pyramid, problem.target.pyramid
    if max(len(source), len(target)) > _MOST_COMPARED:
        return 0.0
    width = max(scale * source.dense_spacing, target.dense_spacing)
    clouds = pack(transform.apply(source.cells(0.0).points)), target.cells(0.0).tiles
    where = probes(target).tiles

    def density(cloud: Tiles, sigma: float) -> Array:
        return CPU.sums(where, cloud, np.ones(len(cloud.points)), sigma, 3 * sigma)

    fine, wide = ([density(cloud, factor * width) for cloud in clouds] for factor in (0.7, 1.4))
    shared = (fine[0] > 0.3) & (fine[1] > 0.3)
    if np.count_nonzero(shared) < 8:
        return 0.0
    first, second = (np.log(a[shared] / b[shared]) for a, b in zip(fine, wide, strict=True))
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / math.sqrt((first @ first) * (second @ second) + 1e-30))


def _follow_surface(trial: Trial) -> None:
    source = trial.problem.source.pyramid
    spacing = max(trial.spacing, trial.scale * source.size_for(_SURFACE_CELLS))
    matcher = Across(trial.slack(present=0.0, outliers=max(trial.matcher.outliers, 0.1), debiased=True))
    schedule = Annealed(0.6 * spacing, 0.85, 9, cell=0, finest=spacing, stretch=1, tolerance=0.02)
    trial.take(trial.run(matcher, schedule, spacing)._replace(converged=True))
