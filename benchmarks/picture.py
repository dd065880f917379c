"""Draw the README's picture: two made-up scans of a street, before and after `register`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

import sinkhorn_cpd as sc

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from scenes import motion, street  # noqa: E402

CAMERA = motion((-52, 0, 0)) @ motion((0, 0, -18))
ORANGE, BLUE, LIGHT = (1.0, 0.56, 0.15), (0.25, 0.55, 0.95), (0.45, -0.3, 0.84)


def shaded(points: np.ndarray, colour: tuple[float, ...]) -> np.ndarray:
    near = points[KDTree(points).query(points, 12)[1]] - points[:, None]
    normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
    return np.outer(0.25 + 0.85 * abs(normals @ LIGHT), colour).clip(0, 1)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    source, target = street(rng, 250_000), street(rng, 250_000)
    source, target = motion((15, -10, 65), (22, 42, 0))(source[source[:, 0] < 12]), target[target[:, 0] > -14]
    result = sc.register(source, target)
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    titles = "Before", f'After register(source, target): "{result.verdict}", {result.overlap:.0%} overlap'
    for panel, title, moved in zip(panels, titles, (source, result.transform(source)), strict=True):
        seen = CAMERA(np.vstack([moved, target]))
        order = seen[:, 2].argsort()
        colours = np.vstack([shaded(moved, ORANGE), shaded(target, BLUE)])
        panel.scatter(*seen[order, :2].T, c=colours[order], s=1.2, linewidths=0)
        panel.set(title=title, aspect="equal", adjustable="datalim")
        panel.axis("off")
    figure.savefig(ROOT / "docs" / "images" / "alignment.png", dpi=110)
