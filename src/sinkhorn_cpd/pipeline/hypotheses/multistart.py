"""Candidate poses from Sinkhorn-CPD run from evenly spread rotations, all at once, on a few coarse cells."""

import math
from functools import cache

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...geometry.clutter import without_clutter
from ...geometry.pyramid import Pyramid
from ...kernels.backend import CPU, Backend
from ...kernels.fitting import procrustes_each
from ...matching.sinkhorn import Sinkhorn
from ...protocols import Matches, State
from ..hypothesis import Ranked
from ..scene import Scene

_CELLS = 96  # of each cloud: a whole number of tiles
_TURNS = {2: 12, 3: 72}  # every rotation is within about 45° of one of these
# σ in radii, the steps taken at it, and the share of the poses that go on.
_TIMETABLE = ((0.25, 4, 1.0), (0.2, 6, 0.5), (0.15, 6, 0.4), (0.12, 8, 1.0))
_RELAXATION = 1.9
_APART = 16.0  # in radii: the copies lie side by side, out of each other's reach


def centred_rotations(scene: Scene, ranked: Ranked) -> Array:
    """Lay the centres together in evenly spread rotations, and as mirror images: sections get turned over."""
    problem, dimension = scene.problem, scene.dimension
    own, other = (scan.points.mean(axis=0) for scan in (problem.source, problem.target))
    scale = scene.clouds.scale / problem.given.scale if scene.scaled and not problem.guessed else 1.0
    starts = [scene.upright(mirror)[:-1, :-1] for mirror in (False, True)[: 2 - problem.guessed]]
    linear = scale * np.concatenate([rotations(dimension) @ start for start in starts])
    poses = np.tile(np.eye(dimension + 1), (len(linear), 1, 1))
    poses[:, :-1, :-1], poses[:, :-1, -1] = linear, other - linear @ own
    return poses


def multistart(
    source: Pyramid, target: Pyramid, start: Array, backend: Backend = CPU, scaled: bool = False
) -> Array:
    """Return the best few poses (P, D + 1, D + 1) of a whole shape on another, from evenly spread starts.

    They have the scale and handedness of the matrix `start`. The first began at its rotation, and the others
    follow with the likeliest first. If `scaled`, the scale is the ratio of the shapes' radii.
    """
    (points, weights, centre, radius), (others, other_weights, middle, reach) = _gist(source), _gist(target)
    dimension = len(centre)
    linear = start[:-1, :-1]
    scale = math.hypot(*linear[:, 0])
    if scaled:
        linear, scale = linear * (reach / radius / scale), reach / radius
    unit = max(scale * radius, reach)
    points, others = (points - centre) @ linear.T / unit, (others - middle) / unit
    poses = np.tile(np.eye(dimension + 1), (_TURNS[dimension], 1, 1))
    poses[:, :-1, :-1] = rotations(dimension)
    for sigma, steps, share in _TIMETABLE:
        poses, masses = _anneal(points, weights, others, other_weights, poses, sigma, steps, backend)
        masses[0] = np.inf
        poses = poses[np.argsort(-masses, kind="stable")[: max(int(share * len(poses)), 6)]]
    poses[:, :-1, :-1] = poses[:, :-1, :-1] @ linear
    poses[:, :-1, -1] = unit * poses[:, :-1, -1] + middle - poses[:, :-1, :-1] @ centre
    return poses


def _anneal(
    points: Array,
    weights: Array,
    others: Array,
    other_weights: Array,
    poses: Array,
    sigma: float,
    steps: int,
    backend: Backend,
) -> tuple[Array, Array]:
    """Take steps at one σ, and return the poses with the mass that each transports."""
    count, dimension = len(poses), points.shape[1]
    places = np.zeros((count, 1, dimension))
    places[:, 0, 0], places[:, 0, 1] = np.divmod(np.arange(count), 8)
    places *= _APART
    source = Cells(np.tile(points, (count, 1)), np.tile(weights, count), sigma, ordered=True)
    target = Cells((others + places).reshape(-1, dimension), np.tile(other_weights, count), sigma, True)
    matcher, matches = Sinkhorn(sweeps=1, tail=2.2), None
    for step in range(steps):
        moved = points @ poses[:, :-1, :-1].transpose(0, 2, 1) + (poses[:, None, :-1, -1] + places)
        state = State(source, target, poses, moved.reshape(-1, dimension), sigma, step, backend)
        matches = matcher.match(state, matches or Matches(weights, points, memory=source.weights))
        goals = moved + _RELAXATION * (matches.goals.reshape(moved.shape) - moved) - places
        masses = matches.weights.reshape(count, -1)
        poses = procrustes_each(points, goals, masses + 1e-30, poses)
    return poses, masses.sum(axis=1)


def _gist(pyramid: Pyramid) -> tuple[Array, Array, Array, float]:
    """Return the heaviest coarse cells with their weights, centre and radius."""
    if _gist not in pyramid.derived:
        body = without_clutter(pyramid)
        cells = body.cells(body.size_for(1.2 * _CELLS) if len(body) > 1.5 * _CELLS else 0.0)
        rows = np.sort(
            np.argsort(-cells.weights, kind="stable")[: _CELLS if len(cells) < len(body) else None]
        )
        points, weights = cells.points[rows], cells.presence[rows] / cells.presence[rows].sum()
        centre = weights @ points
        radius = math.sqrt(weights @ ((points - centre) ** 2).sum(axis=1))
        pyramid.derived[_gist] = points, weights, centre, radius or 1.0
    return pyramid.derived[_gist]


@cache
def rotations(dimension: int) -> Array:
    """Return evenly spread rotations, the identity first. In 3-D they are Alexa's super-Fibonacci spiral."""
    count = _TURNS[dimension]
    if dimension == 2:
        angles = 2 * np.pi * np.arange(count) / count
        return np.array([[[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]] for a in angles])
    s = np.arange(count) + 0.5
    a = np.sqrt(s / count) * np.exp(2j * np.pi * s / math.sqrt(2))
    b = np.sqrt(1 - s / count) * np.exp(2j * np.pi * s / 1.533751168755204)
    vector = np.stack([a.imag, b.real, b.imag], axis=1)
    cross = np.cross(vector[:, None], -np.eye(3))
    turns = np.eye(3) + 2 * a.real[:, None, None] * cross + 2 * cross @ cross
    return turns @ turns[0].T
