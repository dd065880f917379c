"""The poses from which warps start, and what each assumes to be missing."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....geometry.clutter import without_clutter
from ....geometry.pyramid import Pyramid
from ....models.rigid import Rigid
from ....recipes.base import Problem
from ....transforms import Linear
from ...scene import Scene
from ...verification.screening import verify_surfaces
from ...verification.warps.agreement import agreement
from ...verification.warps.ranking import is_small
from ...warp import OutlierModel, Ranked, Start
from ..features import coarse_features
from ..given import as_given
from ..multistart import multistart
from .density import evened

WHOLE = OutlierModel(present=0.95, outliers=0.01)
CLUTTERED = OutlierModel(present=0.9, outliers=0.4, fewest=0.3, debiased=False)
CROPPED = OutlierModel(present=0.7, outliers=0.02, cropped=True)
_WIDE, _NARROW = 0.4, 0.22  # the first σ, in radii
_DISTINCT = 0.35  # in radii: nearer starts lead to the same warp
_SWEPT = 3  # the most poses taken from one sweep
_CIRCLE = 10  # starts round the circle, in 2-D
_SCREEN = 0.15  # in radii: the blur under which poses are compared before they are bent
_SMALLER, _END_CELLS = 0.85, 400  # the ratio of radii at which a cloud may be an end of the other; its cells


class Extent(NamedTuple):
    """The room that a cloud takes, however unevenly it is sampled: its principal axes are columns."""

    centre: Array
    radius: float
    axes: Array

    @classmethod
    def of(cls, cloud: Pyramid) -> "Extent":
        cells = cloud.cells(cloud.size_for(200) if len(cloud) > 400 else 0.0)
        squares = ((cells.points - np.median(cells.points, axis=0)) ** 2).sum(axis=1)
        weights = cells.presence * (squares <= 16 * np.quantile(squares, 0.9))
        weights /= weights.sum()
        offsets = cells.points - weights @ cells.points
        spreads, axes = np.linalg.eigh(offsets.T * weights @ offsets)
        return cls(weights @ cells.points, math.sqrt(spreads.sum()) or 1.0, axes)

    def onto(self, other: "Extent", linear: Array) -> Linear:
        """Return the pose with this linear part that lays the centres together."""
        return Linear.from_parts(linear, other.centre - linear @ self.centre)

    def gap(self, first: Linear, second: Linear) -> float:
        """Return how far apart two poses put the cloud, in its radii."""
        marks = self.centre + self.radius * np.vstack([self.axes.T, -self.axes.T])
        return (
            np.linalg.norm(first.apply(marks) - second.apply(marks), axis=1).mean()
            / self.radius
            / first.scale
        )


class _Starts:
    """What the generators share for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem, given = problem, problem.given
        self.source, self.target = (without_clutter(s.pyramid) for s in (problem.source, problem.target))
        self.own, self.other = Extent.of(self.source), Extent.of(self.target)
        clean = self.target is problem.target.pyramid
        self.usual, self.unusual = (WHOLE, CLUTTERED) if clean else (CLUTTERED, WHOLE)
        self.scale = self.other.radius / self.own.radius
        self.centred = self.own.onto(self.other, given.linear * (self.scale / given.scale))
        mirrored = given.matrix * np.r_[-1, np.ones(given.dimension)]
        self.sides = [given.matrix, mirrored][: 1 + problem.allow_mirror]

    def whole(self, pose: Linear, assumed: OutlierModel | None = None) -> Start:
        return Start(self.problem, pose, assumed or self.usual, _WIDE * self.other.radius)

    def part(self, pose: Linear) -> Start:
        sigma = _NARROW * min(self.other.radius, pose.scale * self.own.radius)
        return Start(self.problem, pose, CROPPED, sigma)

    def near(self, pose: Linear) -> Start:
        return self.part(pose)._replace(near=True)

    def likeliest(self, poses: list[Linear]) -> list[Linear]:
        """Return the few poses that fit best as they are."""
        width = max(_SCREEN * self.other.radius, self.target.dense_spacing)
        return sorted(poses, key=lambda pose: -agreement(self.problem, pose, pose.scale, width).score)[
            :_SWEPT
        ]

    def at_the_ends(self) -> list[Linear]:
        """If one cloud is smaller, lay it on an end of the other that has its size."""
        given, found = self.problem.given, []
        ratio = self.other.radius / (given.scale * self.own.radius)
        if _SMALLER < ratio < 1 / _SMALLER or min(len(self.source), len(self.target)) < _END_CELLS:
            return []
        for end in _ends(self.source, ratio) if ratio < 1 else _ends(self.target, 1 / ratio):
            clouds = (end, self.target) if ratio < 1 else (self.source, end)
            for side in self.sides:
                found += _distinct(map(Linear, multistart(*clouds, side, self.problem.backend)), self.own)[
                    :_SWEPT
                ]
        return found

    def multistart(self, scaled: bool) -> list[Linear]:
        found = (
            multistart(self.source, self.target, side, self.problem.backend, scaled) for side in self.sides
        )
        return [pose for poses in found for pose in _distinct(map(Linear, poses), self.own)[:_SWEPT]]

    @cached_property
    def swept(self) -> list[Linear]:
        return self.multistart(scaled=True) if self.source.dimension == 3 else []

    @cached_property
    def rotated(self) -> list[Linear]:
        own, other = self.own, self.other
        axes = [turn for side in self.sides for turn in _rotations(own, other, np.linalg.det(side))]
        poses = [own.onto(other, self.scale * turn) for turn in axes]
        return _distinct([self.centred, *self.swept, *poses], own)[1:]


