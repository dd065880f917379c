"""How far two clouds' features agree under a pose, against what unrelated features of the same grain would.

The test is on the features' slopes, so a common trend counts for little. Neighbouring cells are not
independent: their effective number comes from each cloud's own autocorrelation (Clifford, Richardson and
Hémon 1989), and so smooth features have little to say, however many points carry them.
"""

import math
from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....models.motion import recentred
from ...assessment.degeneracy import NullSpace
from ...refinement.appearance.descent import Term, axes, metrics
from ...refinement.appearance.pairs import Ladder, Pairs
from ...scene import Scene

RUNGS, CELLS = 3, 1500  # that are looked at
HELD = 3.0  # in standard deviations: slopes along a motion that correlate so well hold it
_PROBES = 200  # cells among which the autocorrelation is measured
_LAGS = np.array([0.01, 1.3, 2.3, 3.5, 6.0, 10.0, 18.0]) ** 2  # in cells: the borders of its bins
# Bins of distance miss the part of a slope's autocorrelation that depends on the direction. For isotropic
# features, the variance is so many times larger: of all slopes, and of those along one motion.
_DIRECTED = 2.0, 1.5
_SMEAR = 4.0  # cells that the smoothing alone makes count as one
_FAINT = 0.1  # of the mean channel's variance: fainter ones are not made to count in full
_OVER = 0.2
_FEWEST = 12  # cells
_TIE = 0.01  # misfits that differ by less may only show how the cells happen to lie
_TAIL = 8.0  # in log odds: beyond it, chance is not what makes wrong poses agree, and evidence grows slowly


class Agreement(NamedTuple):
    """What the features say about a pose.

    Attributes:
        odds: The log likelihood ratio that they add, which is 0 if chance explains them.
        surprise: Minus the logarithm of the number of false alarms; negative if chance explains them.
        correlation: Of their slopes, on the `rung` that gives the most evidence.
        open: (K, F) the motions, about the null space's centre, that neither they nor the shapes hold.
        misfits: (rungs, N) of fixed cells, from 0 to 1; NaN outside the overlap.
    """

    odds: float
    surprise: float
    correlation: float
    rung: int
    open: Array
    misfits: Array


def agreement(scene: Scene, pose: Array, space: NullSpace | None) -> Agreement:
    """Weigh a pose, whose shapes leave the motions of `space` open."""
    ladder = Ladder.of(scene, math.hypot(*pose[:-1, 0]))
    free = space.free if space else np.empty((0, 0))
    best, misfits = (-math.inf, 0.0, 0), np.full((RUNGS, CELLS), np.nan)
    for rung in range(min(RUNGS, len(ladder))):
        pairs = ladder.pairs(rung, pose[None], CELLS)
        if np.count_nonzero(over := pairs.trust[0] > _OVER) < _FEWEST:
            continue
        term, squares = _impartial(pairs, scene.scaled), (pairs.gaps[0] ** 2).mean(axis=0)
        misfits[rung, np.flatnonzero(over)] = (squares / (1 + squares))[over]
        motions = np.empty((term.own.shape[1], 0))
        if space and free.size:
            about = recentred(len(free), space.centre, pairs.centres[0])
            motions = axes(term.sums()[1][0], metrics(pairs, scene.scaled)[0], about @ free)[1]
        correlations, deviations = _tested(pairs, term, motions)
        if space and free.size:
            free = np.linalg.solve(about, motions[:, deviations[1:] < HELD])
        tests = math.log(_poses(scene, pairs))
        best = max(best, (deviations[0] ** 2 / 2 - tests, correlations[0], rung))
    surprise = best[0]
    if surprise <= 0 and space:
        free = space.free
    return Agreement(_TAIL * math.log1p(max(surprise, 0.0) / _TAIL), *best, free, misfits)


def lead(own: Agreement, other: Agreement) -> float:
    """Return the log odds that the features give one pose over another.

    Where both lay much of the same cells on the other cloud, only those count: on a repeating pattern, a
    larger overlap says nothing.
    """
    if not (own.odds and other.odds):
        return own.odds - other.odds
    rung = max(own.rung, other.rung)
    gains = other.misfits[rung] - own.misfits[rung]
    fewer = min(np.isfinite(one.misfits[rung]).sum() for one in (own, other))
    if 3 * np.isfinite(gains).sum() <= fewer:
        return own.odds - other.odds
    blocks = np.add.reduceat(np.nan_to_num(gains), np.arange(0, CELLS, 8))  # cells are in spatial order
    blocks -= blocks.clip(-8 * _TIE, 8 * _TIE)
    return float(blocks.sum() * abs(blocks.sum()) / (2 * blocks @ blocks + 1e-3))


