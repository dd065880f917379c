"""Parts made of boxes, and scans of them from above."""

from itertools import product

import numpy as np

import sinkhorn_cpd as sc
from sinkhorn_cpd.geometry.mesh import sample_surface

BODY, BOSS, RIB = [(0, 0, 0), (60, 40, 10)], [(8, 6, 10), (22, 18, 18)], [(40, 22, 10), (46, 38, 15)]
TABLE = [(-25, -25, -5), (85, 65, 0)]


def mesh(*boxes):
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    faces = np.vstack([sides[:, :3], sides[:, [0, 2, 3]]])
    corners = [corner for box in boxes for corner in product(*np.transpose(box))]
    return sc.Cloud(corners, faces=np.vstack([faces + 8 * k for k in range(len(boxes))]))


def scan(*boxes, noise=0.02, density=2.0, seed=0):
    """Points on the tops and sides of the boxes, where no other box hides them."""
    rng, parts = np.random.default_rng(seed), []
    for index, box in enumerate(boxes):
        one, size = mesh(box), np.ptp(box, axis=0)
        points = sample_surface(one.points, one.faces, int(2 * density * size @ np.roll(size, 1)), seed)
        seen = points[:, 2] > max(box[0][2], -1e-9) + 1e-9 - 1e-6 * (box[1][2] == 0)
        for low, high in boxes[:index] + boxes[index + 1 :]:
            seen &= ~((points >= np.subtract(low, 1e-9)) & (points <= np.add(high, 1e-9))).all(axis=1)
        parts.append(points[seen])
    points = np.vstack(parts)
    return points + rng.normal(0, noise, points.shape)


def dented(points, depth, width=5.0, at=(30, 12)):
    bowl = np.exp(-((points[:, :2] - at) ** 2).sum(axis=1) / width**2) * (abs(points[:, 2] - 10) < 0.3)
    return points - depth * bowl[:, None] * (0, 0, 1)
