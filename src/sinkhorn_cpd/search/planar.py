"""Solve clouds that are stored in 3-D with a constant z in their plane."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..cloud import Array
from ..geometry.scan import Scan
from ..models.rigid import Landmarks, Locks
from ..recipes.base import Problem
from ..transforms import Linear
from .outcome import Outcome
from .pairing import FEW

KEPT = np.ix_([0, 1, 3], [0, 1, 3])  # the part of a 4 × 4 matrix that acts within z = 0
_IN_PLANE = [0, 1, 5, 6]  # tx, ty, rz and the scale, among the parameters in 3-D
_LEVEL = 1e-9  # in radii
_FILLED = 1.6  # points whose spread is larger cover an area


def flattened(problem: Problem, pose: Linear | None = None) -> Problem | None:
    """Return the problem in 2-D, if both clouds are level and stay so under `pose` or the given one."""
    given = (pose or problem.given).matrix
    if problem.source.dimension != 3 or not (_level(problem.source) and _level(problem.target)):
        return None
    if abs(given[2, :2]).max() > 1e-6 or given[2, 2] < 0:
        return None
    model, marks = problem.model, problem.landmarks
    if marks:
        marks = Landmarks(marks.source[:, :2].copy(), marks.target[:, :2].copy())
    if locks := model.locks:
        locks = Locks(locks.free[_IN_PLANE[: len(locks.free) - 3]], locks.start[KEPT], locks.centre[:2])
    return replace(
        problem,
        source=_flat(problem.source),
        target=_flat(problem.target),
        model=replace(model, locks=locks, landmarks=marks),
        given=Linear(given[KEPT]),
        landmarks=marks,
    )


def lifted(problem: Problem, flat: Problem, outcome: Outcome) -> Outcome | None:
    """Return the outcome of the flattened problem in 3-D, or None if the clouds are plain sheets."""
    pyramid = flat.target.pyramid
    if len(pyramid) > 3 * FEW and pyramid.spread > _FILLED:
        return None
    covariance = outcome.covariance

    def in_space() -> Array:
        assert covariance is not None
        matrix = np.zeros((6, 6))
        matrix[np.ix_(_IN_PLANE[:3], _IN_PLANE[:3])] = covariance()
        return matrix

    return replace(
        outcome,
        solution=outcome.solution._replace(pose=_lift(problem, outcome.solution.pose)),
        alternatives=tuple(_lift(problem, pose) for pose in outcome.alternatives),
        covariance=in_space if covariance else None,
    )


def _level(scan: Scan) -> bool:
    heights = scan.points[:, 2]
    return all(abs(part).max() <= _LEVEL * scan.radius for part in (heights[:16], heights))


def _flat(scan: Scan) -> Scan:
    return replace(scan, points=scan.points[:, :2].copy(), centre=scan.centre[:2])


def _lift(problem: Problem, pose: Any) -> Linear:
    matrix = np.diag([1, 1, pose.scale if problem.kind != "rigid" else 1.0, 1])
    matrix[KEPT] = pose.matrix
    return problem.model.allowed(Linear(matrix))
