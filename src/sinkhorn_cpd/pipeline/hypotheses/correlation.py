"""Lay dominant planes together, then try every remaining rotation, with translation by correlation."""

import math
from itertools import product

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid, sample_rows
from ...geometry.surfels import Surfels
from ...kernels.pool import over_rows
from ...kernels.voting import AZIMUTHS, correlate
from .shortlist import FEWEST, MOST, Near, cell_size, distinct, drawn, handed, standard_size, within

_CELLS = {2: 300, 3: 5000}
_MOST_CELLS = 30_000
_VOTERS = 200
_GRID = 400
_ANGLES = 240
_PEAKS = 6
_DIRECTIONS = 3
_LAYINGS = 6
_CONE = math.cos(math.radians(15))
_STEP = 2.0
_SHARE = 0.7


def by_correlation(
    source: Pyramid, target: Pyramid, mirror: bool = False, scale: float = 1.0, near: Near | None = None
) -> Array:
    """Return (P, D + 1, D + 1) distinct poses of the source on the target, the likeliest first."""
    dimension = source.dimension
    none, first = np.empty((0, dimension + 1, dimension + 1)), handed(dimension, mirror, scale)
    if dimension not in _CELLS or min(len(source), len(target)) < FEWEST:
        return none
    size = cell_size(source, target, scale, _CELLS[dimension], _MOST_CELLS)
    moving, fixed = Surfels.of(source, standard_size(size / scale)).moved(first), Surfels.of(target, size)
    if min(len(moving), len(fixed)) < FEWEST:
        return none
    swapped = len(moving) > len(fixed)
    small, large = (fixed, moving) if swapped else (moving, fixed)
    found = [_correlated(small, large, *laying) for laying in _layings(small, large)]
    poses, shares = (np.concatenate(column) for column in zip(*found, strict=True))
    poses = poses[np.argsort(-shares, kind="stable")[:2000]]
    poses = poses[distinct(poses, small.points, 2 * _STEP * size, MOST)]
    poses = (np.linalg.inv(poses) if swapped else poses) @ first
    return poses[within(poses, near)]


def _layings(small: Surfels, large: Surfels) -> list[tuple[Array, Array]]:
    """Return pairs of motions, one for each cloud, after which only a motion in x and y may be missing."""
    if small.points.shape[1] == 2:
        return [(np.eye(3), np.eye(3))]
    step = small.size / 2
    own, other = ([(up, *_profile(c, up, step)) for up in _directions(c)] for c in (small, large))
    found = []
    for (up, low, counts), (other_up, other_low, other_counts) in product(own, other):
        for sign, bottom in (1, low), (-1, -low - step * (counts.shape[1] - 1)):
            shared = sum(
                np.correlate(b, a[::sign], "full") for a, b in zip(counts, other_counts, strict=True)
            )
            shared = np.pad(shared, 1)
            tops = np.flatnonzero((shared[1:-1] > shared[:-2]) & (shared[1:-1] >= shared[2:]))
            for top in tops[np.argsort(-shared[tops + 1])[:2]]:
                lift = other_low - bottom + step * (top - counts.shape[1] + 1)
                found.append((shared[top + 1], sign * up, lift, other_up))
    found.sort(key=lambda laying: -laying[0])
    return [
        (_upright(up, lift), _upright(other_up, 0.0))
        for shared, up, lift, other_up in found[:_LAYINGS]
        if shared >= _SHARE * found[0][0]
    ]


def _directions(cloud: Surfels) -> list[Array]:
    """Return the commonest directions of the normals, by mean shift."""
    rows = sample_rows(len(cloud), 2000)
    normals, weights = cloud.normals[rows], cloud.flatness[rows] ** 2 + 1e-9
    seeds = normals[drawn(weights, 48)]
    cones = (abs(seeds @ normals.T) > _CONE) * 1.0
    found, most = [], (cones @ weights).max()
    while len(found) < _DIRECTIONS and (cones @ weights).max() > 0.2 * most:
        up = seeds[np.argmax(cones @ weights)]
        for _ in range(8):
            cosines = normals @ up
            up = (weights * cosines * (abs(cosines) - _CONE + 0.03).clip(0) ** 2) @ normals
            up /= np.linalg.norm(up)
        found.append(up)
        weights = weights * (abs(normals @ up) < 0.85) * (cones[np.argmax(cones @ weights)] == 0)
    return found


def _profile(cloud: Surfels, up: Array, step: float) -> tuple[float, Array]:
    """Return the lowest height, and (2, H) the root of the area of walls and of floors at each step above."""
    heights, floor = cloud.points @ up / step, (cloud.normals @ up) ** 4
    middle = np.median(heights)
    heights = heights.clip(middle - 500, middle + 500)
    low = heights.min() - 1
    bins = np.rint(heights - low).astype(int)
    counts = [
        np.convolve(np.bincount(bins, w, bins.max() + 2), [1, 2, 1], "same") for w in (1 - floor, floor)
    ]
    return low * step, np.sqrt(np.clip(counts, 0, None))


def _upright(up: Array, lift: float) -> Array:
    """Return a rigid motion that turns `up` to z, and then lifts."""
    x = np.cross(up, np.eye(3)[np.argmin(abs(up))])
    x /= np.linalg.norm(x)
    pose = np.eye(4)
    pose[:3, :3], pose[2, 3] = (x, np.cross(up, x), up), lift
    return pose


