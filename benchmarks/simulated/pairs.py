"""From two scans of one world to a registration problem as a user would pose it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

import sinkhorn_cpd as sc

from .instruments import BadDraw, Scan, cell_keys
from .solids import Array, apply, log_uniform, motion, radius

UNRELATED = 0.2
GUESSED = 0.25
LEAST_OVERLAP = 0.1
MOST_POINTS = 25_000
# A motion is free if under this share of it, in RMS, is across the surface. Walls with no relief give 0.
LEAST_CONSTRAINT = 0.003
# An error of rotation grows with distance, so the tolerance does too where the source is the larger cloud.
MOST_LEVERAGE = 4


def points_of(cloud: Array | sc.Cloud) -> Array:
    return cloud.points if isinstance(cloud, sc.Cloud) else cloud


@dataclass(frozen=True)
class Pair:
    """A registration problem and its answer.

    Attributes:
        source, target: (N, D) arrays, or clouds with faces.
        truth: The matrix from source to target, or None if the clouds are unrelated.
        tolerance: The RMS displacement of the source's points within which a pose is right.
        symmetries: Matrices, besides the identity, that make `symmetry @ truth` right too.
        open: Whether the geometry leaves a motion free.
        init: A rough guess, or None. Unrelated clouds can have one too.
    """

    source: Array | sc.Cloud
    target: Array | sc.Cloud
    truth: Array | None
    tolerance: float
    symmetries: tuple[Array, ...] = ()
    open: bool = False
    init: Array | None = None

    def error(self, matrix: Array) -> float:
        """Return how far a pose is from the nearest right one, in tolerances; inf for unrelated clouds."""
        if self.truth is None:
            return np.inf
        rights = [self.truth, *(symmetry @ self.truth for symmetry in self.symmetries)]
        gaps = (apply(matrix - right, points_of(self.source)) for right in rights)
        return min(float(np.sqrt(np.mean(np.sum(gap**2, axis=1)))) for gap in gaps) / self.tolerance


@dataclass(frozen=True)
class Draw:
    """Two scans and what is known of them, in the world's frame. `swap` is how often `b` is the source."""

    a: Scan
    b: Scan
    tolerance: float
    open: bool = False
    symmetries: tuple[Array, ...] = ()
    swap: float = 0.5


Kind = Callable[[Generator, bool], Draw]


def shared(a: Scan, b: Scan, cell: float) -> tuple[Scan, Scan]:
    """Return the parts of two scans in cells that both occupy; refuse scans that share too few cells."""
    keys = [cell_keys(scan.points + cell / np.pi, cell) for scan in (a, b)]  # Floors stay off cell borders.
    cells = [np.unique(k) for k in keys]
    both = np.intersect1d(*cells, assume_unique=True)
    if len(both) < max(LEAST_OVERLAP * min(map(len, cells)), 10):
        raise BadDraw
    return a.rows(np.isin(keys[0], both)), b.rows(np.isin(keys[1], both))


def slides(a: Scan, b: Scan) -> bool:
    """Return whether some motion keeps both scans on their true surfaces."""
    points, normals = np.vstack([a.points, b.points]), np.vstack([a.normals, b.normals])
    arms = (points - points.mean(axis=0)) / radius(points)
    flat = points.shape[1] == 2
    moments = arms[:, 0] * normals[:, 1] - arms[:, 1] * normals[:, 0] if flat else np.cross(arms, normals)
    jacobian = np.c_[moments, normals]
    return bool(np.linalg.eigvalsh(jacobian.T @ jacobian / len(points))[0] < LEAST_CONSTRAINT**2)


def require(count: int, *scans: Scan) -> None:
    if min(len(scan.points) for scan in scans) < count:
        raise BadDraw


def delivered(rng: Generator, scan: Scan, into: Array, scale: float) -> Array | sc.Cloud:
    points = scale * apply(into, scan.points)
    if scan.faces is not None:
        return sc.Cloud(points, faces=scan.faces)
    if len(points) > MOST_POINTS:
        return points[np.sort(rng.choice(len(points), MOST_POINTS, replace=False))]
    return points


def posed(kind: Kind, rng: Generator) -> Pair:
    """Draw scans of a kind, and choose the source, its frame, the unit and the guess."""
    related = rng.random() >= UNRELATED
    while True:
        try:
            draw = kind(rng, related)
            break
        except BadDraw:
            continue
    source, target = (draw.b, draw.a) if rng.random() < draw.swap else (draw.a, draw.b)
    small = min(source.points, target.points, key=radius)
    centre, size = small.mean(axis=0), radius(small)
    leverage = np.sqrt(np.mean(np.sum((source.points - centre) ** 2, axis=1))) / size
    tolerance = draw.tolerance * (min(leverage, MOST_LEVERAGE) if radius(source.points) > 2 * size else 1)

    to_source, to_target = np.linalg.inv(source.frame), np.linalg.inv(target.frame)
    if rng.random() < 0.5:
        to_source = motion(rng, apply(to_source, centre), size * log_uniform(rng, 0.3, 10)) @ to_source
    scale = rng.choice([1, 1, 1, 1000, 100, 1 / 0.3048, 0.001])
    units = np.diag([scale] * len(centre) + [1])

    def between(start: Array, in_world: Array) -> Array:
        return units @ to_target @ in_world @ np.linalg.inv(units @ start)

    slip = motion(rng, centre, size * log_uniform(rng, 0.01, 0.2), np.radians(log_uniform(rng, 0.5, 15)))
    return Pair(
        delivered(rng, source, to_source, scale),
        delivered(rng, target, to_target, scale),
        between(to_source, np.eye(len(units))) if related else None,
        float(scale * tolerance),
        tuple(between(to_target, symmetry) for symmetry in draw.symmetries) if related else (),
        bool(related and draw.open),
        between(to_source, slip) if rng.random() < GUESSED else None,
    )
