"""Vote with point-pair features (Drost, Ulrich, Navab and Ilic 2010), after setting large planes aside."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid, sample_rows
from ...geometry.surfels import Surfels
from ...kernels.bvh import pack, spatial_order
from ...kernels.neighbours import nearest
from ...kernels.pool import each
from ...kernels.voting import FACINGS, pair_features, vote_pairs
from .shortlist import FEWEST, MOST, Near, cell_size, distinct, drawn, handed, standard_size, within

_CELLS, _MOST_CELLS = 1200, 60_000
_STEP = 2.0
_REACH = 14
_MODEL = 600
_REFERENCES = 800
_SHARE = 0.25
_BUCKET = 64
_BLOCK = 32
_CHECKED = 300


def by_point_pairs(
    source: Pyramid, target: Pyramid, mirror: bool = False, scale: float = 1.0, near: Near | None = None
) -> Array:
    """Return (P, 4, 4) distinct poses of the source on the target, the likeliest first, in 3-D only."""
    dimension = source.dimension
    none, first = np.empty((0, dimension + 1, dimension + 1)), handed(dimension, mirror, scale)
    if dimension != 3 or min(len(source), len(target)) < FEWEST:
        return none
    size = cell_size(source, target, scale, _CELLS, _MOST_CELLS)
    moving, fixed = Surfels.of(source, standard_size(size / scale)).moved(first), Surfels.of(target, size)
    swapped = moving.points.var(axis=0).sum() > fixed.points.var(axis=0).sum()
    model, scene = (fixed, moving) if swapped else (moving, fixed)
    scene = _without_planes(scene, model)
    if min(len(model), len(scene)) < FEWEST:
        return none
    poses, votes = _voted(model.thinned(_STEP * size), scene.thinned(_STEP * size))
    poses = poses[np.argsort(-votes, kind="stable")]
    poses = poses[distinct(poses, model.points, 0.5 * size, _CHECKED)]
    poses = poses[np.argsort(-_overlaps(model, scene, poses), kind="stable")]
    poses = poses[distinct(poses, model.points, 2 * _STEP * size, MOST)]
    poses = (np.linalg.inv(poses) if swapped else poses) @ first
    return poses[within(poses, near)]


def _without_planes(scene: Surfels, model: Surfels) -> Surfels:
    """Leave out the planes that are too large to be part of the model."""
    span = 2 * np.linalg.norm(model.points - model.points.mean(axis=0), axis=1).max()
    most = 1.5 * _planes(model, span)[1].max()
    seeds, areas = _planes(scene, span)
    kept = np.ones(len(scene), bool)
    for row in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas > max(most, len(model) / 3))]:
        if kept[seeds[row]]:
            centre, normal = scene.points[seeds[row]], scene.normals[seeds[row]]
            for _ in range(3):
                on = _coplanar(scene, centre[None], normal[None])[0]
                if np.count_nonzero(on) > 3:
                    points = scene.points[on]
                    centre, normal = points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1][:, 0]
            kept &= ~on
    return scene[kept]


def _planes(cloud: Surfels, span: float) -> tuple[Array, Array]:
    """Return some rows, and how many surfels within `span` of each lie in its plane."""
    seeds, sample = drawn(cloud.flatness**4 + 1e-9, 48), cloud[sample_rows(len(cloud), 3000)]
    centres = cloud.points[seeds]
    squares = (
        (centres**2).sum(axis=1)[:, None] + (sample.points**2).sum(axis=1) - 2 * centres @ sample.points.T
    )
    on = _coplanar(sample, centres, cloud.normals[seeds]) & (squares < span**2)
    return seeds, on.sum(axis=1) * len(cloud) / len(sample)


def _coplanar(cloud: Surfels, centres: Array, normals: Array) -> Array:
    heights = normals @ cloud.points.T - np.einsum("ij,ij->i", centres, normals)[:, None]
    return (abs(heights) < 0.8 * cloud.size) & (abs(normals @ cloud.normals.T) > 0.85)


def _frames(points: Array, normals: Array) -> Array:
    """Return (N, 4, 4) rigid motions that each take a point to the origin and its normal to z."""
    x = np.cross(normals, np.eye(3)[np.argmin(abs(normals), axis=1)])
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    frames = np.tile(np.eye(4), (len(points), 1, 1))
    frames[:, :3, :3] = np.stack([x, np.cross(normals, x), normals], axis=1)
    frames[:, :3, 3] = -np.einsum("nij,nj->ni", frames[:, :3, :3], points)
    return frames


def _features(frames: Array, cloud: Array) -> Array:
    features = np.empty((len(frames), cloud.shape[1]), np.int32)
    pair_features(frames[:, :3].astype(np.float32), np.ascontiguousarray(cloud, np.float32), _REACH, features)
    return features


def _voted(model: Surfels, scene: Surfels) -> tuple[Array, Array]:
    """Return a pose of the model for each reference point of the scene, and its votes."""
    step = model.size
    model = model[drawn(model.flatness + 1e-9, _MODEL)]
    own = _frames(model.points / step, model.normals)
    features = _features(own, np.vstack([model.points.T / step, model.normals.T])).ravel()
    pairs = np.flatnonzero(features >= 0)
    keys = (features[pairs] >> 8).astype(np.uint16)
    counts = np.bincount(keys, minlength=2 * _REACH**2 * FACINGS)
    kept = np.random.default_rng(0).random(len(keys)) * counts[keys] < _BUCKET
    pairs, keys = pairs[kept], keys[kept]
    pairs = pairs[np.argsort(keys, kind="stable")]
    starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=len(counts)))])
    entries = (pairs // len(model) * 256 + (features[pairs] & 255)).astype(np.int32)

    rows = drawn(scene.flatness + 1e-9, min(_REFERENCES, max(int(_SHARE * len(scene)), 100))).repeat(2)
    cloud = np.vstack([scene.points.T / step, scene.normals.T]).astype(np.float32)
    centres = scene.points[rows] / step
    other = _frames(centres, scene.normals[rows] * np.resize([1, -1], len(rows))[:, None])
    peaks = np.empty((len(rows), 3))

    def vote(start: int) -> None:
        block = slice(start, start + _BLOCK)
        low, high = centres[block].min(axis=0) - _REACH, centres[block].max(axis=0) + _REACH
        inside = ((cloud[:3] > low[:, None]) & (cloud[:3] < high[:, None])).all(axis=0)
        vote_pairs(_features(other[block], cloud[:, inside]), starts, entries, len(model), peaks[block])

    each(vote, range(0, len(rows), _BLOCK), 5e4 * len(rows))
    turns, angles = np.tile(np.eye(4), (len(rows), 1, 1)), 2 * math.pi * peaks[:, 2]
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 1, 0], turns[:, 0, 1] = np.sin(angles), -np.sin(angles)
    poses = np.linalg.inv(other) @ turns @ own[peaks[:, 1].astype(int)]
    poses[:, :3, 3] *= step
    return poses, peaks[:, 0]


def _overlaps(model: Surfels, scene: Surfels, poses: Array) -> Array:
    """(P,) how much of the model lies on the scene."""
    model = model[drawn(model.flatness + 1e-9, 128)]
    model = model[spatial_order(model.points)]
    turns = poses[:, :3, :3].transpose(0, 2, 1)
    points, normals = (
        (model.points @ turns + poses[:, None, :3, 3]).reshape(-1, 3),
        (model.normals @ turns).reshape(-1, 3),
    )
    rows, _ = nearest(pack(points), pack(scene.points), 1.5 * scene.size)
    others = scene.normals.take(rows, axis=0)
    heights = np.einsum("ij,ij->i", points - scene.points.take(rows, axis=0), others) / scene.size
    fits = (rows >= 0) * np.einsum("ij,ij->i", normals, others) ** 8 / (1 + (heights / 0.7) ** 2)
    return fits.reshape(len(poses), len(model)).sum(axis=1)
