"""What the voting generators share: the size of their cells, and the choice among their poses."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import RATIO, Pyramid

Near = tuple[Array, float, float]  # a pose, how far from it the source's origin may lie, and the most radians

MOST = 30  # poses returned
FEWEST = 12  # cells: fewer are no surface


def standard_size(size: float) -> float:
    """Return the nearest of the cell sizes that a prepared cloud meets again."""
    return RATIO ** (round(4 * math.log(size, RATIO)) / 4)


def cell_size(source: Pyramid, target: Pyramid, scale: float, count: float, most: float) -> float:
    """Return the size, in the target's frame, that leaves one cloud `count` cells and neither over `most`."""
    size = min(scale * source.size_for(count), target.size_for(count))
    for cloud, gain in (source, scale), (target, 1.0):
        size = max(size, gain * cloud.size_for(most))
    return standard_size(size)


def handed(dimension: int, mirror: bool, scale: float) -> Array:
    """Return the matrix after which the source needs only a rigid motion."""
    return np.diag([-scale if mirror else scale] + [scale] * (dimension - 1) + [1.0])


def within(poses: Array, near: Near | None) -> Array:
    """(P,) whether each pose is near the guess."""
    if near is None:
        return np.ones(len(poses), bool)
    guess, distance, angle = near
    linear = poses[:, :-1, :-1] / np.linalg.norm(poses[:, :-1, :1], axis=1, keepdims=True)
    chords = np.linalg.norm(linear - guess[:-1, :-1] / np.linalg.norm(guess[:-1, 0]), axis=(1, 2))
    shifts = np.linalg.norm(poses[:, :-1, -1] - guess[:-1, -1], axis=1)
    return (shifts <= distance) & (chords <= 8**0.5 * math.sin(min(angle, math.pi) / 2) + 1e-9)


def distinct(poses: Array, points: Array, apart: float, most: int) -> Array:
    """Return the rows of the first poses that move `points` over `apart`, in RMS, from earlier ones."""
    padded = np.column_stack([points, np.ones(len(points))])
    spreads, axes = np.linalg.eigh(padded.T @ padded / len(points))
    places = (poses[:, :-1] @ (axes * np.sqrt(spreads.clip(0)))).reshape(len(poses), axes.size - len(axes))
    rows, kept = np.arange(len(poses)), []
    while len(rows) and len(kept) < most:
        kept.append(rows[0])
        gaps = places[rows] - places[rows[0]]
        rows = rows[np.einsum("ij,ij->i", gaps, gaps) > apart**2]
    return np.array(kept, int)


def drawn(weights: Array, count: int) -> Array:
    """Return at most `count` rows, spread evenly along the summed weights."""
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights)
    for _ in range(3):  # a row is drawn only once, so its excess goes to the others
        weights = np.minimum(weights, weights.sum() / count)
    ends = np.cumsum(weights)
    return np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count)))
