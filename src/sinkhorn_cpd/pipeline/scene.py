"""What the two clouds are, decided once, and how poses between them compare."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from ..cloud import Array
from ..geometry.features import View
from ..geometry.lattice import gridded, lattice_of
from ..geometry.mesh import two_sided
from ..geometry.pyramid import FEW, Pyramid
from ..geometry.surface import Surface
from ..kernels.voting import first_apart
from ..models.motion import moment_axes, reflection
from ..recipes.base import Problem
from ..transforms import Linear
from .resolution import COARSE, ROUGH, Resolutions

SCALE_STEP = 1.2  # views and descriptors serve scales up to half a step from their own
_SURFACE = {2: 0.65, 3: 0.6}  # points that fill space have a mean flatness of about 0.4
_STRAYING = 0.1  # in steps: points that stray further from their sites can be known by it
_CLEAN = 0.1  # noise over spacing; points that fill space have about 0.5
_LARGER = 4  # times as many cells make one cloud the other's surroundings
NEAR_TURN, NEAR = math.radians(60), 1.0  # how far a guess may be off; the second is in radii


def _regular(cloud: Pyramid) -> bool:
    lattice = lattice_of(cloud)
    return lattice is not None and lattice.jitter < _STRAYING


def _filled(cloud: Pyramid, view: View) -> bool:
    return view.filled if len(view) > ROUGH else cloud.local_spread > cloud.dimension - 0.6


class Kind(Enum):
    MARKS = auto()  # a few single points
    LATTICE = auto()  # sites of regular grids
    FILLED = auto()  # other points that fill an area or a volume
    PATTERN = auto()  # points along wires, or surfaces lost in noise
    BOUNDARIES = auto()  # of filled clouds, in their place
    CURVES = auto()  # outlines and scans in 2-D
    SURFACES = auto()
    RELIEF = auto()  # surfaces that are nearly planes
    PART_OF_SCENE = auto()  # surfaces of which one is far larger
    ABSTRACT = auto()  # beyond 3-D


class Scene:
    """A problem with what has been worked out about its clouds. Nothing in it depends on a hypothesis.

    Attributes:
        two_sided: Whether the clouds are flat things in space, whose mirror images are only turned over.
    """

    def __init__(self, problem: Problem, kind: Kind | None = None, two_sided: bool = False) -> None:
        self.problem, self.dimension, self._kind = problem, problem.source.dimension, kind
        self.scaled, self.two_sided = problem.kind != "rigid", two_sided
        self.derived: dict[Any, Any] = {}  # what stages compute from the clouds and want kept
        self._resolutions: dict[int, Resolutions] = {}

    def at(self, scale: float) -> Resolutions:
        """Return the clouds as seen if the source grows by about `scale`."""
        step = round(math.log(scale, SCALE_STEP))
        if step not in self._resolutions:
            clouds = self.problem.source.pyramid, self.problem.target.pyramid
            self._resolutions[step] = Resolutions(*clouds, SCALE_STEP**step, self.solid)
        return self._resolutions[step]

    @cached_property
    def solid(self) -> bool:
        """Whether either cloud is a mesh with two sides, so that what looks like relief is its thickness."""
        meshes = (scan.triangles for scan in (self.problem.source, self.problem.target))
        return any(corners is not None and two_sided(corners) for corners in meshes)

    @cached_property
    def clouds(self) -> Resolutions:
        """The clouds at the likeliest scale: the guess's, or else the ratio of their radii."""
        problem = self.problem
        ratio = problem.target.radius / problem.source.radius
        return self.at(ratio if self.scaled and not problem.guessed else problem.given.scale)

    @cached_property
    def kind(self) -> Kind:
        if self._kind:
            return self._kind
        if self.dimension > 3:
            return Kind.ABSTRACT
        if min(len(self.problem.source.pyramid), len(self.problem.target.pyramid)) < FEW:
            return Kind.MARKS
        pyramids = self.problem.source.pyramid, self.problem.target.pyramid
        if all(map(gridded, pyramids)) and all(map(_regular, pyramids)):
            return Kind.LATTICE
        if not self._surfaces():
            if all(map(_regular, pyramids)):
                return Kind.LATTICE
            return Kind.FILLED if all(map(_filled, pyramids, self.clouds.views(COARSE))) else Kind.PATTERN
        if self.dimension == 2:
            return Kind.CURVES
        if self.clouds.gain > 1:
            return Kind.RELIEF
        fewer, more = sorted(map(len, self.clouds.views(COARSE)))
        return Kind.PART_OF_SCENE if more > _LARGER * fewer else Kind.SURFACES

    def _surfaces(self) -> bool:
        """An intricate part fills its coarse cells, and shows that it is a surface only point by point."""
        if any(self.clouds.flatness(count) > _SURFACE[self.dimension] for count in (COARSE, ROUGH)):
            return True
        scans = self.problem.source, self.problem.target
        return any(scan.triangles is not None or _clean(scan.pyramid) for scan in scans)

    @cached_property
    def swapped(self) -> bool:
        """Whether the target is the smaller cloud."""
        return not self.scaled and self.problem.target.radius < self.problem.source.radius

    @property
    def radius(self) -> float:
        """The smaller cloud's, in its own frame."""
        return (self.problem.target if self.swapped else self.problem.source).radius

    @cached_property
    def _axes(self) -> Array:
        return moment_axes((self.problem.target if self.swapped else self.problem.source).pyramid.sample)

    def distances(self, poses: Array, others: Array) -> Array:
        """Return (P, Q): the root mean square distance between where two poses put the smaller cloud."""
        places = self._places(np.concatenate([poses, others]))
        return np.linalg.norm(places[: len(poses), None] - places[len(poses) :], axis=2)

    def distinct(self, poses: Array, apart: float, most: int) -> list[int]:
        """Return the rows of up to `most` poses that are `apart` from every earlier one kept."""
        return first_apart(self._places(poses), float(apart), most).tolist()

    def _places(self, poses: Array) -> Array:
        return ((np.linalg.inv(poses) if self.swapped else poses)[:, :-1] @ self._axes).reshape(
            len(poses), -1
        )

    def displacement(self, poses: Array) -> Array:
        """Return how far each pose is from the given one, in the smaller cloud's radii."""
        given = self.problem.given
        return self.distances(poses, given.matrix[None])[:, 0] / (given.scale * self.radius)

    def turns(self, poses: Array) -> Array:
        """Return the angle between each pose and the given one; a half turn for a mirror image."""
        given = self.problem.given
        products = np.einsum("pij,ij->p", poses[:, :-1, :-1], given.linear)
        traces = products / (given.scale * np.linalg.norm(poses[:, :-1, 0], axis=1))
        return np.where(
            np.linalg.det(poses) * np.linalg.det(given.matrix) < 0,
            np.pi,
            np.arccos(((traces - self.dimension) / 2 + 1).clip(-1, 1)),
        )

    def plausible(self, poses: Array) -> Array:
        """Return whether each pose lies near enough to the guess, if there is one, to be the result."""
        if not self.problem.guessed:
            return np.ones(len(poses), bool)
        return (self.turns(poses) < NEAR_TURN) & (self.displacement(poses) < NEAR)

    @property
    def neighbourhood(self) -> tuple[Array, float, float] | None:
        """The guess, with the distance and the angle within which to search round it."""
        given = self.problem.given
        return (given.matrix, NEAR * given.scale * self.radius, NEAR_TURN) if self.problem.guessed else None

    def mirrored(self, poses: Array) -> Array:
        """Return whether each pose has the other handedness than the given one."""
        return (np.linalg.det(poses) * np.linalg.det(self.problem.given.matrix) < 0) & (not self.two_sided)

    def upright(self, mirror: bool) -> Array:
        """Return the given pose, or its mirror image."""
        return self.problem.given.matrix @ np.diag([1.0 - 2 * mirror] + [1.0] * self.dimension)

    def voted(self, generator: Callable[..., Array]) -> Array:
        """Run a generator that takes two pyramids, a handedness, a scale and a neighbourhood."""
        clouds, improper = self.clouds, bool(np.linalg.det(self.problem.given.matrix) < 0)
        scale = self.problem.given.scale if self.problem.guessed else clouds.scale
        sides = (improper, not improper)[: 1 + self.two_sided]
        return np.concatenate(
            [generator(clouds.source, clouds.target, side, scale, self.neighbourhood) for side in sides]
        )

    def problem_for(self, pose: Array) -> Problem:
        """Return the problem; for a mirror image, with its locks counted from the flip that suits."""
        problem, locks = self.problem, self.problem.model.locks
        if not (locks and self.mirrored(pose)):
            return problem
        flips = [reflection(axis, locks.centre) @ locks.start for axis in np.eye(self.dimension)]
        models = [replace(problem.model, locks=replace(locks, start=start)) for start in flips]
        return replace(
            problem, model=min(models, key=lambda m: abs(m.allowed(Linear(pose)).matrix - pose).max())
        )

    def allowed(self, poses: Array) -> Array:
        """Return the poses whose scale is in range, with their locked parameters set to zero."""
        model, scales = self.problem.model, np.linalg.norm(poses[:, :-1, 0], axis=1)
        poses = poses[
            (model.scales[0] <= scales) & (scales <= model.scales[1]) & np.isfinite(poses).all((1, 2))
        ]
        if not (model.locks and len(poses)):
            return poses
        return np.array([self.problem_for(pose).model.allowed(Linear(pose)).matrix for pose in poses])


def _clean(cloud: Pyramid) -> bool:
    return len(cloud) > COARSE and Surface.of(cloud).roughness < _CLEAN
