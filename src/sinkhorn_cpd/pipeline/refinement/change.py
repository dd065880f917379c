"""Find the parts of the overlap that moved by themselves: a slide, a sunken strip, a dent, a bent flange.

Robust losses and counts of inliers both settle on a compromise between moved and stable ground. But change is
coherent. So each patch keeps its normal equations, and regions of them are tried with a shift of their own.
"""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest
from ...recipes.base import Problem
from ..assessment.degeneracy import NullSpace
from .descent import State, advanced, descend
from .equations import Equations
from .patches import Patches
from .residuals import Sample

_FEWEST = 500  # points
_REGIONS = 8  # at most; a bowl is peeled off in several
_NEIGHBOURS = {2: 2, 3: 5}  # of a patch
_COHESION = 1.0  # what a patch pays, in variances, for each neighbour on the other side
_CHANCE = 80.0  # in variances: where nothing moved, the best of all regions seldom gains more
# Where patches scatter more than their noise explains, the scans are distorted. Their worst regions then
# gain up to this much for each patch, and a fit without them is no better.
_DISTORTION = 20.0
_DOUBTFUL = 0.6  # of the gain that would be clear
_BORDERED = 4  # a region of this many patches takes its neighbours with it
_EVEN = 0.45  # of two sides that are nearer than this to a half, either may be the one that moved
_FINALISTS = 12  # of the starting regions


class Change(NamedTuple):
    """What moved, in the target's frame.

    Attributes:
        centres, moved: Of the patches (P, D), and whether each did.
        share: Of the overlap.
        doubt: (K, K) what other readings of the change add to the pose's covariance.
    """

    centres: Array
    moved: Array
    share: float
    doubt: Array

    def holds(self, points: Array) -> Array:
        """Say which (N, D) points are in a patch that moved."""
        return self.moved[nearest(pack(points), pack(self.centres), np.inf)[0]]


class _Split(NamedTuple):
    """A region (P,), the motion of the rest (G,), the region's own shift (D,), and its gain over chance."""

    region: Array
    motion: Array
    shift: Array
    gain: float


def without_change(
    problem: Problem, reach: float, sample: Sample, state: State
) -> tuple[State, Change | None]:
    """Fit a sample again without the parts that moved, and their borders."""
    equations = state.equations
    if equations.trust.sum() < _FEWEST or not state.space.firm.size:
        return state, None
    patches = Patches.of(equations.arms, equations.trust)
    moved, kept, motion, doubts = _regions(equations, state.factor, patches, state.space)
    share = float(patches.masses[moved].sum() / patches.masses.sum())
    change = Change(patches.centres + equations.centre, moved, share, doubts @ doubts.T)
    if not share:
        return state, change if doubts.size else None
    stable = sample._replace(quadrics=sample.quadrics.take(equations.rows[kept[patches.labels]]))
    pose = advanced(problem.model, state.pose, motion, equations)
    refit = descend(problem, pose, reach, stable)
    return (refit._replace(history=state.history + refit.history), change) if refit else (state, None)


def _regions(
    equations: Equations, factor: float, patches: Patches, space: NullSpace
) -> tuple[Array, Array, Array, Array]:
    """Leave out one region after another, for as long as one clearly gains by a shift of its own.

    Returns the patches (P,) that moved, those to keep, the motion (K,) that fits these, and doubts (K, R).
    """
    sums, count = _normal_equations(equations, factor, patches, space), space.firm.shape[1]
    centres, masses = patches.centres, patches.masses
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    near = distances <= np.sort(distances, axis=1)[:, _NEIGHBOURS[centres.shape[1]], None]
    near = (near | near.T) & ~np.eye(len(near), dtype=bool)
    starts, moved, doubts = _starts(centres, distances), np.zeros(len(masses), bool), []
    kept = ~moved
    for _ in range(_REGIONS):
        split = _best_split(
            sums[kept], count, starts[:, kept], near[kept][:, kept].astype(float), masses[kept]
        )
        share = masses[kept][split.region].sum() / masses.sum()
        lost = share + masses[moved].sum() / masses.sum()
        if split.gain < 1 or lost > 0.5:
            if split.gain > _DOUBTFUL:
                doubts.append(space.firm @ (split.motion - _solved(sums[kept], count)))
            break
        if share > _EVEN:
            doubts.append(np.pad(split.shift, (0, len(space.firm) - len(split.shift))))
        region = np.flatnonzero(kept)[split.region]
        moved[region] = True
        inner = kept & ~moved & ~(near[region].any(axis=0) & (len(region) >= _BORDERED))
        kept = inner if masses[inner].sum() > masses[~moved].sum() / 2 else kept & ~moved
    motion = space.firm @ _solved(sums[kept], count)
    return moved, kept, motion, np.reshape(doubts, (-1, len(motion))).T


