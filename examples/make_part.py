"""Write a made-up inspection job, in millimetres: part.stl, the design, and scan.ply, the part as made.

The scan sees the part from above only, lies in the scanner's own frame, and shows a dent and a proud boss.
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


def scan(count: int = 60_000) -> Array:
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, LENGTH, count), rng.uniform(0, WIDTH, count)
    dent = 0.6 * np.exp(-((x - 30) ** 2 + (y - 17) ** 2) / 60)
    points = np.column_stack([x, y, top(x, y, boss_height=14.35) - dent]) + rng.normal(0, 0.02, (count, 3))
    return Rotation.from_euler("xyz", [35, -20, 130], degrees=True).apply(points) + np.array([90, -40, 60])


if __name__ == "__main__":
    sc.write("part.stl", design())
    sc.write("scan.ply", scan())
