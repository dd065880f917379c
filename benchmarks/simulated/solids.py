"""Rigid motions, and triangle meshes whose faces point outwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

Array = np.ndarray
Region = tuple[Array, float]  # A closed loop (N, 2), and the height of the material inside it.

CORNERS = np.array(list(product((0.0, 1.0), repeat=3)))
SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def radius(points: Array) -> float:
    """Return the RMS distance of points from their centroid."""
    return float(np.sqrt(points.var(axis=0).sum()))


def apply(matrix: Array, points: Array) -> Array:
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]


def pose(at: ArrayLike = (0, 0, 0), yaw: float = 0, pitch: float = 0, roll: float = 0) -> Array:
    """Return the matrix that rotates about x, y and z in turn, in radians, and then moves to `at`."""
    matrix = np.eye(4)
    matrix[:3, 3] = at
    matrix[:3, :3] = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix()
    return matrix


def motion(rng: Generator, centre: Array, distance: float, angle: float | None = None) -> Array:
    """Return a rotation about `centre`, uniform if `angle` is None, and a translation in any direction."""
    if len(centre) == 2:
        rotation = pose(yaw=rng.uniform(0, 2 * np.pi) if angle is None else rng.choice([-1, 1]) * angle)[
            :2, :2
        ]
    elif angle is None:
        rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    else:
        rotation = Rotation.from_rotvec(angle * unit(rng.normal(size=3))).as_matrix()
    matrix = np.eye(len(centre) + 1)
    matrix[:-1, :-1] = rotation
    matrix[:-1, -1] = centre - rotation @ centre + distance * unit(rng.normal(size=len(centre)))
    return matrix


def ripple(rng: Generator, points: Array, wavelength: float, outputs: int = 1) -> Array:
    """Return a smooth random field (N, outputs), of about unit variance, at the points."""
    waves = rng.normal(0, 2 * np.pi / wavelength / np.sqrt(points.shape[1]), (points.shape[1], 6))
    phases = (points @ waves + rng.uniform(0, 2 * np.pi, 6)).astype(np.float32)
    return np.sin(phases) @ rng.normal(0, np.sqrt(1 / 3), (6, outputs))


@dataclass(frozen=True)
class Mesh:
    vertices: Array
    faces: Array

    def moved(self, matrix: Array) -> "Mesh":
        return Mesh(apply(matrix, self.vertices), self.faces)

    def sample(self, rng: Generator, count: int) -> Array:
        """Return points drawn uniformly by area."""
        corners = self.vertices[self.faces]
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
        return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), chosen)


def join(meshes: Iterable[Mesh]) -> Mesh:
    meshes = list(meshes)
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]
    return Mesh(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces))


def triangles(quads: Array) -> Array:
    return np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


BOX_FACES = triangles(SIDES)


def box(low: ArrayLike, size: ArrayLike) -> Mesh:
    return Mesh(CORNERS * size + low, BOX_FACES)


def revolve(profile: ArrayLike, segments: int = 16) -> Mesh:
    """Turn rows of (radius, z), listed from the bottom up, about the z axis."""
    r, z = np.asarray(profile, float).T[:, :, None]
    angles = np.arange(segments) * 2 * np.pi / segments
    vertices = np.stack([r * np.cos(angles), r * np.sin(angles), z + 0 * angles], axis=-1)
    here = np.arange(len(r) * segments).reshape(-1, segments)
    beside = np.roll(here, -1, axis=1)
    quads = np.stack([here[:-1], beside[:-1], beside[1:], here[1:]], axis=-1)
    return Mesh(vertices.reshape(-1, 3), triangles(quads.reshape(-1, 4)))


def pipe(start: ArrayLike, axis: int, length: float, r: float, segments: int = 16) -> Mesh:
    """Return a capped cylinder that runs from `start` along a coordinate axis."""
    upright = revolve([(0, 0), (r, 0), (r, length), (0, length)], segments)
    return Mesh(np.roll(upright.vertices, axis + 1, axis=1) + start, upright.faces)


def sphere(rings: int) -> Mesh:
    angles = np.linspace(0, np.pi, rings)
    return revolve(np.c_[np.sin(angles), -np.cos(angles)], 3 * rings // 2)


def blob(rng: Generator, rings: int = 36) -> Mesh:
    """Return a smooth, lobed and bent body of RMS radius 1, anything from a pebble to a figurine."""
    ball = sphere(rings)
    lobes = unit(rng.normal(size=(rng.integers(5, 18), 3)))
    bumps = np.exp((ball.vertices @ lobes.T - 1) * rng.uniform(4, 30, len(lobes)))
    r = np.exp(np.tanh(bumps @ rng.uniform(-0.7, 1.1, len(lobes))) * rng.uniform(0.4, 1.1))[:, None]
    r += rng.uniform(0, 0.04) * ripple(rng, ball.vertices, 0.6)
    vertices = ball.vertices * r * rng.uniform(0.5, 1.2, 3)
    vertices += 0.1 * ripple(rng, vertices, 4, 3)
    return Mesh((vertices - vertices.mean(axis=0)) / radius(vertices), ball.faces)


def circle(centre: ArrayLike, r: float, segments: int, phase: float = 0) -> Array:
    angles = phase + np.arange(segments) * 2 * np.pi / segments
    return r * np.c_[np.cos(angles), np.sin(angles)] + centre


def polygon(corners: Array, pieces: int) -> Array:
    """Return a closed loop with each side cut into equal pieces."""
    sides = np.roll(corners, -1, axis=0) - corners
    return (corners[:, None] + sides[:, None] * (np.arange(pieces) / pieces)[:, None]).reshape(-1, 2)


def rectangle(centre: ArrayLike, half: ArrayLike, pieces: int) -> Array:
    return polygon(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half + centre, pieces)


def inside(loop: Array, points: Array) -> Array:
    """Return which points (N, 2) lie in a closed loop, by the even-odd rule."""
    (x0, y0), (x1, y1) = loop.T, np.roll(loop, -1, axis=0).T
    x, y = points.T[:, :, None]
    crossed = ((y0 > y) != (y1 > y)) & (((x1 - x0) * (y - y0) > (x - x0) * (y1 - y0)) == (y1 > y0))
    return crossed.sum(axis=1) % 2 == 1


def milled(regions: Sequence[Region]) -> Mesh:
    """Return a solid that stands on z = 0. Later regions replace earlier ones; height 0 is a through hole.

    Loops must not cross, and their points must be about as close as the loops are to each other.
    """
    points = np.vstack([loop for loop, _ in regions])
    points = np.vstack([points, rectangle((0, 0), 3 * np.abs(points).max(), 1)])
    plan = Delaunay(points)
    centres, heights = points[plan.simplices].mean(axis=1), np.zeros(len(plan.simplices))
    for loop, height in regions:
        heights[inside(loop, centres)] = height
    levels, level = np.unique(heights, return_inverse=True)
    layer, solid = level * len(points), level > 0
    faces = [plan.simplices[solid] + layer[solid, None], plan.simplices[solid, ::-1]]
    for k in range(3):
        a, b, beyond = plan.simplices[:, k - 2], plan.simplices[:, k - 1], layer[plan.neighbors[:, k]]
        faces.append(triangles(np.c_[a + beyond, b + beyond, b + layer, a + layer][layer > beyond]))
    used, rows = np.unique(np.vstack(faces), return_inverse=True)
    return Mesh(np.c_[points[used % len(points)], levels[used // len(points)]], rows.reshape(-1, 3))
