"""A pair with a known answer, and the seeded draws that make one."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..transforms import Linear


@dataclass(frozen=True, eq=False)
class Trial:
    """Two clouds and the matrix that takes the first onto the second.

    Attributes:
        origin: The point of the source's frame at which translation error is measured.
    """

    source: Array
    target: Array
    truth: Array
    origin: Array | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """One row of a protocol. It is small: `load()` reads or makes the clouds where they are needed.

    Attributes:
        labels: The CSV columns that name it.
        limits: A success has a smaller rotation error, in degrees, and a smaller translation error.
        files: Those that it reads. When one changes, it is measured again.
    """

    labels: dict[str, Any]
    load: Callable[[], Trial]
    limits: tuple[float, float] = (5.0, np.inf)
    files: tuple[Path, ...] = ()


def generator(seed: int, *labels: Any) -> np.random.Generator:
    """Return a generator that depends on the seed and the labels alone, not on which other cases run."""
    if seed < 0:
        raise InputError(f"seed must not be negative, not {seed}")
    return np.random.default_rng([seed, zlib.crc32(ascii(labels).encode())])


def direction(rng: np.random.Generator, count: int | None = None) -> Array:
    """Return one unit vector, or `count` of them, uniform on the sphere."""
    vectors = rng.normal(size=3 if count is None else (count, 3))
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def random_motion(rng: np.random.Generator, shift: float, angle: float | None = None) -> Linear:
    """Return a turn by `angle` degrees, or a uniform one, and then a shift of up to `shift` on each axis."""
    from scipy.spatial.transform import Rotation

    if angle is None:
        turn = Rotation.from_quat(rng.normal(size=4))
    else:
        turn = Rotation.from_rotvec(direction(rng) * angle, degrees=True)
    return Linear.from_parts(turn.as_matrix(), rng.uniform(-shift, shift, 3))


def reoriented(trial: Trial, rng: np.random.Generator) -> Trial:
    """Return the trial with its source in a uniformly random orientation, shifted by about its size."""
    motion = random_motion(rng, float(np.linalg.norm(np.nanstd(trial.source, axis=0))))
    origin = motion(np.zeros(3) if trial.origin is None else trial.origin)
    truth = trial.truth @ motion.inverse().matrix
    return replace(trial, source=motion(trial.source), truth=truth, origin=origin)


def cut(points: Array, share: float, rng: np.random.Generator) -> Array:
    """Return the `share` of the points that lies on one side of a random plane, in their order."""
    return points[np.sort(np.argsort(points @ direction(rng))[: round(share * len(points))])]


def drawn(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` of the points in random order, or all if there are no more."""
    return points[rng.choice(len(points), min(count, len(points)), replace=False)]


def unit_shape(data: Any, samples: int) -> Array:
    """Return a cloud's finite points, or `samples` of a mesh's surface, fitted into the unit ball."""
    from ..geometry.mesh import sample_surface
    from ..inputs import as_cloud

    cloud = as_cloud(data, "the shape")
    points = cloud.points
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"the protocol needs 3-D points, not an array of shape {points.shape}")
    if cloud.faces is not None and len(cloud.faces):
        points = sample_surface(points, cloud.faces, samples)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 10 or not np.ptp(points, axis=0).any():
        raise InputError("the shape has too few distinct finite points")
    points = points - points.mean(axis=0)
    return points / np.linalg.norm(points, axis=1).max()
