"""The last fit along the motions that the features hold better than the shapes do."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ....cloud import Array
from ....geometry.correspondence import correspond
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ....models.motion import recentred
from ....transforms import Linear
from ...assessment.covariance import few, reported
from ...assessment.degeneracy import NullSpace
from ...hypothesis import Hypothesis, Ranked
from ...scene import Scene
from ...verification.ranking import CLEAR
from ..finalists import fit_the_winner
from ..fitted import Fitted
from ..patches import Patches
from .descent import axes, descend, metrics, terms, unlocked
from .pairs import FINEST, Ladder, Pairs

_BORDERS = 2.0  # for the errors that neighbouring patches share, as measured on simulated noise
_COARSER = 1.3  # a finer rung is given up if its variance is so many times larger
_STEPS = 6
_STILL, _LOST = 0.1, 0.7  # in cells: a drift that is harmless, and one that leaves the features' basin


def fit_appearance(scene: Scene, ranked: Ranked) -> Ranked:
    """Take the best to the rung on which its features place it most exactly, if they agree at all."""
    best = ranked[0] if ranked else None
    if not (best and best.fit and best.fit.null_space and best.appearance and best.appearance.odds):
        return ranked
    if best.exact:
        return ranked
    ladder, start, pose, seen = Ladder.of(scene, best.scale), best.pose, best.pose, best.appearance
    if ladder.surface:
        best, *_ = ranked = fit_the_winner(scene, ranked)
        assert best.fit
        shape, pose = best.fit, best.pose
    else:
        shape = filled_fit(scene, ladder, pose)
    pairs, space = ladder.pairs(seen.rung, pose[None], 1500), shape.null_space
    if space is None:
        return ranked
    free, weak = _left_to_features(scene, ladder, pairs, space, best.odds - seen.odds)
    if not free.size + weak.size:
        return ranked
    metric = metrics(pairs, scene.scaled)[0]
    count = min(seen.open.shape[1], free.shape[1])
    free = axes(terms(pairs, False, scene.scaled)[0].sums()[1][0], metric, free)[1]
    open_, held, centre = free[:, :count], np.hstack([free[:, count:], weak]), pairs.centres[0]
    if not held.size:
        return ranked
    pose = _returned(scene, pairs, start)
    least, scatter = math.inf, np.zeros_like(metric)
    for rung in range(seen.rung, len(ladder)):
        moved = descend(scene, ladder, rung, pose[None], _STEPS, FINEST // 2, held)
        found = _sandwich(scene, ladder, ladder.pairs(rung, moved, FINEST // 2), held)
        if (variance := float(np.sum(found * metric))) > _COARSER * least:
            break
        pose, least, scatter = moved[0], variance, found
    remaining = NullSpace(open_, held, np.ones(held.shape[1]), centre, metric)
    radius, origin = scene.problem.target.radius, shape.pose.translation

    @cache
    def covariance() -> Array:
        firm = shape.covariance() - reported(0 * metric, space, radius, origin)
        rest = recentred(len(metric), centre, origin) @ (np.eye(len(metric)) - weak @ weak.T @ metric)
        rest = (rest @ recentred(len(metric), origin, centre))[: len(firm), : len(firm)]
        variances, directions = np.linalg.eigh(rest @ firm @ rest.T)
        firm = directions * variances.clip(0) @ directions.T
        return firm + reported(scatter, remaining, radius, pose[:-1, -1])

    fit = shape if ladder.surface else filled_fit(scene, ladder, pose)
    fit = replace(fit, pose=Linear(pose), covariance=covariance, null_space=remaining)
    return (replace(best, pose=pose, fit=fit), *ranked[1:])


def held_by_features(scene: Scene, start: Array, hypothesis: Hypothesis, rung: int, cells: int) -> Hypothesis:
    """Undo the drift of a fit of surfaces from the features' `start`, along what they hardly hold."""
    fit, ladder = hypothesis.fit, Ladder.of(scene, hypothesis.scale)
    if not (fit and fit.null_space):
        return hypothesis
    pairs = ladder.pairs(rung, hypothesis.pose[None], cells)
    motions = np.hstack(_left_to_features(scene, ladder, pairs, fit.null_space, hypothesis.odds))
    if not motions.size or _drift(scene, pairs, start) < _STILL:
        return hypothesis
    pose = descend(scene, ladder, rung, _returned(scene, pairs, start)[None], _STEPS, cells, motions)[0]
    return replace(hypothesis, pose=pose, fit=replace(fit, pose=Linear(pose)))


