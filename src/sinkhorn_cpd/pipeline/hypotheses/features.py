"""Poses from parts of two surfaces that look alike."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.features import match_descriptors
from ...kernels.histograms import mirrored, most_alike
from ..hypothesis import Ranked, found
from ..resolution import COARSE, FINE, FINEST, Resolutions
from ..scene import SCALE_STEP, Scene
from .compatibility import TURN, Matched

_POSES = {COARSE: 30, FINE: 50, FINEST: 50}  # fitted to the matches of each level
_LARGER = 3  # if one cloud has this many times the other's cells, most of its own matches are false
_SCALES = [SCALE_STEP**step for step in (1, -1, 2, -2, 3, -3, 4, -4, 5, -5)]  # about the ratio of the radii
_SCALED_POSES = 6  # of each


def coarse_features(scene: Scene, ranked: Ranked) -> Array:
    return feature_poses(scene, scene.clouds, COARSE)


def mirrored_features(scene: Scene, ranked: Ranked) -> Array:
    """The same for the source's mirror image, which a guess rules out."""
    return (
        feature_poses(scene, scene.clouds, COARSE, True)
        if not (scene.problem.guessed or found(ranked))
        else np.empty(0)
    )


def fine_features(scene: Scene, ranked: Ranked) -> Array:
    return _finer(scene, ranked, COARSE, FINE)


def finest_features(scene: Scene, ranked: Ranked) -> Array:
    return _finer(scene, ranked, FINE, FINEST)


def scaled_features(scene: Scene, ranked: Ranked) -> Array:
    """Coarse features at a ladder of scales, for a similarity between clouds that overlap in part."""
    if not scene.scaled or scene.problem.guessed or found(ranked):
        return np.empty(0)
    ladder = dict.fromkeys(map(scene.at, [1.0, *(scene.clouds.scale * factor for factor in _SCALES)]))
    return np.concatenate([feature_poses(scene, clouds, COARSE)[:_SCALED_POSES] for clouds in ladder])


def _finer(scene: Scene, ranked: Ranked, coarser: int, count: int) -> Array:
    clouds = scene.at(ranked[0].scale) if ranked else scene.clouds
    if found(ranked):
        return np.empty(0)
    return (
        feature_poses(scene, clouds, count)
        if clouds.size(count) < 0.9 * clouds.size(coarser)
        else np.empty(0)
    )


def feature_poses(scene: Scene, clouds: Resolutions, count: int, mirror: bool = False) -> Array:
    """Return the poses that the most descriptor matches of one level agree on."""
    start = np.diag([math.copysign(1, np.linalg.det(scene.upright(mirror)))] + [1.0] * scene.dimension)
    known = _matches(scene)
    if (key := (clouds.scale, count, start[0, 0] < 0)) not in known:
        known[key] = _matched(clouds, count, key[2])
    poses = known[key].poses(_POSES[count], start, scene.scaled)
    poses[:, :-1, :-1] *= clouds.scale
    return poses


def agreeing_matches(scene: Scene, pose: Array) -> int:
    """Return the most descriptor matches of one level that agree with a pose, of those matched so far."""
    counts, size, improper = [0], math.hypot(*pose[:-1, 0]), np.linalg.det(pose) < 0
    for (scale, _, mirror), matched in _matches(scene).items():
        if mirror == improper and abs(math.log(scale / size, SCALE_STEP)) < 1.5:
            counts.append(len(matched.agreeing(pose / np.r_[[scale] * scene.dimension, 1])))
    return max(counts)


def _matches(scene: Scene) -> dict[tuple[float, int, bool], Matched]:
    return scene.derived.setdefault(Matched, {})


def _matched(clouds: Resolutions, count: int, mirror: bool) -> Matched:
    source, target = clouds.views(count)
    rows, others = _alike(mirrored(source.descriptors) if mirror else source.descriptors, target.descriptors)
    normals = source.oriented_normals[rows], target.oriented_normals[others]
    points = clouds.scale * source.points[rows], target.points[others]
    return Matched(*points, target.size, normals, TURN / target.gain)


def _alike(source: Array, target: Array) -> tuple[Array, Array]:
    if len(target) > _LARGER * len(source):
        return np.arange(len(source)), most_alike(source, target)[0]
    if len(source) > _LARGER * len(target):
        return _alike(target, source)[::-1]
    return match_descriptors(source, target)
