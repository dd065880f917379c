"""What the features say about a pose: its evidence, the motions that they hold, and its lead over a rival."""

import math
from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....models.motion import generators, recentred
from ...assessment.degeneracy import NullSpace
from ...refinement.appearance.descent import Term, axes, metrics
from ...refinement.appearance.pairs import Ladder, Pairs
from ...scene import Scene
from .correlation import SMEAR, Tested, impartial, tested

RUNGS, CELLS = 3, 1500  # that are looked at
_OVER, _FEWEST = 0.2, 12  # the trust of a cell in the overlap, and the fewest such cells
_TAIL = 8.0  # in log odds: beyond it, chance is not what makes wrong poses agree, and evidence grows slowly
# Slopes along a motion hold it if they correlate by so much, and by so many standard deviations. A search
# needs fewer of those than a guess, since it also finds the rivals that an open motion leaves.
_HOLDING, _SEARCHED, _GUESSED = 0.18, 2.0, 3.0
_STIFF = 0.005  # of the firmest motion: smoothing alone bends straight stripes so much where the rims meet
_ALIKE = 3.0  # poses whose evidence for each cell differs by a larger factor need no closer look
# Edges of colour follow those of shape, so slopes correlate by up to 0.4 under wrong poses of real rooms.
_RIGHT, _OCCAM = 0.55, 0.5
_ALONE = (
    3.2  # in log odds: surfaces that slide fit under any pose, so the features must convince by themselves
)
_BLOCK = 8  # neighbouring cells whose misfits count as one
_TIE = 0.03, 0.002  # misfits that differ by this share, plus so much, may only show how the cells lie


class Agreement(NamedTuple):
    """What the features say about a pose.

    Attributes:
        odds: The log likelihood ratio that they add, which is 0 if chance explains them.
        surprise: Minus the logarithm of the number of false alarms; negative if chance explains them.
        rung: The one that gives the most evidence.
        open: (K, F) the motions, about the null space's centre, that neither they nor the shapes hold.
        misfits: (rungs, N) of fixed cells, from 0 to 1; NaN outside the overlap.
    """

    odds: float
    surprise: float
    rung: int
    open: Array
    misfits: Array


def agreement(scene: Scene, pose: Array, space: NullSpace | None) -> Agreement:
    """Weigh a pose, whose shapes leave the motions of `space` open."""
    ladder = Ladder.of(scene, math.hypot(*pose[:-1, 0]))
    given = free = space.free if space else np.empty((len(generators(scene.dimension, scene.scaled)), 0))
    best, misfits = (-math.inf, 0), np.full((RUNGS, CELLS), np.nan)
    for rung in range(min(RUNGS, len(ladder))):
        pairs = ladder.pairs(rung, pose[None], CELLS)
        if np.count_nonzero(pairs.trust > _OVER) < _FEWEST:
            continue
        term, misfits[rung] = impartial(pairs, scene.scaled), _misfits(pairs)[0]
        about = recentred(len(free), space.centre, pairs.centres[0]) if space else np.eye(term.own.shape[1])
        found, loose = _loose(scene, pairs, term, about @ free)
        free = np.linalg.solve(about, loose)
        surprise = found.gains(len(about))[0] - math.log(_poses(scene, pairs))
        if space and not given.size and found.correlations[0] > _RIGHT:  # the shapes chose this one pose
            surprise = found.gains()[0] - _OCCAM
        best = max(best, (float(surprise), rung))
    odds = _odds(best[0])
    return Agreement(odds, *best, free if odds > (_ALONE if ladder.surface else 0) else given, misfits)


def unasked(space: NullSpace) -> Agreement:
    return Agreement(0.0, 0.0, 0, space.free, np.full((RUNGS, CELLS), np.nan))


def lead(own: Agreement, other: Agreement) -> float:
    """Return the log odds that the features give one pose over another.

    Where both lay much of the same cells on the other cloud, only those count: on a repeating pattern, a
    larger overlap says nothing.
    """
    rung = min(own.rung, other.rung)
    counts = [np.isfinite(one.misfits[rung]).sum() for one in (own, other)]
    shared = np.isfinite(own.misfits[rung] + other.misfits[rung]).sum()
    if 3 * shared <= min(counts) or not (own.odds and other.odds):
        return own.odds - other.odds
    if not 1 / _ALIKE < own.surprise * counts[1] / (other.surprise * counts[0]) < _ALIKE:
        return _odds(own.surprise * shared / counts[0]) - _odds(other.surprise * shared / counts[1])
    most = max(own.odds, other.odds) / 2  # features that barely beat chance cannot tell two poses apart
    return float(np.clip(max(map(_paired, own.misfits, other.misfits), key=abs), -most, most))


def _odds(surprise: float) -> float:
    return _TAIL * math.log1p(max(surprise, 0.0) / _TAIL)


def _loose(scene: Scene, pairs: Pairs, term: Term, motions: Array) -> tuple[Tested, Array]:
    """Return how the slopes correlate, and the `motions` that they do not hold."""
    if not motions.size:
        return tested(pairs, term, motions), motions
    shared, metric = term.sums()[1][0], metrics(pairs, scene.scaled)[0]
    (stiffness, motions), firmest = (
        axes(shared, metric, motions),
        axes(shared, metric, np.eye(len(metric)))[0][-1],
    )
    found, least = tested(pairs, term, motions), _GUESSED if scene.problem.guessed else _SEARCHED
    held = (found.correlations > _HOLDING) & (2 * found.gains() > least**2)
    return found, motions[:, ~(held[1:] & (stiffness > _STIFF * firmest))]


def _misfits(pairs: Pairs) -> Array:
    squares, misfits = (pairs.gaps**2).mean(axis=1), np.full((len(pairs.poses), CELLS), np.nan)
    misfits[:, : squares.shape[1]] = np.where(pairs.trust > _OVER, squares / (1 + squares), np.nan)
    return misfits


def _paired(own: Array, other: Array) -> float:
    """Return the log odds that the first misfits are the smaller, over the cells that both have."""
    both = np.isfinite(own + other)
    if np.count_nonzero(both) < _FEWEST:
        return 0.0
    gains = np.where(both, other - own, 0.0)
    blocks = np.add.reduceat(gains, np.arange(0, CELLS, _BLOCK))  # cells are in spatial order
    beyond = max(abs(gains.sum()) - np.sum(_TIE[0] * np.minimum(own, other)[both] + _TIE[1]), 0.0)
    return math.copysign(beyond**2 / (2 * blocks @ blocks + 1e-9), gains.sum())


def _poses(scene: Scene, pairs: Pairs) -> float:
    """Return about how many distinct poses overlap as much as this one: places, times turns, times scales."""
    fewer, more = sorted((pairs.source.weights.sum(), pairs.target.weights.sum()))
    apart = max(1 - np.count_nonzero(pairs.trust > _OVER) * pairs.stride / more, 0.0)
    return (1 + apart**2 * more / SMEAR) * math.sqrt(fewer + 1) * (1 + 4 * scene.scaled)
