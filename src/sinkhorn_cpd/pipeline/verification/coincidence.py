"""Do two clouds hold the very same points? An a-contrario test (Moisan and Stival 2004), in any dimension.

By chance, (nearest / second nearest distance) ** spread is uniform, however the density varies. Samples of
one grid or one scanner also coincide, but go on doing so when moved by a step of their own pattern; such
moved copies serve as controls.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...geometry.lattice import quantum
from ...geometry.pyramid import FEW, Pyramid, sample_rows
from ...kernels.bvh import Tiles, pack
from ...kernels.fitting import move
from ...kernels.neighbours import two_nearest

SAMPLE = 1024
SAME_POINT = 3.0  # in root mean square gaps: 4.2 σ in 2-D, and 3 σ if all the noise lies along one axis
MEANINGFUL = math.log(1e-3)  # the log NFA below which points count as coinciding
RESOLUTION = 1e-6  # in radii: float32 resolves no smaller distance
_SORTED = 20_000  # sorting a larger cloud costs more than it saves on one sample
_REACH = 3.0  # in spacings
_EVEN = 1.4  # the second nearest of evenly spaced points is up to this much further than by chance
_CONTROLS, _FITTED = 384, 3  # steps sought, and the control's matches that choosing the step may cause
_CONTROL = 2.0  # a control may miss half of what chance gives, at the edges and through noise in the step
# A pattern explains gaps this many times smaller than its control's. On a surface the control also leaves
# the surface where that curves, so there it says less about the noise.
_EXPLAINED_FILLED, _EXPLAINED = 3.0, 30.0
# A scanner that rounds its ranges may repeat this share of its points exactly; and this share of a curve,
# even if that is too rough for a control to show the beams.
_REPEATED, _REPEATED_CURVE = 0.8, 0.25


@dataclass(frozen=True, eq=False)
class Coincidence:
    """The points that coincide under a pose, within a sample of the cloud that has fewer.

    Attributes:
        log_nfa: The logarithm of the number of poses under which chance, or a shared sampling pattern, would
            bring as many points as close together.
        noise: Their root mean square distance in the target's frame; infinite if there are none.
        points, partners: (C, D) the pairs, in the source's frame and in the target's.
        weights: (C,) the weight of each pair.
        share: The part of the sample that coincides.
        copy: Whether the clouds are the same set of points, to within rounding.
    """

    log_nfa: float
    noise: float
    points: Array
    partners: Array
    weights: Array
    share: float = 0.0
    copy: bool = False

    @property
    def meaningful(self) -> bool:
        return self.log_nfa < MEANINGFUL

    @property
    def log_odds(self) -> float:
        """That the pose is no accident. Even odds lie at one false alarm in 30 searches.

        A copy has at least even odds: it may be only a grid that two views fill.
        """
        return min(max(MEANINGFUL / 2 - self.log_nfa, 0.0 if self.copy else -30.0), 30.0)

    @property
    def probability(self) -> float:
        return 1 / (1 + math.exp(-self.log_odds))


class _Contacts(NamedTuple):
    """The queries (K,) that have a reference in reach, the most distinctly near first."""

    queries: Array
    rows: Array
    distances: Array
    seconds: Array
    chances: Array  # that a random point lies as near; 1 where a nearer query has taken the reference


def coincidence(
    source: Pyramid, target: Pyramid, pose: Array, scaled: bool = False, sample: int = SAMPLE
) -> Coincidence:
    """Weigh a homogeneous `pose`, as the best of all rigid motions, or of all similarities if `scaled`."""
    swapped = len(source) > len(target)
    small, large = (target, source) if swapped else (source, target)
    probes = _sample(small, sample)
    moved = move(probes.points, np.linalg.inv(pose) if swapped else pose)
    found = _contacts(moved, large)
    dimension = small.dimension
    turns = dimension * (dimension - 1) / 2 + scaled
    spent = 1 + turns / dimension  # the points' worth of coordinates that the pose has fitted
    tests = math.log(len(large) * len(moved)) + turns / dimension * math.log(len(large if scaled else small))
    log_chance, count = _least_likely(found.chances, spent, max(dimension, 3))
    if not count:
        return Coincidence(math.inf, math.inf, moved[:0], moved[:0], np.empty(0))
    noise = math.sqrt(np.mean(found.distances[:count] ** 2))
    if log_chance + tests < 0:
        # Rounded coordinates meet exactly, or not at all.
        rounding = min(quantum(small) * math.hypot(*pose[:-1, 0]) ** (1 - 2 * swapped), quantum(large)) / 2
        rounded = np.minimum(_EVEN * rounding / found.seconds, 1) ** large.local_spread
        chances = np.maximum(np.maximum(found.chances, rounded), _explained(found, large))
        log_chance = _least_likely(np.sort(chances), spent, max(dimension, 3))[0]
    same = found.distances <= SAME_POINT * max(noise, RESOLUTION / 10)
    copy = len(source) == len(target) and noise < RESOLUTION and np.count_nonzero(same) == len(moved)
    same[same] = firsts(found.rows[same])
    own, other = probes.points[found.queries[same]], _tiles(large).points[found.rows[same]]
    return Coincidence(
        log_chance + tests,
        noise * (math.hypot(*pose[:-1, 0]) if swapped else 1),
        *((other, own) if swapped else (own, other)),
        probes.weights[found.queries[same]],
        len(own) / len(moved),
        bool(copy),
    )


def _sample(cloud: Pyramid, size: int) -> Cells:
    if len(cloud) <= size:
        return cloud.cells(0)
    if (_sample, size) not in cloud.derived:
        rows = sample_rows(len(cloud), size)
        weights = None if cloud.weights is None else cloud.weights[rows]
        cloud.derived[_sample, size] = Cells(cloud.points[rows], weights, 0.0)
    return cloud.derived[_sample, size]


def _tiles(cloud: Pyramid) -> Tiles:
    if len(cloud) <= _SORTED or cloud.has(0):
        return cloud.cells(0).tiles
    if _tiles not in cloud.derived:
        cloud.derived[_tiles] = pack(cloud.points)
    return cloud.derived[_tiles]


def neighbours(queries: Array, cloud: Pyramid) -> tuple[Array, Array, Array, Array, Array]:
    """Look up (K, D) points in a cloud.

    Returns:
        The nearest point's number, or -1 if none is in reach; that point; its distance; the second
        nearest's distance; and the chance that a random query lies as distinctly near to one point.
    """
    tiles = _tiles(cloud)
    reach = float(np.ptp(cloud.points, axis=0).max()) if len(cloud) < FEW else _REACH * cloud.spacing
    rows, _, seconds = two_nearest(pack(queries), tiles, reach)
    partners, seconds = tiles.points.take(rows, axis=0), np.sqrt(seconds).clip(RESOLUTION)
    gaps = partners - queries
    distances = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
    chances = np.minimum(_EVEN * np.maximum(distances, RESOLUTION) / seconds, 1) ** cloud.local_spread
    return rows, partners, distances, seconds, chances


def _contacts(queries: Array, cloud: Pyramid) -> _Contacts:
    rows, _, distances, seconds, chances = neighbours(queries, cloud)
    order = np.flatnonzero(rows >= 0)
    order = order[np.argsort(chances[order])]
    chances[order[~firsts(rows[order])]] = 1.0
    order = order[np.argsort(chances[order], kind="stable")]
    return _Contacts(order, rows[order], distances[order], seconds[order], chances[order])


def firsts(rows: Array) -> Array:
    """Return whether each number is the first of its value."""
    first = np.zeros(len(rows), bool)
    first[np.unique(rows, return_index=True)[1]] = True
    return first


def _least_likely(chances: Array, spent: float, fewest: int) -> tuple[float, int]:
    """Return the log probability and the size of the least likely set among sorted `chances`."""
    count = len(chances)
    sizes = np.arange(1.0, np.count_nonzero(chances < 1) + 1)
    if len(sizes) < fewest:
        return math.inf, 0
    chances = chances[: len(sizes)]
    logs = np.cumsum(np.log((count + 1 - sizes) / sizes)) + (sizes - spent) * np.log(chances)
    logs += (count - sizes) * np.log1p(-np.minimum(chances, sizes / (count + 1)))
    logs[chances * count >= sizes] = 0.0  # no more than expected
    best = fewest - 1 + int(logs[fewest - 1 :].argmin())
    return float(logs[best]), best + 1


def _explained(found: _Contacts, cloud: Pyramid) -> Array:
    """Return for each contact the chance that the cloud's own pattern there brings a point as near."""
    points = _tiles(cloud).points
    rows, first = np.unique(found.rows, return_index=True)
    picks = np.linspace(0, len(rows) - 1, _CONTROLS).round().astype(np.intp)
    rows, reaches = rows[picks], found.seconds[first[picks], None]
    others = neighbours(points[rows] + 1.5 * reaches * _directions(cloud.dimension), cloud)[0]
    pairs = np.unique((rows.astype(np.int64) * len(points) + others)[(others >= 0) & (others != rows)])
    if len(pairs) < 2:
        return np.zeros(len(found.rows))
    rows, others = np.divmod(pairs, len(points))
    steps, here = points[rows] - points[others], points[np.union1d(rows, others)]
    # One step for all finds lattices, however rough. The few pairs that gave the step are bound to match.
    control = _contacts(here + _commonest(steps), cloud).chances
    shares = _CONTROL * np.arange(len(control)) / len(here)
    usable = (np.arange(len(control)) >= _FITTED) & (control < 1)
    slopes = np.append(np.maximum.accumulate((usable * shares / control)[::-1])[::-1], 0)
    ranks = np.searchsorted(control, found.chances)
    chances = np.maximum(slopes[ranks] * found.chances, np.append(0, usable * shares)[ranks])
    # A step for each finds scan lines and rasters, however they bend.
    lines = _contacts(points[rows] + steps, cloud)
    log_chance, count = _least_likely(lines.chances, 0, 3)
    if log_chance < 2 * MEANINGFUL:
        filled = cloud.local_spread > cloud.dimension - 0.5
        factor, least = (_EXPLAINED_FILLED, 0.0) if filled else (_EXPLAINED, _REPEATED)
        gaps = np.sort(lines.distances[:count])
        ranks = np.searchsorted(gaps, factor * np.maximum(found.distances, RESOLUTION / 3))
        chances = np.maximum(chances, _CONTROL * ranks / len(rows)).clip(least)
    return chances.clip(_REPEATED_CURVE if cloud.local_spread < 1.5 else 0, 1)


@cache
def _directions(dimension: int) -> Array:
    vectors = np.random.default_rng(0).normal(size=(_CONTROLS, dimension))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _commonest(steps: Array) -> Array:
    """Return the mode of the vectors (K, D), by mean shift from the densest of a few."""
    squares = np.einsum("ij,ij->i", steps, steps)
    modes = steps[:: 1 + len(steps) // 24]
    for _ in range(4):
        lengths = np.einsum("ij,ij->i", modes, modes)[:, None]
        weights = (1 - (squares + lengths - 2 * modes @ steps.T) / (lengths / 4)).clip(0)
        best = weights[weights.sum(axis=1).argmax()]
        modes = (best @ steps / best.sum())[None]
    return modes[0]