def _leverage(cloud: Surfels) -> Array:
    """(N,) each surfel's share in fixing a motion in x and y. They sum to about 3."""
    (x, y), (nx, ny) = (cloud.points - cloud.points.mean(axis=0)).T[:2], cloud.normals.T[:2]
    rows = np.array([nx, ny, (x * ny - y * nx) / math.sqrt(np.mean(x * x + y * y) + 1e-30)]) * cloud.flatness
    matrix = rows @ rows.T
    return np.einsum(
        "ij,ij->j", np.linalg.inv(matrix + (1e-3 * matrix.trace() + 1e-30) * np.eye(3)) @ rows, rows
    )


def _marks(cloud: Surfels, pose: Array) -> tuple[Array, Array]:
    """Return (N, 5) x, y, height, azimuth and the normal's z of what tells places apart, and its leverage."""
    cloud = cloud.moved(pose)
    if cloud.points.shape[1] == 2:
        zeros = np.zeros(len(cloud))
        azimuths = np.arctan2(cloud.normals[:, 1], cloud.normals[:, 0])
        return np.column_stack([cloud.points, zeros, azimuths, zeros]), _leverage(cloud)
    walled = cloud.walled()
    rims = np.flatnonzero(cloud.rims.any(axis=1) & (abs(cloud.normals[:, 2]) > 0.7))
    weights, rim_weights = _leverage(cloud), _leverage(walled)
    rim_weights[cloud.rims.any(axis=1) & (abs(cloud.normals[:, 2]) <= 0.7)] = 0
    weights = weights + rim_weights
    weights[rims] -= rim_weights[rims]
    weights = np.concatenate([weights, rim_weights[rims]])
    rows = np.flatnonzero(weights > 0.2 * weights.mean())
    points = np.concatenate([cloud.points, cloud.points[rims]])[rows]
    normals = np.concatenate([cloud.normals, cloud.rims[rims]])[rows]
    normals *= np.where(normals[:, 2:] < 0, -1, 1)
    return np.column_stack([points, np.arctan2(normals[:, 1], normals[:, 0]), normals[:, 2]]), weights[rows]


def _correlated(small: Surfels, large: Surfels, own: Array, other: Array) -> tuple[Array, Array]:
    """Return the poses at the peaks of the correlation for one laying, and the share of voters for each."""
    (voters, weights), (marks, _) = _marks(small, own), _marks(large, other)
    voters = voters[drawn(weights, _VOTERS)]
    if not len(voters) or not len(marks):
        return np.empty((0, *own.shape)), np.empty(0)
    centre = voters[:, :2].mean(axis=0)
    voters[:, :2] -= centre
    arms = np.hypot(voters[:, 0], voters[:, 1])
    low, high = marks[:, :2].min(axis=0), marks[:, :2].max(axis=0)
    arm = math.sqrt(np.mean(arms**2))
    step = max(_STEP * small.size, ((high - low).max() + 2 * arms.max()) / _GRID, 2 * math.pi * arm / _ANGLES)
    margin = int(arms.max() / step) + 3
    low, width = low - margin * step, int((high - low).max() / step) + 2 * margin + 2
    bottom = voters[:, 2].min()
    layers = np.rint((voters[:, 2] - bottom) / step).clip(0, 1000)
    voters = np.column_stack([voters[:, :2] / step, voters[:, 3], 2 * layers + (voters[:, 4] > 0.85)])
    marks[:, :3] = (marks[:, :3] - [*low, bottom]) / step
    starts, entries = _table(marks, int(layers.max()) + 1, width)
    angles = np.linspace(0, 2 * math.pi, max(int(2 * math.pi * arm / step), AZIMUTHS), endpoint=False)
    peaks = np.empty((len(angles), _PEAKS, 3), np.int64)
    window = np.array([0, width, 0, width])
    work = 5.0 * len(angles) * len(voters) * len(entries) / len(starts)
    over_rows(correlate, len(angles), work, angles, voters, starts, entries, width, window, peaks)
    votes, angles = peaks[:, :, 0].ravel(), angles.repeat(_PEAKS)
    poses = np.tile(np.eye(len(own)), (len(votes), 1, 1))
    poses[:, 0, 0] = poses[:, 1, 1] = np.cos(angles)
    poses[:, 1, 0], poses[:, 0, 1] = np.sin(angles), -np.sin(angles)
    poses[:, :2, -1] = low + step * peaks[:, :, 1:].reshape(-1, 2) - poses[:, :2, :2] @ centre
    return np.linalg.inv(other) @ poses @ own, votes / len(voters)


def _table(marks: Array, layers: int, width: int) -> tuple[Array, Array]:
    """Enter each mark in the two nearest bins of its x, y, height and azimuth; a wall faces both ways."""
    x, y, layer, azimuth = np.floor(marks[:, :4] * [1, 1, 1, AZIMUTHS / (2 * math.pi)]).astype(int).T
    walls, floors, slopes = marks[:, 4] < 0.4, marks[:, 4] > 0.8, marks[:, 4] < 0.9
    area, found = width * width, []
    for rows, kind, turn in (slopes, 0, 0), (walls, 0, AZIMUTHS // 2), (floors, 1, 0):
        for up, ahead in product((0, 1), repeat=2):
            kept = rows & (layer + up >= 0) & (layer + up < layers)
            keys = (2 * (layer[kept] + up) + kind) * AZIMUTHS + (azimuth[kept] + turn + ahead) % AZIMUTHS
            found.append(keys * area + y[kept] * width + x[kept])
    codes = _unique(_unique(np.concatenate(found))[:, None] + [0, 1, width, width + 1])
    return np.searchsorted(codes, np.arange(2 * layers * AZIMUTHS + 1) * area), (codes % area).astype(
        np.int32
    )


def _unique(codes: Array) -> Array:
    codes = np.sort(codes, axis=None)
    return codes[np.diff(codes, prepend=-1) > 0]
