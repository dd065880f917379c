"""What real scans have and ray-cast ones lack: things that moved, clutter, strays and distortion."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

import sinkhorn_cpd as sc

from .pairs import Pair, points_of

Array = np.ndarray


def worn(pair: Pair, rng: Generator) -> Pair:
    """Return the problem with each kind of flaw in a random amount, often none. Meshes stay as they are."""
    clouds = [pair.source, pair.target]
    small = min(map(points_of, clouds), key=lambda points: points.var(axis=0).sum())
    size = np.sqrt(small.var(axis=0).sum())
    moved, clutter, strays = rng.random(3) ** 2 * (rng.random(3) < 0.6)
    height = (
        size * 10 ** rng.uniform(-3.5, -2) * (rng.random() < 0.7)
    )  # of a scanner's or a fusion's smooth errors
    if pair.truth is not None and all(isinstance(cloud, np.ndarray) for cloud in clouds):
        clouds = _cluttered(*clouds, sc.Linear(pair.truth), 0.15 * clutter, size, rng)
    for side, points in enumerate(clouds):
        if isinstance(points, np.ndarray) and len(points) > 100:
            points = _displaced(points, 0.15 * moved, size, rng)
            points += (rng.random((len(points), 1)) < 0.03 * strays) * rng.normal(0, 0.1 * size, points.shape)
            waves = (
                rng.normal(size=(3, points.shape[1], points.shape[1]))
                * np.geomspace(*rng.uniform((1, 2), (3, 15)), 3)[:, None, None]
            )
            phases = rng.uniform(0, 7, (3, 1, points.shape[1]))
            clouds[side] = points + height * np.sin(points @ waves / size + phases).sum(axis=0)
    return replace(pair, source=clouds[0], target=clouds[1], tolerance=max(pair.tolerance, 4 * height))


def _displaced(points: Array, share: float, size: float, rng: Generator) -> Array:
    """Bring patches forward, as a passer-by or an opened door takes the place of what lay behind."""
    points, middle, patches = points.copy(), np.median(points, axis=0), rng.integers(1, 8)
    for centre in points[rng.integers(len(points), size=patches)]:
        rows = np.argsort(np.linalg.norm(points - centre, axis=1))[: int(share * len(points) / patches)]
        toward = (middle - centre) / (np.linalg.norm(middle - centre) + 1e-12) + rng.normal(
            0, 0.4, len(middle)
        )
        points[rows] += toward * size * rng.uniform(0.02, 0.3)
    return points


def _cluttered(
    source: Array, target: Array, truth: sc.Linear, share: float, size: float, rng: Generator
) -> list[Array]:
    """Add things too small to have a surface, such as the legs of chairs. Each scan sees most of them."""
    fewer = min(len(source), len(target))
    anchors = truth(source) if len(source) == fewer else target
    things = anchors[rng.integers(fewer, size=rng.integers(3, 40))]
    things = things + rng.normal(0, 0.08 * size, things.shape)
    seen = []
    for _ in range(2):
        points = rng.choice(rng.permutation(things)[: len(things) * 4 // 5], int(share * fewer))
        seen.append(points + rng.normal(0, 0.01 * size, points.shape))
    return [np.vstack([source, truth.inverse()(seen[0])]), np.vstack([target, seen[1]])]
