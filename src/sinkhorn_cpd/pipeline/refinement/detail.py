"""Choose by fine detail among the poses of a nearly symmetric shape.

That is a keyway or a dent too small for the quadrics, or points that both clouds share. A scanner's pattern
matches too, so detail never clears a doubt.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...kernels.fitting import move
from ...kernels.pool import each
from ...models.motion import motion_matrix
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace
from ..hypothesis import Ranked
from ..resolution import COARSE
from ..scene import Scene
from ..verification.ranking import rivals
from .last_fit import QUICK, last_fit
from .soft import small, soft_cells, soft_fit

_ROUND = 0.03  # a turn with less stiffness hardly changes the shape
_NARROWING = 0.65  # of the soft fit's σ, to bring out detail
_STRIDE = 1.2  # in σ, between the angles tried
_BACKGROUND = 7  # angles on either side whose median is the level without a peak
_PEAK = 4.0  # in standard deviations: chance gives this in under one search of a hundred
_CLOSE, _CLEAR = 5.0, 3.0  # a close rival is behind by these log odds, and must lead by so many deviations
_ALONE = 1.3  # times the next highest
_FAINT = 0.3  # in points: fewer neighbours are as good as none
_PIECES = 256  # a stride is made of so many short motions, which stay on a curved surface


def rivals_by_detail(scene: Scene, ranked: Ranked) -> Ranked:
    """Put a close rival first if its detail matches clearly better. The other may only overlap more."""
    if not (ranked and ranked[0].fit) or ranked[0].exact or ranked[0].odds < 0 or not _telling(scene):
        return ranked
    close = [
        ranked[0],
        *(rival for rival, _ in rivals(scene, ranked) if rival.odds > ranked[0].odds - _CLOSE),
    ]
    if len(close) < 2:
        return ranked
    source, target, sigma = soft_cells(scene.problem, Linear(ranked[0].pose))
    sums = partial(_sums, scene.problem, source, target)
    over = np.array([sums(h.pose, 2 * sigma) > 1 for h in close])
    matches = np.sqrt(np.array([sums(h.pose, _NARROWING * sigma) for h in close]) + _FAINT)
    gains = (matches - matches[0]) * (over & over[0])
    leads = gains.sum(axis=1) / (np.linalg.norm(gains, axis=1) + 1e-12)
    best = close[leads.argmax()]
    return (best, *(h for h in ranked if h is not best)) if leads.max() > _CLEAR else ranked


def by_detail(scene: Scene, ranked: Ranked) -> Ranked:
    """Turn the best about its loosest axis, to the one angle at which detail matches."""
    best = ranked[0] if ranked else None
    if not (best and best.fit and best.fit.null_space) or best.exact or best.odds < 0 or not _telling(scene):
        return ranked
    problem, space = scene.problem_for(best.pose), best.fit.null_space
    loose = space.free.shape[1] or int((space.stiffness < _ROUND).any())
    if loose != 1:
        return ranked
    turned = _at_the_peak(problem, best.fit.pose, space)
    if turned is None:
        return ranked
    pose = soft_fit(problem, problem.model.allowed(turned), _NARROWING).pose
    fit = last_fit(problem, pose, scene.at(best.scale).size(COARSE), QUICK, rounds=0)
    fit = replace(fit, null_space=space, covariance=best.fit.covariance)
    return (replace(best, pose=pose.matrix, fit=fit), *ranked[1:])


def _telling(scene: Scene) -> bool:
    """Say whether single points can be compared, and the caller has given nothing better to go by."""
    problem = scene.problem
    return (
        scene.dimension == 3
        and not (problem.guessed or problem.landmarks or problem.features)
        and small(problem)
    )


def _sums(problem: Problem, source: Cells, target: Cells, pose: Array, sigma: float) -> Array:
    """Return about how many of the target's points lie within `sigma` of each of the source's."""
    backend = problem.backend
    return backend.sums(
        backend.load(move(source.points, pose)), target.on(backend), target.weights, sigma, 3 * sigma
    )


def _at_the_peak(problem: Problem, pose: Linear, space: NullSpace) -> Linear | None:
    """Return the pose at which the clouds correlate clearly best, in a full turn of the loosest motion."""
    motion = np.hstack([space.free, space.firm])[:, 0]  # it moves the overlap by 1
    arc = 2 * math.pi / (np.linalg.norm(motion[3:6]) + 1e-12)
    if arc > 4 * math.pi * problem.target.radius:
        return None
    source, target, sigma = soft_cells(problem, pose)
    sigma *= _NARROWING
    count = max(int(arc / (_STRIDE * sigma)), 4 * _BACKGROUND)
    stride = np.linalg.matrix_power(motion_matrix(motion * arc / count / _PIECES, space.centre), _PIECES)
    poses = [np.linalg.matrix_power(stride, -(count // 2)) @ pose.matrix]
    for _ in range(count - 1):
        poses.append(stride @ poses[-1])

    def correlation(pose: Array) -> float:
        return float(source.weights @ np.sqrt(_sums(problem, source, target, pose, sigma) + _FAINT))

    profile = np.array(each(correlation, poses, 200.0 * count * len(source)))
    around = (np.arange(count)[:, None] + np.arange(-_BACKGROUND, _BACKGROUND + 1)) % count
    peaks = profile - np.median(profile[around], axis=1)
    top = int(peaks.argmax())
    rest = np.delete(peaks, around[top, _BACKGROUND - 2 : _BACKGROUND + 3])
    if not space.free.size and abs(top - count // 2) <= 1:  # the shape already holds that angle
        return None
    return Linear(poses[top]) if peaks[top] > max(_PEAK * rest.std(), _ALONE * rest.max()) else None
