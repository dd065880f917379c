"""Starts for scattered points that both clouds hold, such as nuclei: one neighbourhood, found again.

Such clouds have no shape but their field of view, so blur would only lay the two fields together.
"""

import math

import numpy as np

from ....cloud import Array
from ....kernels.neighbourhoods import match_neighbourhood
from ....transforms import Linear
from ...scene import Scene
from ...verification.warps.growing import room
from ...warp import Ranked, Start, has_mesh
from .starts import CROPPED

_FEWEST, _MOST = 150, 30_000  # points in either cloud
_OWN, _OTHER = 24, 48  # neighbours that are looked for, and among which
_ANCHORS, _COMPARED = (
    (8, 64),
    150_000,
)  # the fewest and the most tries, and the neighbourhoods for all of them
_MARGIN = 5.0  # in log likelihood: over chance, and over the next best place
_SAME_UNIT = 1.3  # spacings that differ by less may do so because points are missing
_FILLED = 0.45  # the least over the greatest extent of a neighbourhood; less on a curve or a surface
_NEAR = 0.3  # in spacings: how far from its predicted place a neighbour is taken as found


def shared_neighbourhood(scene: Scene, ranked: Ranked) -> list[Start]:
    """Propose the first neighbourhood of the source that fits one place in the target, and only one."""
    from scipy.spatial import KDTree

    problem, size = scene.problem, scene.problem.source.dimension
    clouds = problem.source.pyramid, problem.target.pyramid
    if has_mesh(problem) or size > 3 or not all(_FEWEST <= len(cloud) <= _MOST for cloud in clouds):
        return []
    source, target = (cloud.cells(0.0).points for cloud in clouds)
    scale, ratio = problem.given.scale, clouds[1].spacing / clouds[0].spacing
    scale = scale if 1 / _SAME_UNIT < ratio / scale < _SAME_UNIT else ratio
    count = int(np.clip(_COMPARED // len(target), *_ANCHORS))
    anchors = np.random.default_rng(problem.seed).choice(len(source), count, replace=False)
    around = KDTree(source).query(source[anchors], _OWN + 1)[1]
    extents = np.linalg.svd(source[around] - source[around].mean(axis=1, keepdims=True), compute_uv=False)
    if np.median(extents[:, -1] / extents[:, 0]) < _FILLED:
        return []
    tree = KDTree(target)
    distances, near = tree.query(target, _OTHER + 1)
    spacing = float(np.median(room(distances, size))) ** (1 / size)
    others = _in_space((target[near[:, 1:]] - target[:, None]) / spacing)
    for rows in around:
        offsets = source[rows] - source[rows[0]]
        for hand in (1, -1)[: 1 + problem.allow_mirror]:
            side = scale * np.r_[hand * np.sign(np.linalg.det(problem.given.linear)), np.ones(size - 1)]
            scores, maps = match_neighbourhood(_in_space(offsets[1:] * side / spacing), others, size)
            second, best = np.argsort(scores)[-2:]
            if scores[second] > (chance := math.log(len(target))) + 2 * _MARGIN:
                return []  # a lattice
            if scores[best] > max(scores[second], chance) + _MARGIN:
                linear = maps[best, :size, :size] * side
                gaps, partners = tree.query(target[best] + offsets @ linear.T)
                pose = Linear.from_parts(linear, target[best] - linear @ source[rows[0]])
                pairs = np.column_stack([rows, partners])[gaps < _NEAR * spacing]
                return [Start(problem, pose, CROPPED, 0.1 * spacing, pairs=pairs)]
    return []


def _in_space(offsets: Array) -> Array:
    return np.concatenate([offsets, np.zeros((*offsets.shape[:-1], 3 - offsets.shape[-1]))], axis=-1)