def _normal_equations(equations: Equations, factor: float, patches: Patches, space: NullSpace) -> Array:
    """Return (P, L, L): each patch's products of the firm motions, a shift and the gap.

    A point is an outlier only beside the others of its patch, so that a patch which moved keeps its weight.
    """
    gaps, variances, labels = equations.gaps, equations.variances, patches.labels
    squares = gaps * gaps / variances
    # The mean logarithm of a squared normal variable is -1.27.
    factors = np.exp(
        np.bincount(labels, equations.trust * np.log(squares + 0.01 * factor)) / patches.masses + 1.27
    )
    factors = np.maximum(factors, factor)[labels]
    weights = equations.weighed(gaps, factors)[0] * factors / factor
    rows = np.vstack([space.firm.T @ equations.jacobian, equations.jacobian[: len(space.centre)], gaps])
    return patches.products(rows * np.sqrt(weights))


def _starts(centres: Array, distances: Array) -> Array:
    """Return (S, P) regions: discs of several sizes round each patch, and slabs across the widest axes."""
    count = len(centres)
    ranks = distances.argsort(axis=1).argsort(axis=1)
    discs = [ranks < 1, ranks[::2] < 0.04 * count, *(ranks[::4] < share * count for share in (0.12, 0.3))]
    axes = np.linalg.eigh(np.cov(centres.T))[1][:, -2:]
    angles = np.arange(12) * np.pi / 12
    places = (
        (np.column_stack([np.cos(angles), np.sin(angles)]) @ (centres @ axes).T)
        .argsort(axis=1)
        .argsort(axis=1)
    )
    slabs = [
        (places >= low * count) & (places < (low + width) * count)
        for width in (0.2, 0.4)
        for low in np.arange(0, 1.01 - width, 0.1)
    ]
    return np.vstack(discs + slabs)


def _solved(sums: Array, count: int) -> Array:
    total = sums.sum(axis=0)
    return -np.linalg.lstsq(total[:count, :count], total[:count, -1], rcond=1e-9)[0]


def _best_split(sums: Array, count: int, regions: Array, near: Array, masses: Array) -> _Split:
    """Improve the likeliest regions by moving patches to the side that explains them, and return the best."""
    total, shifts = sums.sum(axis=0), slice(count, -1)
    inverse = np.linalg.pinv(total[:count, :count], rcond=1e-9, hermitian=True)
    common, blocks = -inverse @ total[:count, -1], sums[:, shifts]
    flat, ridge = (
        blocks.reshape(len(sums), -1),
        1e-7 * np.trace(total[shifts, shifts]) * np.eye(blocks.shape[1]),
    )

    def fitted(regions: Array) -> tuple[Array, Array, Array]:
        own = (regions @ flat).reshape(len(regions), *blocks.shape[1:])
        coupling = own[:, :, :count] @ inverse
        force = own[:, :, -1] + own[:, :, :count] @ common
        stiffness = own[:, :, shifts] - coupling @ own[:, :, :count].transpose(0, 2, 1) + ridge
        shift = -np.linalg.solve(stiffness, force[:, :, None])[:, :, 0]
        return common - np.einsum("sj,sjk->sk", shift, coupling), shift, -np.einsum("sj,sj->s", shift, force)

    regions = regions.astype(float)
    regions = regions[np.argsort(-fitted(regions)[2], kind="stable")[:_FINALISTS]]
    for done in range(5):
        motion, shift, gains = fitted(regions)
        # Along each region's shift: every patch's force after the motion, and its stiffness.
        forces = (shift[:, :, None] * np.c_[motion, 0 * shift, np.ones(len(shift))][:, None]).reshape(
            len(shift), -1
        ) @ flat.T
        stiffness = (shift[:, :, None] * shift[:, None]).reshape(len(shift), -1) @ blocks[
            :, :, shifts
        ].reshape(len(sums), -1).T
        squares = (forces + regions * stiffness) ** 2 / np.maximum(stiffness, 1e-300)
        scatter = np.maximum(np.sort(squares, axis=1)[:, int(0.68 * len(sums))], 1.0)
        if done < 4:
            votes = _COHESION * (2 * regions - 1) @ near
            regions = (votes > (2 * forces + stiffness) / scatter[:, None]).astype(float)
    best = int(gains.argmax())
    region = regions[best] > 0
    if masses[region].sum() > masses.sum() / 2:
        region = ~region
        motion[best], shift[best], _ = (part[0] for part in fitted(1.0 * region[None]))
    chance = _CHANCE + _DISTORTION * region.sum() * min(scatter[best] - 1, 1.0)
    return _Split(region, motion[best], shift[best], float(gains[best] / scatter[best] / chance))