def _shared(scene: Scene) -> _Starts:
    if _Starts not in scene.derived:
        scene.derived[_Starts] = _Starts(scene.problem)
    return scene.derived[_Starts]


def at_the_guess(scene: Scene, ranked: Ranked) -> list[Start]:
    starts = _shared(scene)
    return [starts.whole(scene.problem.start)._replace(sigma=_NARROW * starts.other.radius)]


def near_the_guess(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose the guess with more blur, with clutter, and with a missing part."""
    starts, pose = _shared(scene), scene.problem.start
    near = [] if is_small(scene.problem) else [starts.near(pose)]
    return [starts.whole(pose), starts.whole(pose, starts.unusual), starts.part(pose), *near]


def upright(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose the orientation in which the clouds came, with their centres and sizes laid together."""
    starts = _shared(scene)
    return [starts.whole(starts.centred)]


def rotated(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose whole shapes in other orientations."""
    starts = _shared(scene)
    return [starts.whole(pose) for pose in starts.rotated]


def cluttered(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose the other assumption about clutter, since thin clutter does not show in the density."""
    starts = _shared(scene)
    return [starts.whole(pose, starts.unusual) for pose in (starts.centred, *starts.rotated)]


def partial(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose poses in which a part of either cloud is missing."""
    problem, starts = scene.problem, _shared(scene)
    own, other, given = starts.own, starts.other, problem.given
    poses = [starts.centred, own.onto(other, given.linear)]
    if np.linalg.norm(given(own.centre) - other.centre) < other.radius + given.scale * own.radius:
        poses.append(given)
    poses += starts.swept or starts.rotated
    if given.dimension > 3:
        return [starts.part(pose) for pose in poses]
    rigid = Scene(replace(problem, kind="rigid", model=Rigid(), progress=None))
    matched = verify_surfaces(rigid, (), np.concatenate([as_given(rigid, ()), coarse_features(rigid, ())]))
    if is_small(problem):  # few points have no normals, and many starts cost little
        poses += [*starts.multistart(scaled=False), *(Linear(best.pose) for best in matched[:1])]
        return [starts.part(pose) for pose in poses]
    swept = starts.likeliest([*starts.multistart(scaled=False), *starts.at_the_ends()])
    unscaled = _distinct([*(Linear(best.pose) for best in matched[:1]), *swept], own)
    return [*map(starts.part, _distinct(unscaled + poses, own)), *map(starts.near, unscaled)]


def evenly_weighted(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose the first starts again, with weights that undo uneven sampling."""
    if (problem := evened(scene.problem)) is None:
        return []
    first = (at_the_guess, near_the_guess) if is_guided(problem) else (upright, rotated)
    return [start for generate in first for start in generate(Scene(problem), ranked)]


def _ends(cloud: Pyramid, ratio: float) -> Iterator[Pyramid]:
    """Yield the part at each end of the longest axis whose radius is nearest to this share of the whole's."""
    cells, extent = cloud.cells(cloud.size_for(2 * _END_CELLS)), Extent.of(cloud)
    order = np.argsort(cells.points @ extent.axes[:, -1])
    for rows in (order, order[::-1]):
        points, counts = cells.points[rows], np.arange(1, len(rows) + 1)
        squares = (
            np.cumsum((points**2).sum(axis=1)) / counts - (points.cumsum(axis=0) ** 2).sum(axis=1) / counts**2
        )
        count = max(int(abs(squares - ratio**2 * squares[-1]).argmin()), len(rows) // 5)
        yield Pyramid(points[:count], cells.weights[rows[:count]])


def _rotations(own: Extent, other: Extent, handedness: float) -> list[Array]:
    """Return the rotations that lay the principal axes together, and in 2-D others all round the circle."""
    size = len(own.centre)
    flips = [np.diag([*signs, *[1] * (size - 3)][::-1]) for signs in product((1, -1), repeat=min(size, 3))]
    turns = [turn for flip in flips if np.linalg.det(turn := other.axes @ flip @ own.axes.T) * handedness > 0]
    if size > 2:
        return turns
    angles = 2 * np.pi * np.arange(_CIRCLE) / _CIRCLE
    return [
        np.array([[c, -s], [s, c]]) @ turns[0] for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
    ]


def is_guided(problem: Problem) -> bool:
    """Whether there is a guess, or landmarks that spread enough to fix the orientation."""
    marks, size = problem.landmarks, problem.source.dimension
    if marks is None or len(marks.source) < size:
        return problem.guessed
    return (
        problem.guessed or np.linalg.eigvalsh(np.cov(marks.source.T))[1] > (0.1 * problem.source.radius) ** 2
    )


def _distinct(poses: Iterable[Linear], own: Extent) -> list[Linear]:
    """Return the poses that differ from all before them."""
    kept: list[Linear] = []
    for pose in poses:
        if all(own.gap(pose, other) > _DISTINCT for other in kept):
            kept.append(pose)
    return kept
