"""Settle poses by the features, and add the features' evidence to that of the shapes."""

import math
from dataclasses import replace

import numpy as np

from ....cloud import Array
from ...hypotheses.appearance import Starts
from ...hypothesis import Hypothesis, Ranked, poses_of
from ...refinement.appearance.descent import descend
from ...refinement.appearance.fit import filled_fit, held_by_features
from ...refinement.appearance.pairs import Ladder
from ...refinement.finalists import finalist, on_common_points
from ...refinement.open_motions import slid_back
from ...scene import Scene
from ..ranking import apart, merged
from .evidence import CELLS, RUNGS, agreement, unasked

_GLANCE, _ROUGH, _CLOSE = 120, 260, 900  # cells on which starts are ranked, settled, and settled again
_SETTLED, _FINALISTS = 16, 4
_BEHIND = 0.55  # a pose with less than this share of the best one's promise is dropped
_SURE = 0.6  # a promise that is worth a fit of the surfaces with no test first
_ENOUGH = 10.0  # in log odds: beside so much evidence, poses that merely slide are no rivals
_NO_SHAPE = -1.0  # the log odds of a pose of filled clouds, before its features are counted
_UNSEEN = -10.0  # the odds on coarse cells of a pose that the shapes did not propose


def verify_appearance(scene: Scene, ranked: Ranked, starts: Starts) -> Ranked:
    """Add those of the starts to the ranking that end where the features agree."""
    poses = scene.allowed(starts.poses)
    ladders = [Ladder.of(scene, math.hypot(*pose[:-1, 0])) for pose in poses]
    settled = []
    for ladder in dict.fromkeys(ladders):
        settled += _settled(scene, ladder, starts.rung, poses[[one is ladder for one in ladders]])
    settled.sort(key=lambda pair: -pair[0])
    known, found = [h for h in ranked if h.appearance and h.coarse_odds == _UNSEEN], []
    for promise, pose in settled[:_FINALISTS]:
        near = scene.distances(pose[None], poses_of(known))[0] < apart(scene, known[0]) if known else [False]
        if promise >= _BEHIND * settled[0][0] and not any(near):
            found += _finalist(scene, pose, promise > _SURE)
    if any(h.appearance and h.appearance.odds > _ENOUGH for h in found):  # duels of a plane's poses are dear
        sliding = [h for h in ranked if h.appearance and not h.appearance.odds and h.appearance.open.size]
        ranked = tuple(h for h in ranked if h not in sliding[1:])
    return merged(scene, ranked, found) if found else ranked


def with_appearance(scene: Scene, ranked: Ranked) -> Ranked:
    """Add the features' evidence to the finalists that have only the shapes'."""
    weighed = [_weighed(scene, h, False) if h.fit and not h.appearance else h for h in ranked]
    return merged(scene, (), weighed) if weighed != list(ranked) else ranked


def undo_slides(scene: Scene, ranked: Ranked) -> Ranked:
    """Slide the best toward the given pose along what even the features leave open, as stripes do."""
    best = ranked[0] if ranked else None
    space = best.fit.null_space if best and best.fit and not best.exact else None
    if not (best and best.appearance and best.appearance.odds and space and space.free.size):
        return ranked
    ladder, poses = Ladder.of(scene, best.scale), best.pose[None]
    for rung in range(min(RUNGS, len(ladder))):  # the open motions are known roughly, so a slide strays
        poses = scene.allowed(slid_back(scene, poses[0], space)[None])
        if not len(poses):
            return ranked
        poses = descend(scene, ladder, rung, poses, 3, _CLOSE)
    for slid in _finalist(scene, [*scene.allowed(slid_back(scene, poses[0], space)[None]), poses[0]][0]):
        if slid.fit and slid.appearance and 2 * slid.appearance.odds > best.appearance.odds:
            still_open = replace(slid.fit, null_space=space)
            return (replace(slid, fit=still_open, appearance=best.appearance), *ranked[1:])
    return ranked


