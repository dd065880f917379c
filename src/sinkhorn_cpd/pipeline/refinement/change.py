"""Leave out what moved by itself: a slide, a sunken strip, a dent, a bent flange.

Robust losses and counts of inliers both settle on a compromise between moved and stable ground. But change is
coherent. So each patch keeps its normal equations, and regions of them are tried with a shift of their own.
"""

import numpy as np

from ...cloud import Array
from ...recipes.base import Problem
from .descent import State, advanced, descend
from .patches import Change
from .regions import Ground, Split
from .samples import Sample

_FEWEST = 500  # points
_REGIONS = 8  # at most; a bowl is peeled off in several
_CHANCE, _AGAIN = 80.0, 50.0  # in variances: what a first region must gain, and a further one
_SECOND = 200.0  # and what one must gain that shows only without another
_DOUBTFUL = 0.7  # of that. Where nothing moved, the best of all regions seldom gains more
# Where patches scatter more than their noise explains, the scans are distorted. Their worst regions then
# gain up to this much for each patch, and a fit without them is no better.
_DISTORTION = 20.0
_EVEN = 0.45  # of two sides that are nearer than this to a half, either may be the one that moved
_CALM, _DISTORTED = 1.2, 1.4  # that scatter, over what the noise explains
_COHERENT, _CAP = (
    1.8,
    6.0,
)  # the patches' mean squared force, over that of independent errors; the most of one


def coherent(state: State) -> bool:
    """Say whether neighbours' errors are alike, as where a part moved or the scans are distorted."""
    equations, found = state.equations, state.residuals
    forces = equations.weighed(equations.gaps, state.factor)[0] * found.distances[equations.rows]
    sums = equations.patches.sums(
        np.vstack([equations.jacobian[: len(equations.centre)] * forces, forces**2])
    )
    ratios = (sums[:, :-1] ** 2).sum(axis=1) / (sums[:, -1] + 1e-300)
    return bool(np.minimum(ratios, _CAP).mean() > _COHERENT)


def without_change(problem: Problem, reach: float, state: State) -> State:
    """Leave out one region after another, while one clearly gains by a shift of its own, and fit the rest."""
    equations, firm = state.equations, state.space.firm
    if equations.trust.sum() < _FEWEST or not firm.size:
        return state
    patches = equations.patches
    ground = Ground(_normal_equations(state), patches.centres, patches.masses)
    moved, kept, doubt, distorted = (
        ground.masses < 0,
        ground.masses >= 0,
        np.zeros((len(firm), len(firm))),
        False,
    )
    splits: list[Split] = []
    for _ in range(_REGIONS):
        split = ground.best_split(kept)
        if split is None:
            break
        share, scatter, chance = (
            ground.masses @ split.region,
            split.scatter,
            _AGAIN if moved.any() else _CHANCE,
        )
        clear = split.gain > chance + _DISTORTION * split.region.sum() * np.clip(scatter - 1, 0, 1)
        if not clear and scatter > _CALM and (first := _one_of_two(ground, split, kept)):
            split, share, clear = first, ground.masses @ first.region, True
        if not clear or share + ground.masses @ moved > 0.5:
            other = firm @ (split.motion - ground.motion(kept))
            doubt += np.outer(other, other) * (split.gain > _DOUBTFUL * chance)
            for earlier in splits if clear else ():  # over half has moved, so the wrong side may have gone
                doubt[: len(earlier.shift), : len(earlier.shift)] += np.outer(earlier.shift, earlier.shift)
            distorted = scatter > _DISTORTED and split.gain < _SECOND
            break
        other = np.pad(split.shift, (0, len(firm) - len(split.shift)))
        doubt += np.outer(other, other) * (share > _EVEN)
        moved, kept = moved | split.region, ground.without(split, kept)
        splits.append(split)
    for split in splits:
        kept = ground.without_flanks(split, kept)
    motion = ground.motion(kept)
    if splits:
        moved = ground.filled(moved, kept, motion)
    change = Change(patches.centres + equations.centre, moved, float(ground.masses @ moved), doubt, distorted)
    if not moved.any():
        return state._replace(change=change)
    stable = Sample(state.sample.quadrics.take(equations.rows[kept[patches.labels]]), state.sample.swapped)
    pose = advanced(problem.model, state.pose, firm @ motion, equations)
    return state.then(descend(problem, pose, reach, stable))._replace(change=change)


def _one_of_two(ground: Ground, split: Split, kept: Array) -> Split | None:
    """Return a region without which another is clear and the rest is calm. Each hides the other."""
    for _ in range(2):
        second = ground.best_split(kept & ~split.region)
        if second is None:
            return None
        if second.scatter < _CALM and second.gain > _SECOND:
            return split
        split = second
    return None


def _normal_equations(state: State) -> Array:
    """Return (P, L, L): each patch's products of the firm motions, a shift and the gap.

    A point is an outlier only beside the others of its patch, so that a patch which moved keeps its weight.
    """
    equations, factor = state.equations, state.factor
    gaps, patches, jacobian = equations.gaps, equations.patches, equations.jacobian
    logs = equations.trust * np.log(gaps * gaps / equations.variances + 0.01 * factor)
    # The mean logarithm of a squared normal variable is -1.27.
    factors = np.maximum(np.exp(np.bincount(patches.labels, logs) / patches.masses + 1.27), factor)[
        patches.labels
    ]
    weights = equations.weighed(gaps, factors)[0] * factors / factor
    rows = np.vstack([state.space.firm.T @ jacobian, jacobian[: len(equations.centre)], gaps])
    return patches.products(rows * np.sqrt(weights))
