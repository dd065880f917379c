"""Write a made-up landmarking job, in millimetres.

template.ply is a mesh of a mask, with its landmarks in template.csv and template.mrk.json. specimen.ply is a
noisy scan of another mask, in the scanner's frame, and truth.csv holds where its landmarks really are.
"""

import numpy as np
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array

LANDMARKS = {
    "nose tip": (0, -8),
    "nose root": (0, 26),
    "left eye": (27, 24),
    "right eye": (-27, 24),
    "left mouth": (20, -40),
    "right mouth": (-20, -40),
    "chin": (0, -70),
}
# Each is x, y, half its width and length, and its height.
FEATURES = [
    *[(0, -8, 9, 9, 20), (0, 10, 6, 16, 10), (0, -70, 17, 11, 11), (0, -35, 20, 4, 5), (0, -45, 17, 4, 5)],
    *[
        (side * x, y, *rest)
        for side in (1, -1)
        for x, y, *rest in [(27, 24, 13, 9, -10), (40, -6, 13, 14, 7)]
    ],
    (0, 42, 42, 7, 5),
]


def mask(plan: Array) -> Array:
    x, y = plan.T
    height = 60 * np.sqrt(1.15 - (x / 70) ** 2 - (y / 95) ** 2)
    for left, up, width, length, rise in FEATURES:
        height += rise * np.exp(-(((x - left) / width) ** 2) - ((y - up) / length) ** 2)
    return np.column_stack([x, y, height])


def oval(plan: Array) -> Array:
    return plan[np.hypot(*(plan / [70, 95]).T) < 1]


def specimen(points: Array) -> Array:
    """A wider jaw, a longer nose and a crooked brow, seen from elsewhere."""
    x, y, z = points.T
    bent = [
        1.05 * x * (1 - y / 600) + 4 * np.sin(y / 40),
        y + 6 * np.sin(y / 45) + x * y / 1500,
        z + z**2 / 900,
    ]
    return Rotation.from_euler("xyz", [40, -25, 110], degrees=True).apply(np.transpose(bent)) + np.array(
        [90, -40, 60]
    )


if __name__ == "__main__":
    rng, grid = np.random.default_rng(0), oval(np.mgrid[-70:70:2.0, -95:95:2.0].reshape(2, -1).T)
    sc.write("template.ply", sc.Cloud(mask(grid), faces=Delaunay(grid).simplices))
    scan = specimen(mask(oval(rng.uniform(-95, 95, (35_000, 2)))))
    sc.write("specimen.ply", scan + rng.normal(0, 0.1, scan.shape))
    marks, labels = mask(np.array(list(LANDMARKS.values()), float)), {"label": np.array(list(LANDMARKS))}
    for name, points in ("template.csv", marks), ("template.mrk.json", marks), ("truth.csv", specimen(marks)):
        sc.write(name, sc.Cloud(points, labels))
