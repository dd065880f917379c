"""Range sensors, which cast rays into a mesh and record what they hit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import open3d as o3d
from numpy.random import Generator

from .solids import Array, Mesh, apply, log_uniform, pose, unit


class BadDraw(Exception):
    """Nobody would have recorded this: the sensor is inside something, or sees too little."""


@dataclass(frozen=True)
class Scan:
    """Points in the world's frame, and the pose in the world of the frame in which they are delivered."""

    points: Array
    frame: Array = field(default_factory=lambda: np.eye(4))
    normals: Array | None = None
    faces: Array | None = None

    def rows(self, chosen: Array) -> "Scan":
        return Scan(self.points[chosen], self.frame, None if self.normals is None else self.normals[chosen])

    def flat(self) -> "Scan":
        """Return a level scan in two dimensions."""
        return Scan(self.points[:, :2], self.frame[np.ix_([0, 1, 3], [0, 1, 3])], self.normals[:, :2])

    def voxelised(self, cell: float) -> "Scan":
        """Return the mean of each cell of a grid in the scan's own frame."""
        keys = cell_keys(apply(np.linalg.inv(self.frame), self.points), cell)
        _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(group, column) / counts for column in self.points.T])
        return replace(self.rows(first), points=means)


def cell_keys(points: Array, cell: float) -> Array:
    return np.floor(points / cell).astype(np.int64) @ (1 << 20 * np.arange(points.shape[1]))


def fused(scans: Sequence[Scan]) -> Scan:
    points, normals = np.vstack([s.points for s in scans]), np.vstack([s.normals for s in scans])
    return Scan(points, scans[0].frame, normals)


class World:
    def __init__(self, mesh: Mesh) -> None:
        self.scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        self.scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))

    def cast(self, origins: Array, directions: Array) -> tuple[Array, Array]:
        """Return each ray's range, in lengths of its direction or inf, and the normal that it meets."""
        rays = np.empty((len(directions), 6), np.float32)
        rays[:, :3], rays[:, 3:] = origins, directions
        hits = self.scene.cast_rays(rays, nthreads=1)
        return hits["t_hit"].numpy().astype(float), hits["primitive_normals"].numpy().astype(float)


@dataclass(frozen=True)
class Sensor:
    """A fixed pattern of rays (N, 3) in the sensor's frame.

    The range noise is `noise + growth * range**2`. Inverse range is rounded to `disparity`, if that is set.
    A ray is lost beyond `reach`, or where the cosine of its incidence is under `grazing`.
    """

    rays: Array
    noise: float
    reach: float = np.inf
    growth: float = 0
    disparity: float = 0
    grazing: float = 0.02

    def scan(self, rng: Generator, world: World, frame: Array) -> Scan:
        rays = self.rays @ frame[:3, :3].T
        ranges, normals = world.cast(frame[:3, 3], rays)
        cosines = -np.einsum("nd,nd->n", rays, normals)
        if np.mean(cosines < 0) > 0.05:
            raise BadDraw
        kept = (ranges < self.reach) & (cosines > self.grazing)
        ranges = ranges[kept]
        ranges += (self.noise + self.growth * ranges**2) * rng.normal(size=len(ranges))
        if self.disparity:
            ranges = 1 / (np.round(1 / ranges / self.disparity) * self.disparity)
        return Scan(frame[:3, 3] + rays[kept] * ranges[:, None], frame, normals[kept])


def camera_pose(eye: Array, yaw: float, down: float, roll: float = 0) -> Array:
    """Return the pose of a camera, whose z axis looks forwards and whose y axis points down."""
    return pose(eye, yaw, down, roll) @ pose(yaw=-np.pi / 2, roll=-np.pi / 2)


def orbit(centre: Array, distance: float, yaw: float, down: float, roll: float = 0) -> Array:
    """Return the pose of a camera that looks at `centre`."""
    return camera_pose(centre, yaw, down, roll) @ pose((0, 0, -distance))


def pinhole(count: float, half_width: float, aspect: float = 0.75) -> Array:
    """Return about `count` rays with z = 1, so that their range is depth."""
    columns = int(np.sqrt(count / aspect))
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-aspect, aspect, int(columns * aspect)))
    return np.c_[half_width * x.ravel(), half_width * y.ravel(), np.ones(x.size)]


def spherical(azimuths: Array, elevations: Array) -> Array:
    a, e = np.meshgrid(azimuths, elevations)
    return np.stack([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)], axis=-1).reshape(-1, 3)


def depth_camera(rng: Generator, count: float, half_width: float) -> Sensor:
    """Return a consumer depth camera, in metres: millimetres of noise at 1 m, centimetres at 4 m."""
    growth = log_uniform(rng, 3e-4, 2.5e-3)
    disparity = rng.choice([0, 2 * growth])
    return Sensor(
        pinhole(count, half_width), 5e-4, rng.uniform(4, 8), growth, disparity, rng.uniform(0.1, 0.3)
    )


def range_scanner(rng: Generator, count: float, size: float, noise: float) -> tuple[Sensor, float]:
    """Return a scanner for objects within `size` of a centre, and its working distance."""
    distance = size * rng.uniform(3, 8)
    return Sensor(pinhole(count, size / distance, 1), noise, grazing=rng.uniform(0.1, 0.35)), distance


def terrestrial_scanner(rng: Generator) -> Sensor:
    """Return a tripod scanner with equal angular steps, which are densest at the zenith and nearby."""
    rows = int(np.sqrt(log_uniform(rng, 8000, 25000) / 2.4))
    azimuths = np.linspace(0, 2 * np.pi, int(2.4 * rows), endpoint=False)
    return Sensor(spherical(azimuths, np.linspace(-1, 1.55, rows)), log_uniform(rng, 0.001, 0.008), 60)


def spinning_lidar(rng: Generator) -> Sensor:
    layouts = [(16, -15, 15), (32, -30, 10), (32, -22, 22), (64, -25, 2), (64, -17, 17)]
    rings, low, high = layouts[rng.integers(len(layouts))]
    azimuths = np.linspace(0, 2 * np.pi, int(log_uniform(rng, 200, min(900, 25000 / rings))), endpoint=False)
    rays = spherical(azimuths, np.radians(np.linspace(low, high, rings)))
    return Sensor(rays, log_uniform(rng, 0.005, 0.03), rng.uniform(25, 80))


def planar_laser(rng: Generator) -> Sensor:
    half = np.radians(rng.choice([90, 120, 135, 180]))
    azimuths = np.linspace(-half, half, rng.choice([180, 360, 720, 1080]), endpoint=False)
    return Sensor(spherical(azimuths, np.zeros(1)), log_uniform(rng, 0.004, 0.03), log_uniform(rng, 6, 30))


def panorama(rng: Generator, world: World, stations: Array, reach: float, beams: int) -> Scan:
    """Return level scans from many stations (S, 3) as one, each shifted by its own drift."""
    origins = np.repeat(stations, beams, axis=0)
    rays = unit(rng.normal(size=origins.shape) * [1, 1, 0])
    ranges, normals = world.cast(origins, rays)
    origins += np.repeat(rng.normal(0, rng.uniform(0.005, 0.04), stations.shape), beams, axis=0)
    kept = (ranges < reach) & (np.einsum("nd,nd->n", rays, normals) < 0)
    return Scan(origins[kept] + rays[kept] * ranges[kept, None], normals=normals[kept])
