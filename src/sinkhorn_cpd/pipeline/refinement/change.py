"""Leave out what moved by itself: a slide, a sunken strip, a dent, a bent flange.

Robust losses and counts of inliers both settle on a compromise between moved and stable ground. But change is
coherent. So each patch keeps its normal equations, and regions of them are tried with a shift of their own.
"""

import numpy as np

from ...cloud import Array
from ...recipes.base import Problem
from .descent import State, advanced, descend
from .patches import Change
from .regions import best_split, starting_regions

_FEWEST = 500  # points
_REGIONS = 8  # at most; a bowl is peeled off in several
_NEIGHBOURS = {2: 2, 3: 5}  # of a patch
_BORDERED = 4  # a region of this many patches takes its neighbours with it
_DOUBTFUL = 0.6  # of the gain that would be clear
_EVEN = 0.45  # of two sides that are nearer than this to a half, either may be the one that moved
_DISTORTED = 1.3  # the patches' scatter beside the best region, over what their noise explains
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
    patches, sums = equations.patches, _normal_equations(state)
    centres, masses = patches.centres, patches.masses / patches.masses.sum()
    squares = sum((axis[:, None] - axis) ** 2 for axis in centres.T)
    near = squares <= np.sort(squares, axis=1)[:, [_NEIGHBOURS[centres.shape[1]]]]
    near = 1.0 * ((near | near.T) & ~np.eye(len(near), dtype=bool))
    starts, moved, kept = 1.0 * starting_regions(centres, squares), masses < 0, masses >= 0
    doubt = np.zeros((len(firm), len(firm)))
    for _ in range(_REGIONS):
        split = best_split(sums[kept], starts[:, kept], near[kept][:, kept], masses[kept], centres.shape[1])
        scatter = split.scatter if split else 1.0
        if split is None:
            break
        region = np.flatnonzero(kept)[split.region]
        if split.gain < 1 or masses[region].sum() + masses[moved].sum() > 0.5:
            other = firm @ (split.motion - _solved(sums[kept], firm.shape[1]))
            doubt += np.outer(other, other) * (split.gain > _DOUBTFUL)
            break
        other = np.pad(split.shift, (0, len(firm) - len(split.shift)))
        doubt += np.outer(other, other) * (masses[region].sum() > _EVEN)
        moved[region], kept[region] = True, False
        inner = kept & ~(near[region].any(axis=0) & (len(region) >= _BORDERED))
        kept = inner if masses[inner].sum() > masses[~moved].sum() / 2 else kept
    change = Change(
        centres + equations.centre, moved, float(masses[moved].sum()), doubt, scatter > _DISTORTED
    )
    if not moved.any():
        return state._replace(change=change)
    stable = state.sample._replace(quadrics=state.sample.quadrics.take(equations.rows[kept[patches.labels]]))
    pose = advanced(problem.model, state.pose, firm @ _solved(sums[kept], firm.shape[1]), equations)
    return state.then(descend(problem, pose, reach, stable))._replace(change=change)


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


def _solved(sums: Array, count: int) -> Array:
    total = sums.sum(axis=0)
    return -np.linalg.lstsq(total[:count, :count], total[:count, -1], rcond=1e-9)[0]
