"""The likeliest rivals of the best pose: its images under what may be symmetries of either cloud."""

import math

import numpy as np

from ...cloud import Array
from ...geometry.features import View
from ...models.motion import motion_matrix, reflection
from ..hypothesis import Ranked, found
from ..resolution import ROUGH
from ..scene import Scene
from ..verification.surfaces import tally

_COVERED = 0.6  # a cloud of which less lies on the other has no rivals by its own symmetry
_ROUND, _TURNS = 0.6, 12  # two spreads this alike may belong to an axis of any order


def symmetries(scene: Scene, ranked: Ranked) -> Array:
    """Turn the best pose about the principal axes of either cloud, and mirror it in the smaller one's."""
    if not ranked or (scene.problem.guessed and found(ranked)):
        return np.empty(0)
    pose, (source, target) = ranked[0].pose, scene.at(ranked[0].scale).views(ROUGH)
    tried = scene.derived.setdefault(symmetries, [])
    if tried and scene.distances(pose[None], np.array(tried)).min() < target.size:
        return np.empty(0)
    tried.append(pose)
    touching = tally(source, target, pose[None]).touching[0]
    if touching < _COVERED * min(source.weights.sum(), target.weights.sum()):
        return np.empty(0)
    smaller = len(source) < len(target)
    poses = [pose @ image for image in _images(source, smaller)]
    return np.array(poses + [image @ pose for image in _images(target, not smaller)])


def _images(view: View, mirrors: bool) -> list[Array]:
    centre = view.weights @ view.points / view.weights.sum()
    spreads, axes = np.linalg.eigh((view.points - centre).T * view.weights @ (view.points - centre))
    dimension = len(centre)
    images = [reflection(axis, centre) for axis in axes.T] * mirrors
    for k in range(3 if dimension == 3 else 1):
        axis, (low, high) = (axes[:, k], np.delete(spreads, k)) if dimension == 3 else (np.ones(1), spreads)
        for angle in np.linspace(0, 2 * math.pi, _TURNS if low > _ROUND * high else 2, endpoint=False)[1:]:
            images.append(motion_matrix(np.concatenate([np.zeros(dimension), angle * axis]), centre))
    return images
