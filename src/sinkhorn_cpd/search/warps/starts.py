"""The poses from which trials start, and what each assumes to be missing."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.clutter import without_clutter
from ...geometry.pyramid import Pyramid
from ...models.rigid import Rigid
from ...recipes.base import Problem
from ...transforms import Linear
from ..running import search
from ..sweep import sweep
from .trial import Regime

WHOLE = Regime(present=0.95, outliers=0.01)
CLUTTERED = Regime(present=0.9, outliers=0.4, fewest=0.3, debiased=False)
CROPPED = Regime(present=0.7, outliers=0.02, cropped=True)
_WIDE, _NARROW = 0.4, 0.22  # the first σ, in radii
_DISTINCT = 0.35  # in radii: nearer starts lead to the same warp
_SWEPT = 3  # the most poses taken from one sweep
_CIRCLE = 10


class Start(NamedTuple):
    pose: Linear
    regime: Regime
    sigma: float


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


def starts(problem: Problem) -> Iterator[list[Start]]:
    """Yield rounds of starts, the likeliest first. Each is computed only when asked for."""
    source, target = (without_clutter(scan.pyramid) for scan in (problem.source, problem.target))
    own, other, given = Extent.of(source), Extent.of(target), problem.given
    usual, unusual = (WHOLE, CLUTTERED) if target is problem.target.pyramid else (CLUTTERED, WHOLE)

    def whole(pose: Linear, regime: Regime) -> Start:
        return Start(pose, regime, _WIDE * other.radius)

    def part(pose: Linear) -> Start:
        return Start(pose, CROPPED, _NARROW * min(other.radius, pose.scale * own.radius))

    if problem.guessed or _oriented(problem):
        pose = problem.start
        yield [whole(pose, usual)._replace(sigma=_NARROW * other.radius)]
        yield [whole(pose, usual), whole(pose, unusual), part(pose)]
        return
    scale, size = other.radius / own.radius, source.dimension
    centred = own.onto(other, given.linear * (scale / given.scale))
    yield [whole(centred, usual)]

    sides = [given.matrix, given.matrix * np.r_[-1, np.ones(size)]][: 1 + problem.allow_mirror]
    turned, swept = [], []
    for side in sides:
        turned += [own.onto(other, scale * turn) for turn in _turns(own, other, np.linalg.det(side))]
        if size == 3:
            swept += _distinct(map(Linear, sweep(source, target, side, problem.backend, True)), own)[:_SWEPT]
    turned = _distinct([centred, *swept, *turned], own)[1:]
    yield [whole(pose, usual) for pose in turned]

    found = [whole(centred, unusual), part(centred), part(own.onto(other, given.linear))]
    if np.linalg.norm(given(own.centre) - other.centre) < other.radius + given.scale * own.radius:
        found.append(part(given))
    found += [part(pose) for pose in swept or turned]
    found += [whole(pose, unusual) for pose in turned]  # thin clutter does not show in the density
    if size <= 3:
        for side in sides:
            found += map(
                part, _distinct(map(Linear, sweep(source, target, side, problem.backend)), own)[:_SWEPT]
            )
        rigid = replace(problem, kind="rigid", model=Rigid(), progress=None)
        found.append(part(search(rigid, effort=1).solution.pose))
    yield found


def _turns(own: Extent, other: Extent, handedness: float) -> list[Array]:
    """Return the turns that lay the principal axes together, and in 2-D others all round the circle."""
    size = len(own.centre)
    flips = [np.diag([*signs, *[1] * (size - 3)][::-1]) for signs in product((1, -1), repeat=min(size, 3))]
    turns = [turn for flip in flips if np.linalg.det(turn := other.axes @ flip @ own.axes.T) * handedness > 0]
    if size > 2:
        return turns
    angles = 2 * np.pi * np.arange(_CIRCLE) / _CIRCLE
    return [
        np.array([[c, -s], [s, c]]) @ turns[0] for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
    ]


def _oriented(problem: Problem) -> bool:
    """Whether the landmarks spread enough to fix the orientation."""
    marks, size = problem.landmarks, problem.source.dimension
    if marks is None or len(marks.source) < size:
        return False
    return np.linalg.eigvalsh(np.cov(marks.source.T))[1] > (0.1 * problem.source.radius) ** 2


def _distinct(poses: Iterable[Linear], own: Extent) -> list[Linear]:
    """Return the poses that differ from all before them."""
    kept: list[Linear] = []
    for pose in poses:
        if all(own.gap(pose, other) > _DISTINCT for other in kept):
            kept.append(pose)
    return kept
