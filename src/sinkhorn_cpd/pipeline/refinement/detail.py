"""Turn a near body of revolution to the one angle at which fine detail matches.

That is a keyway or a dent too small for the quadrics, or points that both clouds share.
"""

import math
from dataclasses import replace

import numpy as np

from ...cloud import Array
from ...kernels.fitting import move
from ...kernels.pool import each
from ...models.motion import motion_matrix
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace
from ..hypothesis import Ranked
from ..resolution import COARSE
from ..scene import Scene
from .last_fit import QUICK, last_fit
from .soft import small, soft_cells, soft_fit

_ROUND = 0.03  # a turn with less stiffness hardly changes the shape
_NARROWING = 0.65  # of the soft fit's σ, to bring out detail
_STRIDE = 1.2  # in σ, between the angles tried
_BACKGROUND = 7  # angles on either side whose median is the level without a peak
_PEAK = 4.5  # in standard deviations: chance gives this in one search of a thousand
_ALONE = 1.3  # times the next highest
_FAINT = 0.3  # in points: fewer neighbours are as good as none
_PIECES = 256  # a stride is made of so many short motions, which stay on a curved surface


def by_detail(scene: Scene, ranked: Ranked) -> Ranked:
    """Turn the best about its loosest axis. Its doubt stays, since a scanner's pattern matches too."""
    best = ranked[0] if ranked else None
    if not (best and best.fit and best.fit.null_space) or best.exact or best.odds < 0 or scene.dimension != 3:
        return ranked
    problem, space = scene.problem_for(best.pose), best.fit.null_space
    loose = space.free.shape[1] or int((space.stiffness < _ROUND).any())
    if loose != 1 or problem.guessed or problem.landmarks or problem.features or not small(problem):
        return ranked
    turned = _at_the_peak(problem, best.fit.pose, space)
    if turned is None:
        return ranked
    pose = soft_fit(problem, problem.model.allowed(turned), _NARROWING).pose
    fit = last_fit(problem, pose, scene.at(best.scale).size(COARSE), QUICK, rounds=0)
    fit = replace(fit, null_space=space, covariance=best.fit.covariance)
    return (replace(best, pose=pose.matrix, fit=fit), *ranked[1:])


def _at_the_peak(problem: Problem, pose: Linear, space: NullSpace) -> Linear | None:
    """Return the pose at which the clouds correlate clearly best, in a full turn of the loosest motion."""
    motion = np.hstack([space.free, space.firm])[:, 0]  # it moves the overlap by 1
    arc = 2 * math.pi / (np.linalg.norm(motion[3:6]) + 1e-12)
    if arc > 4 * math.pi * problem.target.radius:
        return None
    source, target, sigma = soft_cells(problem, pose)
    sigma, backend = _NARROWING * sigma, problem.backend
    count = max(int(arc / (_STRIDE * sigma)), 4 * _BACKGROUND)
    stride = np.linalg.matrix_power(motion_matrix(motion * arc / count / _PIECES, space.centre), _PIECES)
    poses = [np.linalg.matrix_power(stride, -(count // 2)) @ pose.matrix]
    for _ in range(count - 1):
        poses.append(stride @ poses[-1])

    def correlation(pose: Array) -> float:
        moved = backend.load(move(source.points, pose))
        sums = backend.sums(moved, target.on(backend), target.weights, sigma, 3 * sigma)
        return float(source.weights @ np.sqrt(sums + _FAINT))

    profile = np.array(each(correlation, poses, 200.0 * count * len(source)))
    around = (np.arange(count)[:, None] + np.arange(-_BACKGROUND, _BACKGROUND + 1)) % count
    peaks = profile - np.median(profile[around], axis=1)
    top = int(peaks.argmax())
    rest = np.delete(peaks, around[top, _BACKGROUND - 2 : _BACKGROUND + 3])
    if not space.free.size and abs(top - count // 2) <= 1:  # the shape already holds that angle
        return None
    return Linear(poses[top]) if peaks[top] > max(_PEAK * rest.std(), _ALONE * rest.max()) else None
