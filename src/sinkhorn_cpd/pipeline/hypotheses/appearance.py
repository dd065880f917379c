"""Poses from round patches whose features look alike, at any angle."""

import math
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.appearance import Level
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest
from ..hypothesis import Ranked
from ..refinement.appearance.pairs import Ladder
from ..scene import SCALE_STEP, Kind, Scene
from .given import as_given
from .multistart import centred_rotations

_ANGLES, _RINGS = 16, np.array([1.4, 2.8, 4.2])  # where a patch is sampled; the radii are in cells
_KEYS, _MATCHES = 40, 4  # patches of the smaller cloud, and the poses that each gives
_CHANNELS = 4
_MOST = 12_000  # patches of the larger cloud
_FAINT = 0.1  # of the usual patch's variance: the likeness of fainter ones is mostly chance
_SCALES = [SCALE_STEP**step for step in (1, -1, 2, -2, 3, -3, 4, -4)]


class Starts(NamedTuple):
    """Poses (P, D + 1, D + 1) to settle by the features, from this `rung` of their ladder down."""

    poses: Array
    rung: int


def where_given(scene: Scene, ranked: Ranked) -> Starts:
    return Starts(as_given(scene, ranked), 0)


def all_rotations(scene: Scene, ranked: Ranked) -> Starts:
    return Starts(centred_rotations(scene, ranked), 0)


def coarse_patches(scene: Scene, ranked: Ranked) -> Starts:
    return _at_scales(scene, _likely_scales(scene), 1)


def fine_patches(scene: Scene, ranked: Ranked) -> Starts:
    scales = _likely_scales(scene)
    return _at_scales(scene, [scale for scale in scales if len(Ladder.of(scene, scale)) > 2], 2)


def scaled_patches(scene: Scene, ranked: Ranked) -> Starts:
    """Coarse patches at a ladder of scales, for a similarity between clouds that overlap in part."""
    factors = _SCALES if scene.scaled and not scene.problem.guessed else []
    return _at_scales(scene, [_likely_scales(scene)[0] * factor for factor in factors], 1)


def _likely_scales(scene: Scene) -> list[float]:
    problem = scene.problem
    ratio = [problem.target.radius / problem.source.radius] * (scene.scaled and not problem.guessed)
    return [*ratio, problem.given.scale]


def _at_scales(scene: Scene, scales: list[float], rung: int) -> Starts:
    size = scene.dimension + 1
    poses = [np.empty((0, size, size))]
    for ladder in dict.fromkeys(Ladder.of(scene, scale) for scale in scales):
        if ladder.surface == (scene.dimension == 3) or scene.kind is Kind.PATTERN:
            poses.append(_matched(scene, ladder, rung))
    return Starts(np.concatenate(poses), rung)


