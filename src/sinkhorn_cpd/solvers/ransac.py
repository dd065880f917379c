"""Maximum consensus by random sampling (Fischler and Bolles 1981), with local refits (Chum et al. 2003)."""

import math
from collections.abc import Callable

import numpy as np

from ..cloud import Array
from ..kernels.bvh import pack
from ..kernels.fitting import move
from ..kernels.pairs import best_trial
from .pairs import Estimate, Pairs

ROUNDING = 2e-6  # in radii: the smallest bound that float32 distances can test
_SAMPLE = 2048  # trials are judged on this many pairs
_FIRST_BATCH, _LARGEST_BATCH = 16, 4096
_PROMISING = 0.7  # a sample's consensus is refitted if it is this share of the best, which was refitted
_AFFINE_BATCH = 256

# Takes the smallest consensus of interest and a number of trials; returns the rows of the largest.
Trials = Callable[[int, int], Array]


def ransac(pairs: Pairs, bound: float, trials: int, confidence: float, least: int = 0) -> Estimate:
    """Return the pose with the most pairs within `bound`.

    It stops once a larger consensus, of at least `least` pairs, would have been drawn with `confidence`.
    """
    some, rng = pairs.sample(_SAMPLE), np.random.default_rng(pairs.seed)
    draw = (_affine_trials if pairs.kind == "affine" else _rigid_trials)(some, max(bound, ROUNDING), rng)
    # A rigid trial needs only two inliers: it then finds the third among few candidates.
    drawn = pairs.fewest if pairs.kind == "affine" else 2
    best, most, least = pairs.start, 0, least * len(some) // len(pairs)
    done, needed = 0, math.inf
    while done < min(needed, trials):
        batch = math.ceil(min(max(done, _FIRST_BATCH), _LARGEST_BATCH, needed - done, trials - done))
        rows = draw(max(int(_PROMISING * max(most, least)), pairs.fewest), batch)
        done += batch
        if len(rows):
            pose = some.reweighted(some.only(rows).fit(), bound, rounds=3).pose
            if (size := int(np.count_nonzero(some.squares(pose) < bound**2))) > most:
                best, most = pose, size
        # Half of the samples of inliers are too noisy, or too close together, to find the others.
        hit = (max(most, least) / len(some)) ** drawn / 2
        needed = math.log(1 - confidence) / math.log1p(-hit) if hit else math.inf
    return Estimate(best, done >= needed)


def _rigid_trials(pairs: Pairs, bound: float, rng: np.random.Generator) -> Trials:
    clouds = move(pairs.source, pairs.start.matrix), pairs.target
    data = np.concatenate([pack(points).coords for points in clouds], axis=1)
    scales = np.array(pairs.model.scales) / pairs.start.scale if pairs.kind == "similarity" else np.ones(2)
    flat = pairs.dimension == 2
    return lambda least, trials: best_trial(
        data, len(pairs), flat, bound, scales, least, trials, int(rng.integers(2**63))
    )


def _affine_trials(pairs: Pairs, bound: float, rng: np.random.Generator) -> Trials:
    source = np.column_stack([pairs.source, np.ones(len(pairs))])
    columns, goals = source.T.astype(np.float32), pairs.target.T.astype(np.float32)

    def draw(least: int, trials: int) -> Array:
        best = np.empty(0, np.intp)
        for start in range(0, trials, _AFFINE_BATCH):
            rows = rng.integers(len(pairs), size=(min(_AFFINE_BATCH, trials - start), pairs.fewest))
            rows = rows[abs(np.linalg.det(source[rows])) > 1e-9]
            maps = np.linalg.solve(source[rows], pairs.target[rows]).transpose(0, 2, 1).astype(np.float32)
            gaps = (maps.reshape(-1, pairs.fewest) @ columns).reshape(len(rows), *goals.shape) - goals
            near = np.einsum("ijk,ijk->ik", gaps, gaps) < 2 * bound**2
            sizes = np.count_nonzero(near, axis=1)
            if sizes.max(initial=0) >= max(least, len(best) + 1):
                best = np.flatnonzero(near[sizes.argmax()])
        return best

    return draw
