"""What the voting generators share: the two clouds as surfels of one size, and the choice among poses."""

import math
from collections.abc import Callable

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid
from ...geometry.surfels import Surfels
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest
from ...kernels.voting import first_apart
from ...kernels.voxels import voxelize
from ...models.motion import moment_axes
from ..resolution import rounded

Near = tuple[Array, float, float]  # a guess, and how far the smaller cloud may be shifted and turned from it
Finder = Callable[[Surfels, Surfels, Near | None], Array]

MOST = 30  # poses returned
FEWEST = 12  # surfels: fewer are no surface
_MOST_CELLS = 40_000  # of the larger cloud, which bounds time and memory
_SLACK = 0.05  # in radians: the error of a proposal


def shortlist(
    find: Finder,
    cells: float,
    apart: float,
    source: Pyramid,
    target: Pyramid,
    mirror: bool,
    scale: float,
    near: Near | None,
) -> Array:
    """Return (P, D + 1, D + 1) from source to target: the first of `find` that are `apart` surfels apart.

    `find(small, large, near)` gets the narrower cloud, centred and in about `cells` surfels, and returns
    rigid motions of it onto the other, the likeliest first. The poses grow the source by `scale`, and
    reflect it if `mirror`. The angle of `near` is in radians; the guess that `find` gets is a translation.
    """
    first = np.diag([-scale if mirror else scale] + [scale] * (source.dimension - 1) + [1.0])
    none = np.empty((0, *first.shape))
    if min(len(source), len(target)) < FEWEST or (near and (np.linalg.det(near[0]) < 0) != mirror):
        return none
    size = min(scale * source.size_for(cells), target.size_for(cells))
    for cloud, gain in (source, scale), (target, 1.0):
        size = rounded(max(size, gain * cloud.size_for(_MOST_CELLS) * (len(cloud) > _MOST_CELLS)))
    moving, fixed = Surfels.of(source, rounded(size / scale)), Surfels.of(target, size)
    if near:  # from here on, the guess is no motion
        first = near[0].copy()
        first[:-1, :-1] *= scale / np.linalg.norm(first[:-1, 0])
    moving = moving.moved(first)
    swapped = moving.points.var(axis=0).sum() > fixed.points.var(axis=0).sum()
    small, large = (fixed, moving) if swapped else (moving, fixed)
    centring = np.eye(len(first))
    centring[:-1, -1] = -small.points.mean(axis=0)
    if near:
        near = np.linalg.inv(centring), near[1] + 2 * size, near[2] + _SLACK
        arm = np.linalg.norm(small.points + centring[:-1, -1], axis=1).max()
        large = _beside(large, small, near[1] + min(near[2], 2) * arm)
    if min(len(small), len(large)) < FEWEST:
        return none
    small = small.moved(centring)
    poses = find(small, large, near)
    poses = poses[within(poses, near)]
    poses = poses[distinct(poses, small.points, apart * size, MOST)] @ centring
    return (np.linalg.inv(poses) if swapped else poses) @ first


def _beside(cloud: Surfels, other: Surfels, reach: float) -> Surfels:
    """Return the part of a cloud within `reach` of another, and a little more."""
    coarse = np.ascontiguousarray(voxelize(other.points, None, reach / 3)[:, :-2])
    return cloud[nearest(pack(cloud.points), pack(coarse), 1.3 * reach)[0] >= 0]


def within(poses: Array, near: Near | None) -> Array:
    """(P,) whether each rigid motion of a centred cloud is near the guess."""
    if near is None:
        return np.ones(len(poses), bool)
    guess, distance, angle = near
    chords = np.linalg.norm((poses - guess)[:, :-1, :-1], axis=(1, 2))
    shifts = np.linalg.norm((poses - guess)[:, :-1, -1], axis=1)
    return (shifts <= distance) & (chords <= 8**0.5 * math.sin(min(angle, math.pi) / 2) + 1e-9)


def distinct(poses: Array, points: Array, apart: float, most: int) -> Array:
    """Return the rows of the first poses that move `points` over `apart`, in RMS, from earlier ones."""
    return first_apart(pose_coordinates(poses, points), float(apart), most)


def pose_coordinates(poses: Array, points: Array) -> Array:
    """Return a row for each pose, such that rows lie as far apart as the poses put `points`, in RMS."""
    axes = moment_axes(points)
    return (poses[:, :-1] @ axes).reshape(len(poses), axes.size - len(axes))


def drawn(weights: Array, count: int) -> Array:
    """Return at most `count` rows, spread evenly along the summed weights."""
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights)
    for _ in range(3):  # a row is drawn only once, so its excess goes to the others
        weights = np.minimum(weights, weights.sum() / count)
    ends = np.cumsum(weights)
    return np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count)))


def frames_along(axes: Array) -> Array:
    """Return (N, 4, 4) rotations that each turn one of (N, 3) unit vectors to z (Duff et al. 2017)."""
    x, y, z = axes.T
    sign = np.copysign(1.0, z)
    share = -1 / (sign + z)
    frames = np.tile(np.eye(4), (len(axes), 1, 1))
    frames[:, 0, :3] = np.transpose([1 + sign * x * x * share, sign * x * y * share, -sign * x])
    frames[:, 1, :3] = np.transpose([x * y * share, sign + y * y * share, -y])
    frames[:, 2, :3] = axes
    return frames


def turns_about_z(angles: Array, dimension: int) -> Array:
    """Return (N, D + 1, D + 1) rotations by (N,) radians."""
    turns = np.tile(np.eye(dimension + 1), (len(angles), 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 1, 0], turns[:, 0, 1] = np.sin(angles), -np.sin(angles)
    return turns