def _matched(scene: Scene, ladder: Ladder, rung: int) -> Array:
    small, large = ladder[rung][:: 1 - 2 * ladder.swapped]
    keys, places = _keys(small), np.flatnonzero(large.weights > 0.3)
    places = places[:: len(places) // _MOST + 1]
    if not len(keys) or len(places) < _MATCHES:
        return np.empty((0, scene.dimension + 1, scene.dimension + 1))
    mixing = _mixing(small, large)
    (own_frames, own), (other_frames, other) = _patches(small, keys, mixing), _patches(large, places, mixing)
    # A normal may point either way, so each patch is also tried from behind. In 2-D that is its mirror image.
    turns = (np.array([1, -1])[:, None, None] * (np.arange(_ANGLES) - np.arange(_ANGLES)[:, None])) % _ANGLES
    own, other = own[:, turns].reshape(len(keys), 2 * _ANGLES, -1), other.reshape(len(places), -1)
    found = []
    for number, patch in enumerate(own):
        likeness = patch @ other.T
        best = likeness.max(axis=0)
        for _ in range(_MATCHES):
            place = best.argmax()
            side, turn = divmod(likeness[:, place].argmax(), _ANGLES)
            before, peak, after = likeness[side * _ANGLES + (turn + np.arange(-1, 2)) % _ANGLES, place]
            found.append(
                (number, place, side, turn + (after - before) / (4 * peak - 2 * (before + after) + 1e-9))
            )
            gaps = large.points[:, places] - large.points[:, places[place], None]
            best[np.einsum("dn,dn->n", gaps, gaps) < (2 * large.size) ** 2] = -1
    key, place, side, turn = np.array(found).T
    key, place, angles, signs = (
        key.astype(int),
        place.astype(int),
        turn * (2 * math.pi / _ANGLES),
        1 - 2 * side,
    )
    within = np.zeros((len(key), 3, 3))
    within[:, 0, 0], within[:, 1, 0], within[:, 2, 2] = np.cos(angles), np.sin(angles), signs
    within[:, 0, 1], within[:, 1, 1] = -signs * np.sin(angles), signs * np.cos(angles)
    if scene.dimension == 3:
        improper = np.linalg.det(scene.problem.given.matrix) < 0
        hands = (1 - 2 * improper, 2 * improper - 1)[: 1 + scene.problem.allow_mirror]
        within = np.concatenate([within * [1, 1, hand] for hand in hands])
        key, place = np.tile(key, len(hands)), np.tile(place, len(hands))
    poses, dimension = np.tile(np.eye(scene.dimension + 1), (len(key), 1, 1)), scene.dimension
    linear = other_frames[place] @ within[:, :dimension, :dimension] @ own_frames[key].mT
    poses[:, :-1, :-1] = linear = linear * (large.size / small.size)
    poses[:, :-1, -1] = large.points.T[places[place]] - np.einsum(
        "pij,jp->pi", linear, small.points[:, keys[key]]
    )
    return np.linalg.inv(poses) if ladder.swapped else poses


def _keys(level: Level) -> Array:
    """Return cells that are spread over the cloud, and more densely where its features vary."""
    ends = np.cumsum(level.weights**2 * np.sqrt(np.einsum("cdn,cdn->n", level.slopes, level.slopes)))
    return np.unique(np.searchsorted(ends, (np.arange(_KEYS) + 0.5) * (ends[-1] / _KEYS)))


def _mixing(*levels: Level) -> Array:
    """Return (C', C): the main components of the features, with the weaker ones lifted half way."""
    slopes = np.hstack([level.size * level.slopes.reshape(len(level.slopes), -1) for level in levels])
    variances, components = np.linalg.eigh(slopes @ slopes.T)
    return (components * (variances / (variances[-1] + 1e-300) + 0.01) ** -0.25).T[-_CHANNELS:]


def _patches(level: Level, rows: Array, mixing: Array) -> tuple[Array, Array]:
    """Return each patch's axes (N, D, D) as columns, and its normalised samples (N, angles, rings × C)."""
    dimension = len(level.points)
    frames = np.tile(np.eye(dimension), (len(rows), 1, 1))
    if dimension == 3:
        normals = level.normals.T[rows]
        first = np.cross(normals, np.eye(3)[abs(normals).argmin(axis=1)])
        first /= np.linalg.norm(first, axis=1, keepdims=True)
        frames = np.stack([first, np.cross(normals, first), normals], axis=2)
    angles = np.arange(_ANGLES) * (2 * math.pi / _ANGLES)
    disc = (np.column_stack([np.cos(angles), np.sin(angles)])[:, None] * _RINGS[:, None]).reshape(-1, 2)
    places = level.points.T[rows] + (level.size * disc @ frames[:, :, :2].mT).transpose(1, 0, 2)
    near = (
        nearest(pack(places.reshape(-1, dimension)), level.tiles, 1.3 * level.size)[0]
        .reshape(len(disc), -1)
        .T
    )
    there = (near >= 0).astype(np.float32)[:, :, None]
    samples = (mixing @ level.values).T.astype(np.float32).take(near, axis=0)
    samples = there * (samples - there.mT @ samples / (there.sum(axis=1, keepdims=True) + 1e-6))
    squares = np.einsum("nsc,nsc->n", samples, samples)
    samples /= np.sqrt(squares + _FAINT * squares.mean() + 1e-12)[:, None, None]
    return frames, samples.reshape(len(rows), _ANGLES, -1)