def _impartial(pairs: Pairs, scaled: bool) -> Term:
    """Even out the channels by their own slopes. Weights from the gaps would favour those that agree by luck."""
    both = np.concatenate(pairs.slopes, axis=2)[0] * np.sqrt(pairs.shares[0])
    scatter = np.einsum("cdn,edn->ce", both, both)
    ridge = (_FAINT * scatter.trace() / len(scatter) + 1e-300) * np.eye(len(scatter))
    even = np.linalg.inv(np.linalg.cholesky(scatter + ridge))
    own, other = (np.tensordot(even, slopes[0], 1)[None] for slopes in pairs.slopes)
    return Term.of(pairs, own, other, 0 * pairs.gaps, 1.0, scaled)


def _poses(scene: Scene, pairs: Pairs) -> float:
    """Return about how many distinct poses overlap as much as this one: places, times turns, times scales."""
    fewer, more = sorted((pairs.source.weights.sum(), pairs.target.weights.sum()))
    apart = max(1 - np.count_nonzero(pairs.trust > _OVER * pairs.trust.max()) * pairs.stride / more, 0.0)
    return (1 + apart**2 * more / _SMEAR) * math.sqrt(fewer + 1) * (1 + 4 * scene.scaled)


def _tested(pairs: Pairs, term: Term, motions: Array) -> tuple[Array, Array]:
    """Return the correlations of all slopes and of those along each motion; also in standard deviations."""
    dimension, rows = pairs.points.shape[1], np.flatnonzero(pairs.trust[0] > 0.05)
    trust, sides = pairs.trust[0, rows], []
    for jacobian in term.own[0].take(rows, axis=2), term.other[0].take(rows, axis=2):
        squares = np.einsum("dcn,dcn->n", jacobian[:dimension], jacobian[:dimension])
        jacobian *= np.sqrt(trust / (squares + squares.mean() + 1e-300))  # or a few edges would be everything
        along = np.tensordot(motions.T, jacobian, 1)
        sides.append(np.concatenate([jacobian[:dimension], along]).reshape(-1, len(rows)))
    own, other = sides
    channels = term.own.shape[2]
    groups = np.maximum(np.arange(len(own)) // channels - dimension + 1, 0)
    members = (groups == np.arange(groups[-1] + 1)[:, None]) * 1.0
    energies = members @ own**2, members @ other**2
    norms = energies[0].mean(axis=1) * energies[1].mean(axis=1) + 1e-300
    correlations = (members @ (own * other).mean(axis=1) / np.sqrt(norms)).clip(0, 0.999)
    probes = np.linspace(0, len(rows) - 1, min(len(rows), _PROBES)).astype(np.intp)
    places = pairs.points[0][:, rows[probes]] / pairs.target.size
    alone = (own @ own.T) * (other @ other.T) / len(rows) ** 3
    shared = _shared_autocovariance(places, own[:, probes], other[:, probes])
    alone, shared = (np.einsum("gi,ij,gj->g", members, part, members) for part in (alone, shared))
    # Features that vary in the same places agree by chance more often than if they were spread evenly.
    bunching = np.maximum((energies[0] * energies[1]).mean(axis=1) / norms, 1.0)
    directed = np.r_[_DIRECTED[0], np.full(motions.shape[1], _DIRECTED[1])]
    variances = np.maximum(directed * (alone + shared), alone * max(_SMEAR / pairs.stride, 1.0))
    counts = norms / (bunching * variances + 1e-300)
    spare = np.maximum(counts - np.r_[len(term.own[0]), np.ones(motions.shape[1])], 0.0)
    return correlations, np.sqrt(-spare * np.log1p(-(correlations**2)))


def _shared_autocovariance(places: Array, own: Array, other: Array) -> Array:
    """Return (F, F): what distinct cells add to the covariance of two unrelated fields' mean products."""
    places = (places - places.mean(axis=1, keepdims=True)).astype(np.float32)
    lengths = (places * places).sum(axis=0)
    squares = lengths[:, None] + lengths - 2 * places.T @ places
    both, size, probes = np.vstack([own, other]).astype(np.float32), len(own), own.shape[1]
    total, inside = np.zeros((size, size)), squares < _LAGS[0]
    for border in *_LAGS[1:], np.inf:
        within = squares < border
        ring, inside = (within ^ inside).astype(np.float32), within
        if pairs := ring.sum():
            sums = both @ ring @ both.T
            total += sums[:size, :size] * sums[size:, size:] / (pairs * probes**2)
    return total
