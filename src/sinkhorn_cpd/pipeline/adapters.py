"""Adapters restate a problem as a simpler one, and map its outcome back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.pyramid import FEW
from ..geometry.scan import Scan
from ..models.rigid import Landmarks, Locks
from ..transforms import Linear, Transform
from .assessment.verdict import Outcome
from .scene import Scene

_FLAT = 1e-6  # in radii: the thickness that rounding to float32 gives a plane
_FILLED = 1.6  # points whose spread is larger cover an area
_PATCH, _MARGIN = (
    8.0,
    3.5,
)  # a patch has less than this part of its map's radius, and keeps so many radii of it
_FEWEST = 100  # points


class Adapted(NamedTuple):
    """A `scene` to solve in another's place. Its outcome is `final`, or counts beside the others."""

    scene: Scene
    back: Callable[[Outcome], Outcome]
    final: bool = False


Adapter = Callable[[Scene], Adapted | None]


def cropped(scene: Scene) -> Adapted | None:
    """Keep only the part of a large map round a guessed patch. Beside the whole map, it is a few cells."""
    problem, target = scene.problem, scene.problem.target
    centre, radius = problem.given.translation, problem.given.scale * problem.source.radius
    if not problem.guessed or target.radius < _PATCH * radius or len(problem.source.points) < _FEWEST:
        return None
    rows = np.flatnonzero(abs(target.points[:, 0] - centre[0]) < _MARGIN * radius)
    rows = rows[abs(target.points[rows] - centre).max(axis=1) < _MARGIN * radius]
    if not _FEWEST <= len(rows) < len(target.points):
        return None
    part = replace(
        target, points=target.points[rows], weights=None if target.weights is None else target.weights[rows]
    )
    return Adapted(Scene(replace(problem, target=part)), lambda outcome: outcome, True)


def in_plane(scene: Scene) -> Adapted | None:
    """Solve two flat clouds in their planes. Those that share a constant coordinate are not turned over."""
    problem = scene.problem
    if (
        scene.dimension != 3
        or (own := _plane(problem.source)) is None
        or (other := _plane(problem.target)) is None
    ):
        return None
    tilt = other[2] @ problem.given.linear @ own[2] / problem.given.scale
    level = abs(own[2]).max() == abs(other[2]).max() == 1 and abs(tilt) > 1 - _FLAT
    if not level and (
        problem.model.locks or min(len(problem.source.points), len(problem.target.points)) < FEW
    ):
        return None
    source, target = (
        replace(scan, points=scan.points @ axes[:2].T, centre=axes[:2] @ scan.centre)
        for scan, axes in ((problem.source, own), (problem.target, other))
    )
    sheets = len(target.pyramid) > 3 * FEW and target.pyramid.spread > _FILLED
    return projected(scene, source, target, own, other, not level)._replace(final=not sheets)


def projected(scene: Scene, source: Scan, target: Scan, own: Array, other: Array, two_sided: bool) -> Adapted:
    """State a problem on 2-D scans that lie in planes through the working origins.

    The rows of the rotations `own` and `other` are each plane's two axes and its normal.
    """
    problem, marks, locks = scene.problem, scene.problem.landmarks, scene.problem.model.locks
    left, _, right = np.linalg.svd(other[:2] @ problem.given.linear @ own[:2].T)
    given = Linear.from_parts(problem.given.scale * left @ right, other[:2] @ problem.given.translation)
    if marks:
        marks = Landmarks(marks.source @ own[:2].T, marks.target @ other[:2].T)
    if locks:
        x, y, z = abs(other).argmax(axis=1)
        locks = Locks(
            locks.free[[x, y, 3 + z, 6][: len(locks.free) - 3]], given.matrix, other[:2] @ locks.centre
        )
    model = replace(problem.model, locks=locks, landmarks=marks)
    flat = replace(problem, source=source, target=target, model=model, given=given, landmarks=marks)
    if both := problem.features:
        flat = replace(flat, features=(both[0].projected(own[:2]), both[1].projected(other[:2])))

    def lifted(pose: Transform) -> Linear:
        assert isinstance(pose, Linear)
        # Between two-sided planes, a mirror image within the plane is the cloud turned over.
        sides = (pose, problem.given) if two_sided else (given, problem.given)
        linear = np.diag(
            [0, 0, pose.scale * np.prod([np.sign(np.linalg.det(side.linear)) for side in sides])]
        )
        linear[:2, :2] = pose.linear
        matrix = Linear.from_parts(other.T @ linear @ own, other[:2].T @ pose.translation).matrix
        return scene.problem_for(matrix).model.allowed(Linear(matrix))

    def back(outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            solution=outcome.solution._replace(pose=lifted(outcome.solution.pose)),
            alternatives=tuple(map(lifted, outcome.alternatives)),
            covariance=outcome.covariance and partial(_in_space, outcome.covariance, other),
        )

    return Adapted(Scene(flat, two_sided=two_sided), back)


def _in_space(covariance: Callable[[], Array], axes: Array) -> Array:
    motions = np.zeros((3, 6))
    motions[:2, :3], motions[2, 3:] = axes[:2], axes[2]
    return motions.T @ covariance() @ motions


def _plane(scan: Scan) -> Array | None:
    """Return the rotation that lays a flat cloud on z = 0, or None if it is no plane."""
    points, limit = scan.points, _FLAT * scan.radius
    some = points[:: len(points) // 64 + 1]
    if np.linalg.eigvalsh(some.T @ some)[0] > len(some) * limit**2:
        return None
    for axis in (2, 0, 1):
        if abs(points[:, axis]).max() <= 1e-3 * limit:
            return np.roll(np.eye(3), 2 - axis, axis=0)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    if variances[1] < limit**2 or abs(points @ axes[:, 0]).max() > 10 * limit:
        return None
    return axes.T[::-1] * np.linalg.det(axes[:, ::-1])
