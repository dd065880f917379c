"""The verdict on a fit to paired rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...cloud import Array
from ...kernels.fitting import mean_square_gap, move
from ...losses import LOSSES
from ...models.motion import NAMES
from ...recipes.features import Teaser
from ...recipes.paired import Fit, Paired, Robust
from ...solvers.chance import FEW, SMALLEST_BOUND, settled, support
from ...solvers.loop import Solution
from ...solvers.pairs import Pairs
from ...solvers.ransac import ransac
from ...solvers.reweighting import m_estimate
from ...transforms import Linear
from .pair_degeneracy import free_motions, pair_covariance
from .verdict import REFUTING, Doubt, Finding, Outcome

_UNRELATED = 0.35  # in radii: a larger root mean square residual is no fit at all
_WRONG = 0.05  # in radii: a pose that outliers have pulled this far has failed
_TAIL = 3.2  # in median residuals: Gaussian noise in 3-D gets there once in 40,000 pairs
_RIVAL, _BETTER = 0.7, 1.5  # another pose with these shares of the inliers is as good, and clearly better
_LEVEL = 0.999  # of the test against chance. Tied poses share it as their confidence
_CHECKED = 1024  # pairs on which a least-squares fit is compared with others

Objection = tuple[Doubt, str, Linear | None]  # with the pose that raises it, if there is one


def solve_pairs(pairs: Pairs, method: Paired, bound: float | None, allow_mirror: bool) -> tuple[Fit, Outcome]:
    """Fit the pairs and judge the fit."""
    fit = method.fit(pairs, bound)
    doubts = _doubts(pairs, method, fit)
    mirror = _mirror(pairs, method, fit, bound, bool(doubts) or allow_mirror)
    if mirror and allow_mirror:
        pairs = pairs.mirrored()
        fit = mirror if isinstance(method, Robust) else method.fit(pairs, bound)
        doubts = _doubts(pairs, method, fit)
    elif mirror:
        doubts = [(Doubt.CONTRADICTED, "a mirror image would fit: swap an axis back, or allow mirrors", None)]
    squares = pairs.squares(fit.pose)
    weights = pairs.weights * (squares < fit.bound**2) if fit.bound < math.inf else pairs.weights
    mass = weights.sum()
    rmse = math.sqrt(weights @ squares / mass) if mass else math.nan
    failed = any(doubt in REFUTING for doubt, _, _ in doubts)
    spatial = pairs.dimension in NAMES and mass > 0
    inliers = replace(pairs, weights=weights)
    weak = free_motions(inliers, fit.pose, rmse) if spatial and not failed else ()
    if weak:
        doubts.insert(0, (Doubt.DEGENERATE, f"the pairs leave the pose free: {'; '.join(weak)}", None))
    alternatives = () if weak else (*fit.alternatives, *(pose for _, _, pose in doubts if pose))
    findings = tuple(Finding(doubt, reason) for doubt, reason, _ in doubts)
    free = np.count_nonzero(pairs.model.locks.free) if pairs.model.locks else pairs.freedom
    return fit, Outcome(
        Solution(fit.pose, [], fit.converged),
        findings,
        0.0 if failed else _LEVEL / (1 + max(len(alternatives), len(doubts))),
        overlap=np.count_nonzero(weights) / len(pairs),
        rmse=rmse,
        tolerance=fit.bound,
        alternatives=alternatives,
        weak_directions=weak,
        covariance=partial(pair_covariance, inliers, fit.pose, rmse)
        if spatial and pairs.kind != "affine" and inliers.equations > free
        else None,
    )


def _doubts(pairs: Pairs, method: Paired, fit: Fit) -> list[Objection]:
    if isinstance(method, Robust):
        return _consensus_doubts(pairs.evidence, method, fit)
    doubts = _residual_doubts(pairs, fit.pose)
    if fit.certificate and not fit.certificate.certified:
        doubts.append(
            (Doubt.WEAK_EVIDENCE, "the duality gap is open, so a better pose cannot be ruled out", None)
        )
    if fit.alternatives:
        doubts.append((Doubt.RIVALS, f"{len(fit.alternatives) + 1} poses fit the pairs equally well", None))
    return doubts


def _consensus_doubts(pairs: Pairs, method: Robust, fit: Fit) -> list[Objection]:
    """Is the consensus more than chance, and is it the only one?"""
    squares = pairs.squares(fit.pose)
    size = int(np.count_nonzero(squares < fit.bound**2))
    if size == len(pairs):
        return _unrelated(pairs, squares)
    if not support(pairs, fit.pose, fit.bound).meaningful:
        hint = "" if method.name in ("ransac", "teaser") else "; ransac and teaser stand more outliers"
        return [
            (Doubt.NO_EVIDENCE, f"the pairs agree on this pose no more than they would by chance{hint}", None)
        ]
    rest, least = pairs.only(np.flatnonzero(squares > 4 * fit.bound**2)), math.ceil(_RIVAL * size)
    if len(rest) < max(least, pairs.fewest + 1):
        return []
    found = (
        method.search(rest, fit.bound)
        if isinstance(method, Teaser)
        else ransac(rest, fit.bound, 50_000, 0.9, least)
    )
    rival = rest.reweighted(found.pose, fit.bound, rounds=2).pose
    other = int(np.count_nonzero(rest.squares(rival) < fit.bound**2))
    if other < least or not support(rest, rival, fit.bound).meaningful:
        return []
    doubt = Doubt.CONTRADICTED if other > _BETTER * size else Doubt.RIVALS
    return [(doubt, f"another pose fits {other / size:.0%} as many pairs", rival)]


def _unrelated(pairs: Pairs, squares: Array) -> list[Objection]:
    ratio = math.sqrt(pairs.weights @ squares / pairs.weights.sum()) / pairs.radius
    if ratio < _UNRELATED:
        return []
    reason = (
        f"the residuals are {ratio:.2g} times the points' radius: the rows do not match, or many are false"
    )
    if pairs.kind == "rigid" and pairs.precision is None:
        scaled = replace(
            pairs,
            kind="similarity",
            model=replace(pairs.model, scaled=True, locks=None, scales=(0, math.inf)),
        )
        pose = scaled.fit()
        if scaled.squares(pose).mean() < (_UNRELATED / 2) ** 2 * pairs.target.var(axis=0).sum():
            reason = f"the target is {pose.scale:.4g} times as large: check the units, or fit a similarity"
    return [(Doubt.NO_EVIDENCE, reason, None)]


def _residual_doubts(pairs: Pairs, pose: Linear) -> list[Objection]:
    """Does a least-squares pose fit, and would it stay where it is without the worst pairs?"""
    squares = pairs.squares(pose)
    if (doubts := _unrelated(pairs, squares)) or pairs.precision is not None:
        return doubts
    some = pairs.sample(_CHECKED)
    median = np.sort(some.squares(pose))[len(some) // 2]
    if len(pairs) <= pairs.fewest or (len(pairs) > FEW and squares.max() <= _TAIL**2 * median):
        return []
    some = some.distinct()
    robust, found = settled(some, m_estimate(some, pose, SMALLEST_BOUND, LOSSES["cauchy"]).pose)
    shift = math.sqrt(
        mean_square_gap(move(some.source, robust.matrix), move(some.source, pose.matrix), some.weights)
    )
    if shift < found.bound or not found.meaningful:
        return []
    count = np.count_nonzero(pairs.squares(robust) > found.bound**2)
    reason = f'outliers pull the fit ({count} of {len(pairs)} pairs): the method "ransac" leaves them out'
    return [(Doubt.CONTRADICTED if shift > _WRONG * pairs.radius else Doubt.RIVALS, reason, robust)]


def _mirror(pairs: Pairs, method: Paired, fit: Fit, bound: float | None, wanted: bool) -> Fit | None:
    """Return the fit of the other handedness, if it is clearly better. Flat sets fit both alike.

    Unless it is `wanted`, a costly search is made only on a sign of one.
    """
    if pairs.kind == "affine" or pairs.model.locks or (pairs.precision is not None and not wanted):
        return None
    if not isinstance(method, Robust):
        some = pairs.sample(_CHECKED)
        pose = some.mirrored().fit() if pairs.precision is None else method.fit(some.mirrored(), None).pose
        own, other = (some.weights @ some.squares(one) / some.weights.sum() for one in (fit.pose, pose))
        margin = 1.5 + 20 / max(some.equations - some.freedom, 1)
        return Fit(pose) if margin**2 * max(other, SMALLEST_BOUND**2) < own else None
    some, other_side = pairs.evidence, pairs.evidence.mirrored()
    inliers = some.squares(fit.pose) < fit.bound**2
    # A proper pose fits one slab of a mirrored set, and the mirror image of that pose fits it all.
    pose = other_side.reweighted(other_side.fit(inliers), fit.bound, rounds=4).pose
    own = support(some, fit.pose, fit.bound)
    if not wanted and np.count_nonzero(some.squares(pose) < fit.bound**2) < inliers.sum():
        return None
    mirror = method.fit(pairs.mirrored(), bound)
    found = support(some, mirror.pose, mirror.bound)
    return mirror if found.meaningful and found.luck < min(_BETTER * own.luck, own.luck - 10) else None
