"""TEASER (Yang, Shi and Carlone 2020): a maximum clique, then scale, rotation and translation in turn."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..cloud import Array
from ..kernels.clique import maximum_clique
from ..kernels.graph import consistency_graph, triangle_counts
from ..losses import graduated_truncated
from ..models.rigid import Rigid
from ..transforms import Linear
from .pairs import MOST_EVIDENCE, Estimate, Pairs
from .ransac import ROUNDING
from .reweighting import graduate

# A larger sample is drawn only if the clique in the last was small.
_SAMPLES = 1500, 6000, 2 * MOST_EVIDENCE
_ENOUGH = 20
# In bounds. Two true pairs can be off by both their bounds, but seldom are, and a stricter graph has fewer
# cliques by chance.
_SLACKS = 2.0, 0.8
_BUDGET = 3e8  # operations on words: about a tenth of a second
_ANCHORS, _SCALES = 96, 6
_CHORDS = 1024


def teaser(pairs: Pairs, bound: float) -> Estimate:
    """Return the pose of the largest set of pairs whose distances agree in both clouds.

    It has not `converged` if that set is small, and the search could not rule out a larger one in its time.
    """
    bound = max(bound, ROUNDING)
    scales = _likely_scales(pairs.sample(_SAMPLES[0]), bound) if pairs.kind == "similarity" else [1.0]
    best, gain = Estimate(pairs.start), 0.0
    for size in _SAMPLES:
        some = pairs.sample(size)
        for slack, scale in product(_SLACKS, scales):
            rows, sure = _clique(some, scale, slack * bound, _BUDGET / len(scales))
            if len(rows) < pairs.fewest:
                continue
            pose = pairs.reweighted(_decoupled(some.only(np.sort(rows)), bound), bound, rounds=2).pose
            if (own := np.maximum(1 - pairs.squares(pose) / bound**2, 0).sum()) > gain:
                best, gain = Estimate(pose, sure), own
            if gain * len(some) > _ENOUGH * len(pairs) and gain > len(rows) / 2:
                return best
        if some is pairs:
            break
        scales = [best.pose.scale if gain else scales[0]]
    return best


def _clique(pairs: Pairs, scale: float, tolerance: float, budget: float) -> tuple[Array, bool]:
    source, target = pairs.source * scale, pairs.target
    order = np.argsort(-triangle_counts(consistency_graph(source, target, tolerance, apart=0)), kind="stable")
    graph = consistency_graph(source[order], target[order], tolerance, apart=0)
    rows, exact = maximum_clique(graph, budget / 100)
    # A large clique is no accident, and proving that none has one more row would not change the pose.
    if not exact and len(rows) < 2 * _ENOUGH:
        rows, exact = maximum_clique(graph, budget)
    return order[rows], exact or len(rows) >= 2 * _ENOUGH


def _decoupled(clique: Pairs, bound: float) -> Linear:
    """Solve on chords between the pairs, which no translation changes, and whose lengths no rotation does."""
    count = len(clique)
    first, second = np.triu_indices(count, 1) if count**2 <= 2 * _CHORDS else _some_chords(count, clique.seed)
    source, target = (points[second] - points[first] for points in (clique.source, clique.target))
    scale = 1.0
    if clique.kind == "similarity":
        lengths = np.linalg.norm(source, axis=1)
        scale = truncated_mean(np.linalg.norm(target, axis=1) / lengths, 2 * bound / lengths)[0]
    # With each chord in both directions, the centroids are 0 and only a rotation is fitted.
    source, target = scale * np.vstack([source, -source]), np.vstack([target, -target])
    chords = replace(clique, source=source, target=target, weights=np.ones(len(source)), model=Rigid())
    linear = scale * graduate(chords, 2 * bound, graduated_truncated).linear
    shifts = clique.target - clique.source @ linear.T
    return Linear.from_parts(
        linear, np.array([truncated_mean(s, np.full(count, bound))[0] for s in shifts.T])
    )


def _some_chords(count: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    first = rng.integers(count, size=_CHORDS)
    return first, (first + rng.integers(1, count, _CHORDS)) % count


def _likely_scales(pairs: Pairs, bound: float) -> list[float]:
    """Let the chords from each of some pairs vote: those from a true pair agree far more than the rest."""
    votes, (low, high) = [], pairs.model.scales
    for anchor in np.random.default_rng(pairs.seed).permutation(len(pairs))[:_ANCHORS]:
        a, b = (np.linalg.norm(points - points[anchor], axis=1) for points in (pairs.source, pairs.target))
        usable = (a * low < b) & (b < a * high) & (b > 4 * bound)
        if usable.any():
            # On a logarithmic axis, so that small scales gather no more votes by chance than large ones.
            votes.append(truncated_mean(np.log(b[usable] / a[usable]), bound / b[usable]))
    logs: list[float] = []
    for value, _ in sorted(votes, key=lambda vote: -vote[1]):
        if all(abs(value - other) > bound / 2 for other in logs):
            logs.append(value)
    return np.exp(logs[:_SCALES] or [0.0]).tolist()


def truncated_mean(values: Array, bounds: Array) -> tuple[float, float]:
    """Return the x that minimises Σ min(((x - value) / bound)², 1), and how far that lies below their number.

    The set of values in reach changes only at the ends of their intervals, so one sweep tries every set.
    """
    origin = values[len(values) // 2]
    values, weights = values - origin, bounds**-2.0
    order = np.argsort(np.concatenate([values - bounds, values + bounds]))[:-1]
    terms = np.array([np.ones(len(values)), weights, weights * values, weights * values**2])
    size, mass, first, second = np.cumsum(np.hstack([terms, -terms]).take(order, axis=1), axis=1)
    mass = np.where(size > 0, mass, np.inf)
    gains = size - (second - first**2 / mass)
    best = gains.argmax()
    return float(origin + first[best] / mass[best]), float(gains[best])
