"""Made-up clouds whose shape leaves the pose open, and whose points carry features."""

import numpy as np
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc


def smooth(rng, dimension, grain, channels=3):
    """Return a random function of position with unit variance, which changes over about `grain`."""
    waves = rng.normal(size=(channels, dimension, 120)) / grain
    phases = rng.uniform(0, 2 * np.pi, (channels, 1, 120))
    return lambda points: np.cos(points @ waves + phases).sum(axis=2).T / np.sqrt(60)


def niches(rng, dimension, count, kinds=6):
    """Return a function from position to the label of the nearest of `count` random centres."""
    centres, labels = rng.uniform(-1.2, 1.2, (count, dimension)), rng.integers(kinds, size=count)
    return lambda points: labels[((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)]


def disc(rng, count, dimension=2):
    points = rng.normal(size=(count, dimension))
    return points / np.linalg.norm(points, axis=1)[:, None] * rng.random((count, 1)) ** (1 / dimension)


def spots(rng, count):
    """Return about `count` sites of a hexagonal grid, laid anyhow on the unit disc."""
    step, angle = np.sqrt(3.63 / count), rng.uniform(0, np.pi) + np.array([0, np.pi / 3])
    sites = np.mgrid[-80:80, -80:80].reshape(2, -1).T + rng.random(2)
    points = step * sites @ np.column_stack([np.cos(angle), np.sin(angle)])
    return points[np.linalg.norm(points, axis=1) < 1]


def wall(rng, count, shift=0.0, noise=1e-3):
    return np.column_stack(
        [rng.uniform(-1, 1, (count, 2)) + np.array([shift, 0]), rng.normal(0, noise, count)]
    )


def pipe(rng, count, shift=0.0, noise=1e-3):
    along, round_, off = wall(rng, count, shift, noise).T
    return np.column_stack([along, (0.5 + off) * np.cos(2 * round_), (0.5 + off) * np.sin(2 * round_)])


def ball(rng, count, shift=0.0, noise=1e-3):
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1)[:, None] * rng.normal(1, noise, (count, 1))


def pose(rng, dimension, turn=np.pi, shift=1.0):
    """Return a rigid motion by a random angle up to `turn`."""
    axis = rng.normal(size=3) if dimension == 3 else np.array([0, 0, 1.0])
    rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(-turn, turn)).as_matrix()
    return sc.Linear.from_parts(rotation[:dimension, :dimension], shift * rng.normal(size=dimension))


def coloured(points, values, gains=1.0):
    """Return a cloud with (N, 3) values of about unit variance as its colour, under some exposure."""
    levels = ((110 + 30 * values) * gains).clip(0, 255).astype(np.uint8)
    return sc.Cloud(points, dict(zip(("red", "green", "blue"), levels.T, strict=True)))


def rms(got, true):
    return np.sqrt(((got - true) ** 2).sum(axis=1).mean())
