"""Poses from triangles of neighbouring points that both clouds hold: stems, beads, stars and marks.

Triangles of like shape meet in a hash table, and are ranked by how well the points round them agree. The
best are then fitted to ever more points, while the rest drop out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid
from ...kernels.fitting import move
from ...kernels.simd import WIDTH
from ...kernels.triangles import frame_triangles, match_triangles
from ..hypothesis import Ranked
from ..refinement.growth import distinct, fit_each, grow
from ..scene import Kind, Scene
from ..verification.coincidence import MEANINGFUL, coincidence


class _Pass(NamedTuple):
    """One attempt. The hash cells are as wide, and so as tolerant of noise, as the budget allows."""

    anchors: int  # tried in both clouds, if the smaller lies within the larger
    neighbours: int  # of an anchor that may be corners
    comparisons: int  # the budget, which large clouds raise in proportion
    seeds: int  # the matches that are fitted


_PASSES = _Pass(32, 5, 10_000, 48), _Pass(200, 7, 100_000, 128), _Pass(600, 11, 600_000, 384)
_PROPORTION = 20_000  # points that double the budget
_CROWDED = 16  # times the usual number of triangles in a hash cell; on a lattice, one cell holds all
_BLOCK = 16_384  # triangles framed at once
_FEW_TRIANGLES, _MOST_TRIANGLES = 2000, 4_000_000  # of the larger cloud in one pass
_ABSENT = 1e4  # in radii: where the neighbours that a tiny cloud lacks are put


class _Stars(NamedTuple):
    """Anchors with their neighbours: `rows` (A, K), `offsets` (A, 3, 16) and guessed `places` (A, 3)."""

    rows: Array
    offsets: Array
    places: Array


def triangles(scene: Scene, ranked: Ranked, mirror: bool = False, effort: int = len(_PASSES)) -> Array:
    clouds = scene.problem.source.pyramid, scene.problem.target.pyramid
    # On a lattice all triangles are alike, and only a copy or the way its points stray can show.
    effort = 1 if scene.kind is Kind.LATTICE else effort
    return constellations(
        *clouds, scene.scaled, np.linalg.det(scene.upright(mirror)) < 0, scene.neighbourhood, effort
    )


def some_triangles(scene: Scene, ranked: Ranked) -> Array:
    return triangles(scene, ranked, effort=1)


def mirrored_triangles(scene: Scene, ranked: Ranked) -> Array:
    return np.empty(0) if scene.problem.guessed else triangles(scene, ranked, True)


def constellations(
    source: Pyramid,
    target: Pyramid,
    scaled: bool = False,
    mirror: bool = False,
    near: tuple[Array, float, float] | None = None,
    effort: int = len(_PASSES),
) -> Array:
    """Return distinct homogeneous poses (P, D + 1, D + 1), the likeliest first; none beyond 3-D.

    Args:
        scaled: Whether the poses are similarities, of any scale.
        mirror: Whether they are mirror images.
        near: A guess, how far from it a point may lie in the target's frame, and the largest angle to it.
        effort: The most passes, of 3. Each takes several times as long as the last; the first finds copies.
    """
    dimension = source.dimension
    found = np.empty((0, dimension + 1, dimension + 1))
    guess, reach, angle = near or (np.eye(dimension + 1), math.inf, math.inf)
    if dimension > 3 or min(len(source), len(target)) < 3:
        return found
    if len(source) > len(target):
        back = (np.linalg.inv(guess), reach / math.hypot(*guess[:-1, 0]), angle) if near else None
        return np.linalg.inv(constellations(target, source, scaled, mirror, back, effort))
    own, other = (np.random.default_rng(0).permutation(len(cloud)) for cloud in (source, target))
    if near:
        moved = move(source.points, guess)
        own = own[_within(moved[own], target.points, reach)]
        other = other[_within(target.points[other], moved, reach)]
    for attempt in _PASSES[: effort if len(own) and len(other) else 0]:
        pairs = attempt.anchors * max(len(own), len(other))
        indexed = min(len(own), math.isqrt(pairs))
        small = _stars(source, own[:indexed], guess, mirror)
        large = _stars(target, other[: pairs // indexed], np.eye(dimension + 1), False)
        budget = attempt.comparisons * (1 + len(other) / _PROPORTION)
        rows, partners = _matches(small, large, attempt, budget, dimension == 2, scaled, reach)
        if not len(rows):
            continue
        poses = fit_each(source.points[rows], target.points[partners], np.ones(rows.shape), scaled, mirror)
        poses = grow(source, target, poses, source.points[rows].mean(axis=1), scaled)
        found = np.concatenate([found, poses[_angles(poses, guess) <= angle]])
        if len(found):
            log_nfas = np.array([coincidence(source, target, pose, scaled).log_nfa for pose in found])
            found = found[np.argsort(log_nfas, kind="stable")]
            if log_nfas.min() < 2 * MEANINGFUL or len(target) <= attempt.neighbours + 1:
                break
    return found[distinct(source, found)]


def _within(points: Array, others: Array, reach: float) -> Array:
    return ((points >= others.min(axis=0) - reach) & (points <= others.max(axis=0) + reach)).all(axis=1)


def _angles(poses: Array, guess: Array) -> Array:
    turns = poses[:, :-1, :-1] @ guess[:-1, :-1].T
    traces = np.trace(turns, axis1=1, axis2=2) / np.linalg.norm(turns[:, 0], axis=1)
    return np.arccos(((traces - len(guess) + 3) / 2).clip(-1, 1))


def _stars(cloud: Pyramid, anchors: Array, guess: Array, mirror: bool) -> _Stars:
    points, dimension = cloud.points, cloud.dimension
    rows = cloud.tree.query(points[anchors], min(WIDTH, len(cloud)))[1]
    offsets, places = np.zeros((len(rows), 3, WIDTH), np.float32), np.zeros((len(rows), 3))
    offsets[:, 0] = _ABSENT
    offsets[:, :dimension, : rows.shape[1]] = (points.take(rows, axis=0) - points[anchors, None]).swapaxes(
        1, 2
    )
    offsets[:, 0] *= -1 if mirror else 1
    places[:, :dimension] = move(points[anchors], guess)
    return _Stars(rows, offsets, places)


def _corners(stars: _Stars, neighbours: int, both_ways: bool) -> Array:
    """Return pairs of lanes, the further first; for few points the other way too, lest noise swap them."""
    lanes = range(1, min(neighbours + 1, stars.rows.shape[1]))
    return np.array([(i, j) for i in lanes for j in lanes if j < i or (both_ways and j > i)])


def _framed(offsets: Array, corners: Array, *options: Any) -> tuple[Array, Array]:
    keys = np.empty(len(offsets) * len(corners), np.int64)
    framed = np.empty((len(keys), 3, WIDTH), np.float32)
    frame_triangles(offsets, corners, *options, keys, framed)
    return keys, framed


def _matches(
    small: _Stars, large: _Stars, attempt: _Pass, budget: float, flat: bool, scaled: bool, reach: float
) -> tuple[Array, Array]:
    """Return the rows (S, 3) in both clouds of the triangles whose stars agree best."""
    own = _corners(small, attempt.neighbours, len(small.rows) < WIDTH)
    other = _corners(
        large, min(attempt.neighbours, math.isqrt(2 * _MOST_TRIANGLES // len(large.rows))), False
    )
    # Few triangles are each tried several times, on parts of a cell, so that symmetric rivals are seen.
    parts = min(1 + _FEW_TRIANGLES // (len(large.rows) * len(other)), len(small.rows))
    streamed = len(large.rows) * len(other)
    # Shapes fill the unit disc, or half of it in 3-D, and the logarithms of sizes a span of about 1.
    share = budget / (len(small.rows) * len(own) * streamed)
    cell = min((share * (3 if flat else 1.5)) ** (1 / (3 - scaled)), 2.0)
    keys, table = _framed(small.offsets, own, cell, flat, scaled)
    slots = 4 * len(keys) + 1
    keys = np.where(keys < 0, slots, keys % slots)
    order = np.argsort(keys, kind="stable")
    table, places = table[order], small.places[order // len(own)]
    counts = np.bincount(keys, minlength=slots + 1)
    starts = np.cumsum(counts) - counts
    spans = np.column_stack([starts, starts + np.minimum(counts, int(_CROWDED * (1 + budget / streamed)))])
    spans[slots] = 0
    other, cuts = other.repeat(parts, axis=0), (np.arange(parts)[:, None] + (0, 1)) / parts
    partners, scores = np.empty(streamed * parts, np.int64), np.empty(streamed * parts)
    for start in range(0, len(large.rows), step := _BLOCK // len(other)):
        keys, framed = _framed(large.offsets[start : start + step], other, cell, flat, scaled)
        block = slice(start * len(other), (start + step) * len(other))
        here = large.places[start : start + step].repeat(len(other), axis=0)
        span = spans.take(np.where(keys < 0, slots, keys % slots), axis=0)
        if parts > 1:
            span = span[:, :1] + (np.diff(span) * np.resize(cuts, span.shape)).astype(np.int64)
        match_triangles(framed, here, span, table, places, reach, partners[block], scores[block])
    best = np.argpartition(-scores, min(attempt.seeds, len(scores) - 1))[: attempt.seeds]
    best = best[scores[best] > 0]
    return _rows(small, own, order[partners[best]]), _rows(large, other, best)


def _rows(stars: _Stars, corners: Array, triangles: Array) -> Array:
    anchors, pairs = np.divmod(triangles, len(corners))
    return stars.rows[anchors[:, None], np.pad(corners, ((0, 0), (1, 0)))[pairs]]
