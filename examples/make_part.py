"""Write a made-up inspection job, in millimetres: the design, part.stl, and scans of two parts as made.

Each scan sees its part from above only, and lies in the scanner's own frame. scan.ply shows a dent and a
proud boss. sound.ply shows a sound part, and the table that it lies on.
"""

import numpy as np
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array

LENGTH, WIDTH = 120, 80


def top(x: Array, y: Array, boss_height: float = 14.0) -> Array:
    """The height of a cast plate with a boss, a rib, a pocket and a ramp."""

    def within(distance: Array) -> Array:
        return np.clip(0.5 - distance / 4, 0, 1)  # 1 inside, 0 outside, and a draft between

    boss = within(np.hypot(x - 28, y - 52) - 14)
    bore = within(np.hypot(x - 28, y - 52) - 6)
    rib = within(np.maximum(abs(x - 62) - 3, abs(y - 34) - 26))
    pocket = within(np.maximum(abs(x - 94) - 15, abs(y - 56) - 11))
    return 10 + boss_height * (boss - bore) + 9 * rib - 6 * pocket + 0.3 * np.maximum(x - y - 80, 0)


def design() -> sc.Cloud:
    """A closed mesh: the top as a grid, and an outer ring of the grid folded down to make walls and base."""
    i, j = np.meshgrid(np.arange(-2, LENGTH + 3), np.arange(-2, WIDTH + 3), indexing="ij")
    x, y = i.clip(0, LENGTH), j.clip(0, WIDTH)
    ring = np.maximum(abs(i - x), abs(j - y))
    points = np.stack([x, y, np.where(ring == 0, top(x, y), 0)], axis=-1)
    points[ring == 2] = LENGTH / 2, WIDTH / 2, 0
    row = np.arange(i.size).reshape(i.shape)
    a, b, c, d = row[:-1, :-1], row[1:, :-1], row[1:, 1:], row[:-1, 1:]
    return sc.Cloud(points.reshape(-1, 3), faces=np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def scan(seed: int, boss_height: float = 14.0, dent: float = 0.0, table: float = 0.0) -> Array:
    """Points on the design's own triangles, and on a `table` that wide all round."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-table, (LENGTH + table, WIDTH + table), (60_000, 2)).T
    (i, u), (j, v) = np.divmod(x, 1), np.divmod(y, 1)
    corners = (
        (i, j, 1 - np.maximum(u, v)),
        (i + (u > v), j + (u <= v), abs(u - v)),
        (i + 1, j + 1, np.minimum(u, v)),
    )
    z = sum(share * top(a, b, boss_height) for a, b, share in corners)
    z -= dent * np.exp(-((x - 30) ** 2 + (y - 17) ** 2) / 60)
    z *= (x >= 0) & (x < LENGTH) & (y >= 0) & (y < WIDTH)
    points = np.column_stack([x, y, z]) + rng.normal(0, 0.02, (len(z), 3))
    return Rotation.random(random_state=rng).apply(points) + rng.normal(0, 80, 3)


if __name__ == "__main__":
    sc.write("part.stl", design())
    sc.write("scan.ply", scan(0, boss_height=14.35, dent=0.6))
    sc.write("sound.ply", scan(1, table=15))
