"""Made-up clouds for the tests of `register`. Each call draws new points of the same shape."""

import numpy as np
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import direction
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.metrics import rmse


def motion(degrees=(0, 0, 0), shift=(0, 0, 0), scale=1.0):
    turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return sc.Linear.from_parts(scale * turn, np.array(shift, float))


def plane_motion(degrees, shift):
    return sc.Linear.from_parts(motion((0, 0, degrees)).linear[:2, :2], np.array(shift, float))


def error(result, truth, source):
    """The distance of the moved source from its true place, as a share of its radius."""
    return rmse(source, result, truth) / np.linalg.norm(truth(source).std(axis=0))


def blob(rng, count=3000, shape=0, noise=0.002):
    points = made_up_shape(count, shape, int(rng.integers(1 << 30)))
    return points + rng.normal(0, noise, points.shape)


def outline(rng, count=400, noise=0.002):
    angles = rng.uniform(0, 2 * np.pi, count)
    radii = 0.7 + 0.2 * np.sin(2 * angles) + 0.12 * np.cos(3 * angles + 1) + 0.06 * np.sin(5 * angles)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
    return points + rng.normal(0, noise, points.shape)


def heights(ground, land=0):
    """Hills of a few metres, with wavelengths from 6 to 80 m."""
    waves = np.random.default_rng(land)
    lengths, angles = np.geomspace(6, 80, 40), waves.uniform(0, 2 * np.pi, 40)
    numbers = 2 * np.pi / lengths * [np.cos(angles), np.sin(angles)]
    return np.sin(ground @ numbers + waves.uniform(0, 2 * np.pi, 40)) @ (0.012 * lengths)


def terrain(rng, count=20_000, low=(0, 0), high=(100, 100), noise=0.01, land=0):
    ground = rng.uniform(low, high, (count, 2))
    return np.column_stack([ground, heights(ground, land) + rng.normal(0, noise, count)])


def boxes(rng, count, *corners, noise=0.002):
    """Points on the faces of axis-aligned boxes, each given by two corners. A flat box is a wall."""
    faces = []
    for low, high in np.array(corners, float):
        for axis in range(3):
            for level in {low[axis], high[axis]}:
                faces.append(np.array([low, high]))
                faces[-1][:, axis] = level
    faces = np.array(faces)
    areas = np.sort(faces[:, 1] - faces[:, 0], axis=1)[:, 1:].prod(axis=1)
    chosen = faces[rng.choice(len(faces), count, p=areas / areas.sum())]
    return rng.uniform(chosen[:, 0], chosen[:, 1]) + rng.normal(0, noise, (count, 3))


def street(rng, count=20_000):
    plan = np.random.default_rng(3)
    houses = [
        ((x, side * plan.uniform(5, 8), 0), (x + plan.uniform(4, 8), side * 12, plan.uniform(3, 9)))
        for x in range(-30, 30, 10)
        for side in (-1, 1)
    ]
    return boxes(rng, count, ((-30, -12, 0), (30, 12, 0)), *np.sort(houses, axis=1), noise=0.01)


def degenerate(kind, rng, count=4000, noise=0.002):
    if kind == "plane":
        return boxes(rng, count, ((-1, -0.7, 0), (1, 0.7, 0)), noise=noise)
    if kind == "corridor":
        walls = ((-3, -0.5, 0), (3, 0.5, 0)), ((-3, -0.5, 0), (3, -0.5, 0.8)), ((-3, 0.5, 0), (3, 0.5, 0.5))
        return boxes(rng, count, *walls, noise=noise)
    points = direction(rng, count)
    if kind == "cylinder":
        points[:, :2] *= 0.5 / np.linalg.norm(points[:, :2], axis=1, keepdims=True)
        points[:, 2] = rng.uniform(-1.5, 1.5, count)
    return points + rng.normal(0, noise, points.shape)


def sweep(rng, origin, cabinets=(), rings=16, steps=700, noise=0.01):
    """What a level lidar at `origin` sees of a corridor along x, with cabinets at some x, about the lidar."""
    up, around = np.meshgrid(
        np.radians(np.linspace(-15, 15, rings)), np.arange(steps) * 2 * np.pi / steps + 0.01
    )
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)

    def crossings(low, high):
        ends = (np.array([low, high])[:, None] - origin) / rays
        return ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)

    ranges = crossings((-1e3, -1.4, 0), (1e3, 1.4, 2.6))[1]
    for k, x in enumerate(cabinets):
        near, far = crossings((x, (1.15, -1.5)[k % 2], 0), (x + 0.9, (1.5, -1.15)[k % 2], 2))
        ranges = np.where((near > 0) & (near < far), np.minimum(near, ranges), ranges)
    return (rays * (ranges + rng.normal(0, noise, len(rays)))[:, None])[ranges < 30]