def _settled(scene: Scene, ladder: Ladder, rung: int, poses: Array) -> list[tuple[float, Array]]:
    rung, last = min(rung, len(ladder) - 1), min(RUNGS, len(ladder)) - 1
    if len(poses) > _SETTLED:
        poses = _best(scene, ladder, rung, poses, _GLANCE, _SETTLED, 1.5)[1]
    for level in range(rung, max(last, rung + 1)):
        poses = descend(scene, ladder, level, poses, 8, _ROUGH)
    if len(poses) > 1:
        promises, poses = _best(scene, ladder, last, poses, _CLOSE, _FINALISTS + 1, 1.0)
        poses = poses[promises >= _BEHIND**2 * promises[0]]
    if last and not ladder.surface:  # noise leaves many little optima on the last rung, and few above it
        poses = descend(scene, ladder, last - 1, poses, 16, CELLS)
    poses = descend(scene, ladder, last, poses, 8, _CLOSE if ladder.surface else CELLS)
    return list(zip(*_best(scene, ladder, last, poses, _CLOSE, _FINALISTS, 1.5), strict=True))


def _best(
    scene: Scene, ladder: Ladder, rung: int, poses: Array, cells: int, count: int, distance: float
) -> tuple[Array, Array]:
    """Return the promise and the poses of up to `count` that are `distance` cells apart, the best first."""
    pairs = ladder.pairs(rung, poses, cells)
    (own, _), (other, _) = pairs.standardised
    correlations = ((own * other) @ pairs.shares.mT).mean(axis=(1, 2))
    if cells > _GLANCE:
        own, other = (slopes * np.sqrt(pairs.shares[:, None]) for slopes in pairs.slopes)
        a, b, both = (np.einsum("pcdn,pcdn->p", *two) for two in ((own, own), (other, other), (own, other)))
        correlations = np.minimum(correlations, both / np.sqrt(a * b + 1e-300))
    promises = np.sqrt(pairs.trust.mean(axis=1)) * np.arctanh(correlations.clip(0, 0.97))
    promises *= np.where(scene.plausible(poses) & ~scene.mirrored(poses), 1.0, 0.9)
    order = np.argsort(-promises, kind="stable")[: 8 * count]
    size = pairs.source.size if scene.swapped else pairs.target.size
    order = order[scene.distinct(poses[order], distance * size, count)]
    return promises[order], poses[order]


def _finalist(scene: Scene, pose: Array, sure: bool = False) -> list[Hypothesis]:
    """Return the pose with all its evidence. That of surfaces is sought only where the features agree."""
    ladder = Ladder.of(scene, math.hypot(*pose[:-1, 0]))
    if not ladder.surface:
        found = _weighed(scene, Hypothesis(pose, _NO_SHAPE, _UNSEEN, fit=filled_fit(scene, ladder, pose)))
        return [on_common_points(scene, found) if found.odds > 0 else found]
    if not sure and not agreement(scene, pose, None).odds:
        return []
    found = finalist(scene, Hypothesis(pose, 0.0, _UNSEEN))
    found = _weighed(scene, held_by_features(scene, pose, found, min(RUNGS, len(ladder)) - 1, _CLOSE))
    return [found] if found.appearance and found.appearance.odds else []


def _weighed(scene: Scene, hypothesis: Hypothesis, settled: bool = True) -> Hypothesis:
    """Add the features' evidence. Of a pose that slides, they say nothing until they have `settled` it."""
    fit = hypothesis.fit
    assert fit is not None
    if not settled and fit.null_space and fit.null_space.free.size:
        return replace(hypothesis, appearance=unasked(fit.null_space))
    found = agreement(scene, hypothesis.pose, fit.null_space)
    if fit.null_space and found.open.size < fit.null_space.free.size:
        fit = replace(fit, null_space=fit.null_space._replace(free=found.open))
    return replace(hypothesis, odds=hypothesis.odds + found.odds, fit=fit, appearance=found)
