"""The last stages of a trial, chosen by whether the target's points are the source's own.

Tracked markers, cells and deformed copies keep their samples, whose pattern pins the warp along a surface
far more finely than their spacing. Two scans do not, and matching their patterns would only fit noise.
"""

import numpy as np

from ...cloud import Array
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest
from ...matching.filtered import Filtered
from ...matching.slack import Across
from ...recipes.base import Problem
from ...schedules import Annealed, Estimated
from .patterns import ALIKE, follow_pattern, likeness
from .trial import CELL, Trial, probes

_STAGE = 0.65  # σ falls by this factor between two looks for twins
# In spacings. Unrelated samples of one surface have a tenth of their points within the first distance.
_NEAR, TWIN = 0.25, 0.15
_PROMISING, _MOSTLY, LOCKED = 0.3, 0.6, 0.9  # the shares within them
_SURFACE_CELLS = 3000
_FINEST = 0.008  # in radii: below this σ, soft matches hardly move a warp along a curve
_HOLLOW = 0.5  # a cloud with this many dimensions fewer than its space is a surface or a curve
_FEW = 300  # so few points show no surface


def lock(trial: Trial) -> bool:
    """Anneal to the points' spacing, but stop and return True once nearly all have found their twins."""
    last = max(0.5 * trial.spacing, _FINEST * trial.problem.target.radius)
    while True:
        trial.cool(max(_STAGE * trial.sigma, last))
        if not _dense(trial) and snap(trial, LOCKED):
            return True
        if trial.sigma <= last:
            return _dense(trial) and follow_pattern(trial) and snap(trial, LOCKED)


def finish(trial: Trial) -> bool:
    """End a trial that has not locked, and return whether the clouds are noisy copies all the same."""
    source = trial.problem.source.pyramid
    if not _dense(trial) and snap(trial, _MOSTLY):
        return True
    if trial.patterned:
        return trial.alike
    alike = not _dense(trial) and likeness(trial.problem, trial.pose, trial.scale) > ALIKE
    if alike or len(source) < _FEW:
        schedule = Estimated(12, CELL, trial.finest, relaxation=1, cooling=1, tolerance=0.02)
        trial.take(trial.run(trial.slack(debiased=False), schedule, trial.sigma)._replace(converged=True))
        return alike
    if source.spread < source.dimension - _HOLLOW:
        follow_surface(trial)
    if _dense(trial) and follow_pattern(trial):
        snap(trial, _MOSTLY)
    return trial.alike


def _dense(trial: Trial) -> bool:
    """Whether annealing ends well above the spacing of the points."""
    finest = max(trial.finest, 2 * _FINEST * trial.problem.target.radius)
    return finest > 2 * _spacing(trial.problem, trial.scale)


def _spacing(problem: Problem, scale: float) -> float:
    return min(problem.target.pyramid.dense_spacing, scale * problem.source.pyramid.dense_spacing)


def twins(problem: Problem, moved: Array, scale: float, within: float) -> float:
    """Return the share of the smaller cloud that has a point of the other `within` so many spacings.

    `moved` are the source's `probes` under a pose of about this `scale`.
    """
    source, target = problem.source.pyramid, problem.target.pyramid
    rows, _ = nearest(pack(moved), target.cells(0.0).tiles, within * _spacing(problem, scale))
    return len(np.unique(rows[rows >= 0])) / len(rows) * max(len(source) / len(target), 1)


def snap(trial: Trial, share: float) -> bool:
    """Pull sample points onto their nearest targets, and keep the result if this `share` become twins."""
    problem, scale = trial.problem, trial.scale
    sample, target = probes(problem.source.pyramid), problem.target.pyramid.cells(0.0)
    if twins(problem, trial.pose.apply(sample.points), scale, _NEAR) < _PROMISING:
        return False
    schedule = Estimated(12, relaxation=1, cooling=1.2, tolerance=0.05)
    sigma = _NEAR * _spacing(problem, scale)
    found = trial.run(Filtered(), schedule, sigma, source=sample, target=target)
    if twins(problem, found.pose.apply(sample.points), scale, TWIN) < share:
        return False
    trial.take(found._replace(converged=True))
    return True


def follow_surface(trial: Trial) -> None:
    source = trial.problem.source.pyramid
    spacing = max(trial.spacing, trial.scale * source.size_for(_SURFACE_CELLS))
    matcher = Across(trial.slack(present=0.0, outliers=max(trial.matcher.outliers, 0.1), debiased=True))
    schedule = Annealed(0.6 * spacing, 0.85, 9, cell=0, finest=spacing, stretch=1, tolerance=0.02)
    trial.take(trial.run(matcher, schedule, spacing)._replace(converged=True))
