"""Write two made-up surveys of a hillside, in UTM metres: spring.laz and autumn.laz.

By autumn part of the slope has slid and the trees have grown, and that survey's georeferencing is off.
"""

import numpy as np
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array

CORNER = np.array([600_000.0, 5_300_000.0, 500.0])
SIDE = 100.0
GROUND, TREES = 2, 5  # LAS classes


def height(x: Array, y: Array) -> Array:
    rng = np.random.default_rng(1)
    z = 0.25 * y
    for length in np.geomspace(90, 8, 24):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        z = z + length / 70 * np.sin(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / length + phase)
    return z


def survey(seed: int, slide: float, tree_height: float, count: int = 200_000) -> sc.Cloud:
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, SIDE, (2, count))
    across, down = (x - 62) / 20, (y - 48) / 32
    # Ground is lost at the top of the slide, and heaps up at its toe.
    z = height(x, y) - slide * 3.5 * down * np.maximum(1 - across**2 - down**2, 0) ** 2
    wooded = (np.hypot(x - 15, y - 80) < 14) & (rng.random(count) < 0.5)
    z += wooded * rng.uniform(0.3, 1, count) * tree_height
    points = np.column_stack([x, y, z]) + rng.normal(0, 0.01, (count, 3))
    attributes = {"classification": np.where(wooded, TREES, GROUND), "gps_time": np.arange(count) * 1e-4}
    return sc.Cloud(points + CORNER, attributes)


if __name__ == "__main__":
    turn = Rotation.from_euler("xyz", [0.05, -0.03, 0.4], degrees=True).as_matrix()
    error = sc.Linear.from_parts(turn, CORNER - turn @ CORNER + (0.8, -0.5, 0.35))
    sc.write("spring.laz", survey(seed=1, slide=0, tree_height=6))
    sc.write("autumn.laz", error(survey(seed=2, slide=1.5, tree_height=7)))
