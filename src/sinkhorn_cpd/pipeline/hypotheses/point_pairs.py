"""Vote with point-pair features (Drost, Ulrich, Navab and Ilic 2010), after setting large planes aside."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid, sample_rows
from ...geometry.surfels import Surfels
from ...kernels.bvh import pack, spatial_order
from ...kernels.neighbours import nearest
from ...kernels.pool import each
from ...kernels.voting import FACINGS, first_apart, pair_features, tabulate, vote_pairs
from .shortlist import FEWEST, Near, drawn, frames_along, pose_coordinates, shortlist, turns_about_z, within

_CELLS = 1200  # surfels of the model, from which normals are taken
_STEP = 2.0  # in surfels: the spacing of the points that are paired, and the bins of their distances
_REACH = 14  # in steps: the longest pair, about the diameter of a compact model
_MODEL, _REFERENCES = 600, 800  # the most reference points of the model and of the scene
_SHARE = 0.25  # of the scene's points are references; more find no more poses
_BUCKET = 64  # the most pairs of one feature, which bounds the time and keeps planes from outvoting the rest
_BLOCK = 32  # references that share one list of neighbours
_CLUSTER, _SEEDS = 3.0, 300  # poses within this many surfels are averaged, round at most this many
_APART = 4.0  # in surfels: refinement would bring nearer poses together
_PROBES = 128  # points of the model that measure an overlap
_LARGER = 1.5  # a plane this many times the model's largest is no part of it


def by_point_pairs(
    source: Pyramid, target: Pyramid, mirror: bool = False, scale: float = 1.0, near: Near | None = None
) -> Array:
    """Return (P, 4, 4) poses of a model in a scene, either way round; see `shortlist.shortlist`."""
    if source.dimension != 3:
        return np.empty((0, source.dimension + 1, source.dimension + 1))
    return shortlist(_find, _CELLS, _APART, source, target, mirror, scale, near)


def _find(model: Surfels, scene: Surfels, near: Near | None) -> Array:
    scene, size = _without_planes(scene, model), model.size
    if len(scene) < FEWEST:
        return np.empty((0, 4, 4))
    poses, votes = _voted(model.thinned(_STEP * size), scene.thinned(_STEP * size))
    rows = np.flatnonzero((votes > 0) & within(poses, near and (near[0], near[1], near[2] + 0.2)))
    if not len(rows):
        return poses[rows]
    rows = rows[np.argsort(-votes[rows], kind="stable")]
    poses, support = _clustered(poses[rows], votes[rows], model)
    return poses[np.argsort(-_overlaps(model, scene, poses) * np.sqrt(support), kind="stable")]


def _clustered(poses: Array, votes: Array, model: Surfels) -> tuple[Array, Array]:
    """Return the mean of the poses round each of the first distinct ones, and their votes."""
    places = pose_coordinates(poses, model.points) / (_CLUSTER * model.size)
    seeds, squares = first_apart(places, 0.4, _SEEDS), np.einsum("ij,ij->i", places, places)
    weights = np.maximum(2 * places[seeds] @ places.T - squares + (1 - squares[seeds, None]), 0) * votes
    support = weights.sum(axis=1)
    means = (weights @ poses.reshape(-1, 16)).reshape(-1, 4, 4) / support[:, None, None]
    left, _, right = np.linalg.svd(means[:, :3, :3])
    means[:, :3, :3] = left @ right
    means[:, 3, 3] = 1
    return means, support


def _without_planes(scene: Surfels, model: Surfels) -> Surfels:
    """Leave out the planes that are too large to be part of the model."""
    span = 2 * np.linalg.norm(model.points - model.points.mean(axis=0), axis=1).max()
    most = _LARGER * _planes(model, span)[1].max()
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
    frames = frames_along(normals)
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
    values = np.arange(len(model), dtype=np.int32).repeat(len(model)) << 8 | features & 255
    starts, entries = tabulate(features >> 8, values, 2 * _REACH**2 * FACINGS, _BUCKET)

    # A normal has no sign, so each reference of the scene votes twice.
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
    turns = turns_about_z(2 * math.pi * peaks[:, 2], 3)
    poses = np.linalg.inv(other) @ turns @ own[peaks[:, 1].astype(int)]
    poses[:, :3, 3] *= step
    return poses, peaks[:, 0]


def _overlaps(model: Surfels, scene: Surfels, poses: Array) -> Array:
    """(P,) how much of the model lies on the scene."""
    model = model[drawn(model.flatness + 1e-9, _PROBES)]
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
