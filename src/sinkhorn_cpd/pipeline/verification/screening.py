"""Settle proposed poses on coarse cells, and weigh them there. That picks the finalists."""

import math
from collections.abc import Sequence

import numpy as np

from ...cloud import Array
from ..hypothesis import Hypothesis, Ranked, poses_of
from ..resolution import COARSE, ROUGH, Resolutions
from ..scene import Scene
from .calibrated import calibration
from .coarse import coarse_evidence
from .ranking import merged
from .surfaces import Tallies, point_to_plane_steps, tally

_WIDE, _ROUGH_WIDTHS, _WIDTHS = (2.0, 1.5), (1.0, 0.6), (0.8, 0.5, 0.4, 0.4)  # in cells, of successive steps
_GUESSES = 12  # so few poses are guesses or images of a pose, and need the wide steps
_KEPT, _TRUSTED = 6, 2  # of each generator's poses: the most promising, and its own first
_TIED, _TIE, _BEHIND = 14, 0.4, 2.5  # more are kept if their promise ties, and none that is this far behind
_FIRST = 2.5  # in log odds: a generator has seen more than coarse cells show, so its first pose gets a look


def verify_surfaces(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    """Add the most promising of one generator's poses to the ranking."""
    if not len(proposals):
        return ranked
    poses = scene.allowed(np.asarray(proposals))
    found: list[Hypothesis] = []
    levels = [scene.at(math.hypot(*pose[:-1, 0])) for pose in poses]
    for clouds in dict.fromkeys(levels):
        group = scene.allowed(_settled(scene, ranked, clouds, poses[[level is clouds for level in levels]]))
        if len(group):
            rows = coarse_evidence(scene, clouds, group)
            odds = calibration().coarse(rows)
            found += map(Hypothesis, group, odds + _FIRST * (np.arange(len(odds)) == 0), odds, rows)
    return merged(scene, ranked, found)


def _settled(scene: Scene, ranked: Ranked, clouds: Resolutions, poses: Array) -> Array:
    """Step the smaller cloud onto the larger: all poses roughly, and then the best few."""
    swapped = len(clouds.views(COARSE)[0]) > 2 * len(clouds.views(COARSE)[1])
    rough, (moving, fixed) = clouds.views(ROUGH)[swapped], clouds.views(COARSE)[:: 1 - 2 * swapped]
    flip = np.linalg.inv if swapped else np.asarray
    widths = (_WIDE if len(poses) <= _GUESSES else ()) + _ROUGH_WIDTHS
    poses = point_to_plane_steps(rough, fixed, flip(poses), widths, scene.scaled)
    leader = flip(poses_of(ranked[:1])) if ranked and ranked[0].coarse_odds > 0 else poses[:0]
    if len(poses) + len(leader) > 1:
        promise = _promise(tally(rough, fixed, np.concatenate([poses, leader])))
        rows = _chosen(scene, flip(poses), promise[: len(poses)], promise[len(poses) :], clouds.size(COARSE))
        poses = poses[rows]
    return flip(point_to_plane_steps(moving, fixed, poses, _WIDTHS, scene.scaled)) if len(poses) else poses


def _chosen(scene: Scene, poses: Array, promise: Array, leader: Array, apart: float) -> list[int]:
    """Return the rows worth more steps: the generator's own first, the most promising, and all that tie."""
    trusted = (_TRUSTED - np.arange(len(poses))).clip(0)
    order = np.lexsort((-promise, -trusted, ~scene.plausible(poses)))
    order = order[
        (promise > np.where(trusted, -np.inf, promise.max()).clip(leader.max(initial=-np.inf)) - _BEHIND)[
            order
        ]
    ]
    rows = order[scene.distinct(poses[order], apart, _TIED)] if len(order) else order
    return [row for count, row in enumerate(rows) if count < _KEPT or promise[row] > promise.max() - _TIE]


def _promise(tallies: Tallies) -> Array:
    """Rank rough poses from one side's tallies alone."""
    flaws = tallies.clashing + tallies.rough + 3
    return np.log((tallies.tight + 1) * (tallies.firmness + 0.3) / flaws**1.2)
