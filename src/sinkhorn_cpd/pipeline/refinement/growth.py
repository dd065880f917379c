"""Fit many poses at once to the points that coincide, outward from where each was found."""

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid
from ..verification.coincidence import RESOLUTION, firsts, neighbours

_FIRST, _FACTOR, _LAST = 16, 3, 1300  # points round a seed: the fewest, their growth, and the most
_FEWEST_POSES, _MOST_POSES = 8, 24  # kept to the end; marks on a cube's corners fit in 24 ways
_STEPS = 2
_SHARE = 0.4  # of the points, assumed to have a partner
_BLURS = np.array([1e-5, 1e-3, 0.01, 0.04, 0.15])  # the noise levels tried, as chances
_SAME_POSE = 0.05  # in radii


def grow(source: Pyramid, target: Pyramid, poses: Array, seeds: Array, scaled: bool) -> Array:
    """Return the best few of `poses` (P, D + 1, D + 1), each right near its seed (P, D) in the source."""
    count, mirror = _FIRST, bool(np.linalg.det(poses[0]) < 0)
    while True:
        rows = source.tree.query(seeds, min(count, len(source)))[1]
        points = source.points.take(rows, axis=0)
        for _ in range(_STEPS):
            partners, weights, scores = _paired(points, poses, target)
            poses = fit_each(points, partners, weights, scaled, mirror)
        order = np.argsort(-scores, kind="stable")
        order = order[distinct(source, poses[order])]
        if count >= min(len(source), _LAST):
            return poses[order[: _MOST_POSES if count == _FIRST else _FEWEST_POSES]]
        order = order[: max(len(poses) // _FACTOR, _FEWEST_POSES)]
        poses, seeds, count = poses[order], seeds[order], count * _FACTOR


def fit_each(points: Array, partners: Array, weights: Array, scaled: bool, mirror: bool) -> Array:
    """Return the least-squares pose of each set of pairs (P, K, D), with positive `weights` (P, K)."""
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centres, goals = shares @ points, shares @ partners
    arms = points - centres
    left, values, right = np.linalg.svd((partners - goals).swapaxes(1, 2) * shares @ arms)
    signs = np.sign(np.linalg.det(left @ right)) * (-1 if mirror else 1)
    left[:, :, -1] *= signs[:, None]
    linear = left @ right
    if scaled:
        traces = values[:, :-1].sum(axis=1) + signs * values[:, -1]
        linear *= (traces / (shares @ arms**2).sum(axis=(1, 2))).clip(RESOLUTION)[:, None, None]
    poses = np.tile(np.eye(points.shape[2] + 1), (len(points), 1, 1))
    poses[:, :-1, :-1], poses[:, :-1, -1] = linear, (goals - centres @ linear.swapaxes(1, 2))[:, 0]
    return poses


def distinct(source: Pyramid, poses: Array) -> Array:
    """Return the rows of the poses that put the source elsewhere than any earlier one does."""
    points = source.sample[:: 1 + len(source.sample) // 8]
    places = _moved(points, poses).reshape(len(poses), points.size)
    squares = np.einsum("ij,ij->i", places, places)
    apart = _SAME_POSE**2 * len(points) * points.var(axis=0).sum() * (poses[:, :-1, 0] ** 2).sum(axis=1)
    return np.flatnonzero(
        ~np.tril(squares + squares[:, None] - 2 * places @ places.T < apart, -1).any(axis=1)
    )


def _moved(points: Array, poses: Array) -> Array:
    return points @ poses[:, :-1, :-1].swapaxes(1, 2) + poses[:, None, :-1, -1]


def _paired(points: Array, poses: Array, target: Pyramid) -> tuple[Array, Array, Array]:
    """Return the partners, the probability that each is true, and each pose's log likelihood ratio."""
    moved, shape = _moved(points, poses), points.shape[:2]
    rows, partners, _, _, chances = neighbours(moved.reshape(-1, points.shape[2]), target)
    order = np.argsort(chances)
    taken = (rows + np.arange(len(poses)).repeat(shape[1]) * (len(target) + 1))[order]
    chances[order[~firsts(taken)]] = 1.0
    blurs = _BLURS[:, None, None].astype(np.float32)
    odds = (
        _SHARE / (1 - _SHARE) * blurs * (1 + blurs) / (chances.reshape(shape).astype(np.float32) + blurs) ** 2
    )
    logs = np.log1p(odds)
    scores = logs.sum(axis=2) - 2 * logs.max(axis=2)  # any pose can be fitted to two pairs
    odds = odds[scores.argmax(axis=0), np.arange(len(poses))].astype(float)
    found = (chances < 1).reshape(shape)
    weights = np.where(found, odds / (1 + odds), 0) + 1e-12
    return np.where(found[:, :, None], partners.reshape(moved.shape), moved), weights, scores.max(axis=0)
