"""Choose among the poses that a free motion leaves equally good."""

import math

import numpy as np

from ..cloud import Array
from ..kernels.fitting import move
from ..kernels.pool import each
from ..models.motion import generators, normal_equations
from ..recipes.base import Problem
from ..solvers.loop import Solution
from ..transforms import Linear
from .freedom import Freedom
from .pairing import COARSE, Pairing
from .refine import NARROWING, fine_levels, on_surfaces
from .surfaces import settle, weigh

_STRIDE = 1.2  # in σ, between the angles tried
_BACKGROUND = 7  # angles on either side whose median is the level without a peak
_PEAK = 4.5  # in standard deviations: chance gives this in one search of a thousand
_LOSS = 0.5  # a slide may lose this share of the overlap


def along_free_motions(problem: Problem, pairing: Pairing, pose: Array, freedom: Freedom) -> Solution:
    """Refine a pose without letting it drift: where nothing decides, the source stays where it came."""
    views = pairing.views(COARSE)
    slid = settle(*views, _slid(problem, pairing, pose, freedom)[None], (1.0, 0.4), problem.kind != "rigid")[
        0
    ]
    before, after = weigh(*views, np.array([pose, slid])).tight
    if after < _LOSS * before and not problem.landmarks:
        return on_surfaces(problem, pairing, Linear(pose), 4)
    solution = on_surfaces(problem, pairing, problem.model.allowed(Linear(slid)), 4)
    if freedom.free.shape[1] == 1 and (found := by_detail(problem, pairing, solution.pose.matrix, freedom)):
        return found
    final = Linear(_slid(problem, pairing, solution.pose.matrix, freedom))
    return solution._replace(pose=problem.model.allowed(final), converged=True)


def _slid(problem: Problem, pairing: Pairing, pose: Array, freedom: Freedom) -> Array:
    """Slide a pose along its free motions toward the landmarks, or else to where the source came."""
    source, target = pairing.views(COARSE)
    basis = np.tensordot(freedom.free.T, generators(pairing.dimension, problem.kind != "rigid"), 1)
    marks = problem.landmarks
    points, goals = (
        (marks.source, marks.target) if marks else (source.points, problem.given.apply(source.points))
    )
    for _ in range(20):
        moved = move(points, pose)
        hessian, force = normal_equations(moved, goals, np.ones(len(moved)), None, freedom.centre, basis)
        step = freedom.free @ np.linalg.lstsq(hessian, force, rcond=1e-6)[0]
        pose = freedom.moved(pose, step)
        if step @ freedom.metric @ step < (1e-3 * target.size) ** 2:
            break
    return pose


def by_detail(problem: Problem, pairing: Pairing, pose: Array, freedom: Freedom) -> Solution | None:
    """Turn about the loosest axis to the one angle at which fine detail matches, if there is one.

    That is a keyway or a dent too small for the coarse views, or points that both clouds share.
    """
    motion = freedom.loosest  # it moves the source by 1
    arc = 2 * math.pi / (np.linalg.norm(motion[3:6]) + 1e-12)
    if (
        pairing.dimension != 3
        or problem.guessed
        or problem.landmarks
        or arc > 4 * math.pi * problem.target.radius
    ):
        return None
    source, target, _, sigma = fine_levels(pairing)
    sigma, backend = NARROWING * sigma, problem.backend
    count = max(int(arc / (_STRIDE * sigma)), 4 * _BACKGROUND)
    stride = freedom.moved(np.eye(4), motion * arc / count)
    poses = [np.linalg.matrix_power(np.linalg.inv(stride), count // 2) @ pose]
    for _ in range(count - 1):
        poses.append(stride @ poses[-1])

    def correlation(pose: Array) -> float:
        moved = backend.load(move(source.points, pose))
        sums = backend.sums(moved, target.on(backend), target.weights, sigma, 3 * sigma)
        return float(source.weights @ np.sqrt(sums + 0.3))

    profile = np.array(each(correlation, poses, 200.0 * count * len(source)))
    around = np.arange(count)[:, None] + np.arange(-_BACKGROUND, _BACKGROUND + 1)
    peaks = profile - np.median(profile[around % count], axis=1)
    best = int(peaks.argmax())
    rest = np.delete(peaks, around[best, _BACKGROUND - 2 : _BACKGROUND + 3] % count)
    if peaks[best] < max(_PEAK * rest.std(), 1.3 * rest.max()):
        return None
    if not freedom.free.size and abs(best - count // 2) <= 1:
        return None  # the pose already holds that angle
    return on_surfaces(problem, pairing, problem.model.allowed(Linear(poses[best])), narrowing=NARROWING)
