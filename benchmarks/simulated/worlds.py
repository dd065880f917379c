"""Built places, in metres, with z up and the floor at 0.

Each takes two generators. `style` draws what two places of one sort share, such as a corridor's width; `rng`
draws the rest. The same style with another `rng` makes a hard negative.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .solids import Array, Mesh, box, join, pipe, pose, revolve, sphere

WALL = 0.15
ENDLESS = 200  # Further than any sensor reaches.
BALL = sphere(7)


@dataclass(frozen=True)
class Place:
    """A mesh, and the rectangle (2, 2) from its lowest x, y to its highest in which a sensor may stand."""

    mesh: Mesh
    area: Array

    def spot(self, rng: Generator, height: float) -> Array:
        return np.r_[rng.uniform(*self.area), height]


Builder = Callable[[Generator, Generator], Place]


def shell(low: tuple[float, float], size: tuple[float, float, float]) -> Mesh:
    """Return the walls, floor and ceiling of a room, facing inwards."""
    block = box((*low, 0), size)
    return Mesh(block.vertices, block.faces[:, ::-1])


def ball(centre: Array, radii: Array) -> Mesh:
    return Mesh(BALL.vertices * radii + centre, BALL.faces)


def furniture(rng: Generator) -> Mesh:
    """Return a table, a chair, a sofa, shelves, a cabinet, a bin or a plant, standing at the origin."""
    sort, (w, d, h) = rng.integers(7), rng.uniform([0.6, 0.4, 0.5], [1.8, 0.9, 2])
    if sort < 2:
        w, d, h = (w, d, 0.72) if sort else (0.45, 0.45, 0.43)
        parts = [box((x, y, 0), (0.05, 0.05, h)) for x in (0, w - 0.05) for y in (0, d - 0.05)]
        parts.append(box((0, 0, h), (w, d, 0.04)))
        on_top = box((rng.uniform(0, w / 2), d / 3, h), rng.uniform(0.05, 0.45, 3))
        parts.append(on_top if sort else box((0, 0, h), (w, 0.04, 0.45)))
    elif sort == 2:
        parts = [
            box((0, 0, 0), (w, 0.9, 0.4)),
            ball(np.array([w / 2, 0.15, 0.55]), np.array([w / 2, 0.2, 0.4])),
        ]
    elif sort == 3:
        parts = [box((0, 0, z), (w, 0.35, 0.03)) for z in np.arange(0, h, 0.35)]
        parts += [box((x, 0, 0), (0.03, 0.35, h)) for x in (0, w)]
    elif sort == 4:
        parts = [box((0, 0, 0), (w, d, h))]
    else:
        parts = [pipe((0, 0, 0), 2, h / 2, d / 4)]
        parts += [
            ball(rng.normal((0, 0, h / 1.5), 0.12), rng.uniform(0.1, 0.3, 3)) for _ in range(3 * (sort - 5))
        ]
    return join(parts)


def furnished(rng: Generator, low: Array, size: Array, count: int) -> list[Mesh]:
    """Return pieces in a rectangle, most of them with their backs to its walls."""
    pieces = []
    for _ in range(count):
        side, at, yaw = rng.integers(6), rng.uniform(0.15, 0.85, 2), rng.uniform(0, 2 * np.pi)
        if side < 4:
            at[1 - side % 2], yaw = (0.01, 0.99, 0.99, 0.01)[side], side * np.pi / 2
        pieces.append(furniture(rng).moved(pose((*(low + at * size), 0), yaw)))
    return pieces


def room(style: Generator, rng: Generator) -> Place:
    size, height = style.uniform(3, 8, 2) * rng.uniform(0.9, 1.1, 2), style.uniform(2.4, 3.2)
    pieces = furnished(rng, np.zeros(2), size, int(size.prod() * style.uniform(0.1, 0.8)) + 1)
    return Place(join([shell((0, 0), (*size, height)), *pieces]), np.array([0.2 * size, 0.8 * size]))


def offices(style: Generator, rng: Generator) -> Place:
    """Return rooms on both sides of a corridor; in half of the buildings they are all of one width."""
    count, width, depth = style.integers(3, 9), style.uniform(3, 6), style.uniform(3.5, 7)
    half, spread, most = style.uniform(0.8, 1.6), style.choice([0, 0.4]), style.integers(1, 5)
    length, parts = count * width, []
    depth *= rng.uniform(0.85, 1.15)
    for wall, near in ((half, half + WALL), (-half - WALL, -half - WALL - depth)):
        edges = np.r_[0, np.cumsum(1 + spread * rng.uniform(-1, 1, count))]
        edges *= length / edges[-1]
        for x, w in zip(edges[:-1], np.diff(edges), strict=True):
            door = rng.uniform(0.2, w - 1.2) if spread else 0.4
            parts += [
                box((x, wall, 0), (door, WALL, 3)),
                box((x + door + 1, wall, 0), (w - door - 1, WALL, 3)),
            ]
            parts.append(box((x + door, wall + 0.05, 2.1 * (rng.random() < 0.8)), (1, 0.05, 3)))
            parts.append(box((x - WALL, near, 0), (WALL, depth, 3)))
            parts += furnished(rng, np.array([x, near]), np.array([w - WALL, depth]), rng.integers(most + 1))
    y = half + WALL + depth
    area = np.array([[0.5, 1 - y], [length - 0.5, y - 1]])
    return Place(join([shell((0, -y), (length, 2 * y, 3)), *parts]), area)


def corridor(style: Generator, rng: Generator) -> Place:
    """Return an endless corridor: bare, or with recessed doors at regular or irregular steps."""
    half, height, pitch = style.uniform(0.9, 2), style.uniform(2.5, 3.5), style.uniform(3, 9)
    bare, jitter, recess = style.random() < 0.25, style.choice([0, 0.3]), style.uniform(0.08, 0.5)
    parts = [shell((-ENDLESS, -half - recess), (2 * ENDLESS, 2 * (half + recess), height))]
    for y in () if bare else (half, -half - recess):
        doors = pitch * (np.arange(-15, 15) + rng.random() + jitter * rng.uniform(-1, 1, 30))
        parts += [
            box((x + 1, y, 0), (w - 1, recess, height)) for x, w in zip(doors, np.diff(doors), strict=False)
        ]
        parts += furnished(rng, np.array([-20, -half]), np.array([40, 2 * half]), rng.integers(4))
    return Place(join(parts), np.array([[-10, -half / 2], [10, half / 2]]))


def warehouse(style: Generator, rng: Generator) -> Place:
    """Return a hall with rows of identical racks, more or less full."""
    bays, rows, aisle, full = (
        style.integers(5, 12),
        style.integers(2, 4),
        style.uniform(2.5, 4),
        style.random(),
    )
    length, pitch = 2.8 * bays, aisle + 1.1
    parts = [shell((-rng.uniform(3, 10), -rows * pitch), (length + 16, 2 * rows * pitch, 8))]
    for y in (np.arange(-rows, rows) + 0.5) * pitch - 0.55:
        parts += [box((0, y, z), (length, 1.1, 0.12)) for z in (1.8, 3.6, 5.4)]
        parts += [box((2.8 * k, y + dy, 0), (0.1, 0.1, 6)) for k in range(bays + 1) for dy in (0, 1)]
        slots = np.argwhere(rng.random((bays, 3)) < full)
        parts += [
            box((2.8 * k + 0.2, y, 1.85 * z), rng.uniform((1, 0.9, 0.6), (2.4, 1.1, 1.5))) for k, z in slots
        ]
    return Place(join(parts), np.array([[0, -aisle / 3], [length, aisle / 3]]))


def tunnel(style: Generator, rng: Generator) -> Place:
    """Return a round tunnel with a flat floor: smooth, or with ribs and a few cabinets."""
    r, pitch, bare = style.uniform(2.5, 6), style.uniform(3, 10), style.random() < 0.3
    ribs = [] if bare else pitch * (np.arange(-10, 10) + rng.random())
    profile = [(r - inset, x + dx) for x in ribs for inset, dx in ((0, 0), (0.2, 0), (0.2, 0.3), (0, 0.3))]
    lining = revolve([(r, ENDLESS), *profile[::-1], (r, -ENDLESS)], 40).moved(
        pose((0, 0, r / 2), pitch=np.pi / 2)
    )
    parts = [lining, box((-ENDLESS, -r, -1), (2 * ENDLESS, 2 * r, 1))]
    for _ in range(0 if bare else rng.integers(8)):
        parts.append(box((rng.uniform(-30, 30), rng.choice([-0.9, 0.7]) * r, 0), rng.uniform(0.6, 2, 3)))
    return Place(join(parts), np.array([[-10, -r / 3], [10, r / 3]]))


def street(style: Generator, rng: Generator) -> Place:
    """Return a road between houses, parked cars, posts and trees, from a town to an empty plain."""
    half, built, busy = style.uniform(4, 12), style.choice([0, 0.3, 0.7, 1]), style.choice([0, 0.3, 1, 1])
    parts = [box((-ENDLESS, -ENDLESS, -1), (2 * ENDLESS, 2 * ENDLESS, 1))]
    for side in (0, np.pi):
        row = [box((-ENDLESS, half, 0), (2 * ENDLESS, 3, 0.12))]
        edges = np.cumsum(rng.uniform(6, 20, 12)) - 80
        for x, w in zip(edges, np.diff(edges), strict=False):
            if rng.random() < built:
                row.append(
                    box((x, half + rng.uniform(3, 6), 0), (w * rng.uniform(0.7, 1), 10, rng.uniform(4, 15)))
                )
        for x, sort in zip(rng.uniform(-50, 50, int(20 * busy)), rng.integers(3, size=20), strict=False):
            if sort == 0:
                row += [
                    box((x, half - 2, 0.2), (4.2, 1.7, 0.7)),
                    ball((x + 2, half - 1.15, 0.9), (1.4, 0.8, 0.6)),
                ]
            else:
                y = half + rng.uniform(0.5, 3 * sort)
                row.append(pipe((x, y, 0), 2, 5, 0.1 * sort, 8))
                row += [
                    ball(rng.normal((x, y, 5), 0.7), rng.uniform(0.7, 1.8, 3)) for _ in range(2 * (sort - 1))
                ]
        parts.append(join(row).moved(pose(yaw=side)))
    return Place(join(parts), np.array([[-15, 2.5 - half], [15, half - 2.5]]))


def plant(style: Generator, rng: Generator) -> Place:
    """Return tanks, columns and bundles of pipes, in a hall or in the open."""
    size, pitch = style.uniform((12, 10, 5), (35, 25, 10)) * rng.uniform(0.9, 1.1, 3), style.uniform(4, 8)
    parts = [shell((0, 0), size) if style.random() < 0.6 else box((-5, -5, -1), (*size[:2] + 10, 1))]
    grid = [(x, y, 0) for x in np.arange(2, size[0], pitch) for y in np.arange(2, size[1], pitch)]
    parts += [box(at, (0.3, 0.3, size[2])) for at in grid]
    for _ in range(style.integers(4, 12)):
        axis, start, r = rng.integers(3), rng.uniform(0.1, 0.8, 3) * size, rng.uniform(0.06, 0.35)
        start[axis] *= rng.integers(2)
        step, length = np.eye(3)[int(axis == 0)] * 3 * r, rng.uniform(0.4, 1) * (size[axis] - start[axis])
        parts += [pipe(start + k * step, axis, length, r) for k in range(rng.integers(1, 5))]
    for _ in range(style.integers(2, 7)):
        parts.append(pipe(rng.random(3) * size * (1, 1, 0), 2, rng.uniform(2, 5), rng.uniform(0.6, 2), 32))
        parts.append(box(rng.random(3) * size * (1, 1, 0), rng.uniform(0.5, 2.5, 3)))
    return Place(join(parts), np.array([0.1 * size[:2], 0.9 * size[:2]]))


def people(rng: Generator, around: Array, count: int) -> list[Mesh]:
    """Return passers-by, one to six metres from a sensor."""
    angles, ranges = rng.uniform(0, 2 * np.pi, count), rng.uniform(1, 6, count)
    spots = around[:2] + ranges[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return [pipe((*spot, 0), 2, 1.75, rng.uniform(0.12, 0.25), 8) for spot in spots]