def _drift(scene: Scene, pairs: Pairs, start: Array) -> float:
    """Return how many cells the pairs' pose is from `start`."""
    size = pairs.source.size if scene.swapped else pairs.target.size
    return float(scene.distances(pairs.poses, start[None])[0, 0]) / size


def _returned(scene: Scene, pairs: Pairs, start: Array) -> Array:
    """Return the pairs' pose, or `start` if the features could not pull it back there."""
    return start if _drift(scene, pairs, start) > _LOST else pairs.poses[0]


def filled_fit(scene: Scene, ladder: Ladder, pose: Array) -> Fitted:
    """State a pose of clouds that fill their space, whose shapes hold no motion."""
    problem, moved, pairs = scene.problem, Linear(pose), ladder.pairs(0, pose[None])
    metric, target = metrics(pairs, scene.scaled)[0], problem.target.pyramid
    free = axes(metric, metric, unlocked(scene, pairs)[0])[1]
    space = NullSpace(free, free[:, :0], np.empty(0), pairs.centres[0], metric)
    tolerance, sample = 1.3 * target.spacing, problem.source.pyramid.sample
    rows, squares = nearest(pack(moved.apply(sample)), target.cells(0.0).tiles, tolerance)
    on = rows >= 0
    return Fitted(
        moved,
        True,
        (),
        lambda: reported(0 * metric, space, problem.target.radius, moved.translation),
        lambda: correspond(moved.apply(problem.source.points), target.points, tolerance, False).rows >= 0,
        float(on.mean()),
        math.sqrt(squares[on].mean()) if on.any() else math.nan,
        tolerance,
        space,
    )


def _left_to_features(
    scene: Scene, ladder: Ladder, pairs: Pairs, space: NullSpace, odds: float
) -> tuple[Array, Array]:
    """Return the motions that the shapes leave open, and those that the features hold more firmly.

    Shapes whose own log `odds` make the pose good keep all of it, since colour is often mapped on askew.
    """
    about = recentred(len(space.free), space.centre, pairs.centres[0])
    free, firm = about @ space.free, about @ space.firm
    if not (ladder.surface and firm.size) or (odds > CLEAR and not free.size):
        return free, firm[:, :0]
    metric = metrics(pairs, scene.scaled)[0]
    features, shapes = (term.sums()[1][0] for term in terms(pairs, True, scene.scaled))
    excess, motions = axes(features - shapes, metric, firm)
    return free, motions[:, excess > 0]


def _sandwich(scene: Scene, ladder: Ladder, pairs: Pairs, motions: Array) -> Array:
    """Return the (K, K) covariance of a fit along `motions`, with only patches counted as independent."""
    if pairs.trust.sum() < 3:
        return motions @ motions.T
    plain, shared, pulls = np.zeros((3, 1))
    for term in terms(pairs, ladder.surface, scene.scaled):
        one, other, _ = term.sums()
        plain, shared = plain + one[0], shared + other[0]
        pulls = pulls + np.einsum(
            "kcn,cn->kn", term.own[0] + term.other[0], (term.gaps * term.weights)[0] / 2
        )
    ratios, basis = axes(shared, plain + 1e-9 * np.eye(len(motions)), motions)
    patches = Patches.of(np.ascontiguousarray(pairs.points[0].T), pairs.trust[0])
    steps = basis / ratios.clip(0.02) @ patches.sums(basis.T @ pulls).T
    return _BORDERS * few(max(len(patches.masses) - len(ratios), 2), len(ratios)) * steps @ steps.T
