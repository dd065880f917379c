"""Tell true pairs from lucky ones, and find the noise bound that separates them best.

The measure is the expected number of consensus sets as good as this one among randomly paired rows
(Moisan and Stival 2004). It needs no unit and no share of outliers.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.pairs import square_residuals
from ..losses import LOSSES
from ..transforms import Linear
from .pairs import Pairs
from .reweighting import m_estimate

FEW = 50  # among so few pairs, one outlier spoils every residual and so hides itself
SMALLEST_BOUND = 1e-7  # in radii: smaller residuals are rounding
# Random pairings that measure chance: few, and then many if the call is close.
_SHUFFLED, _CLOSE_CALL = (2048, 65_536), 25
_MARGIN = 2.5  # bounds in root mean square residuals: 4.3 σ in 3-D
_MEANINGFUL = math.log(1e-3)


class Support(NamedTuple):
    """How well a pose is supported.

    Attributes:
        luck: The logarithm of the number of equally good consensus sets that chance would give.
        bound: The noise bound that the residuals of those inliers suggest.
    """

    luck: float
    bound: float

    @property
    def meaningful(self) -> bool:
        return self.luck < _MEANINGFUL


def support(pairs: Pairs, pose: Linear, bound: float = math.inf) -> Support:
    """Weigh the least likely consensus of `pose` among the pairs within `bound`."""
    count, fewest, spent = len(pairs), pairs.fewest, pairs.freedom / pairs.dimension
    squares = pairs.squares(pose)
    squares = np.sort(squares[squares < bound**2]).clip(SMALLEST_BOUND**2)
    # A set that the model fits exactly, whatever the points, says nothing.
    first = max(fewest, math.floor(spent) + 1)
    if len(squares) < first:
        return Support(math.inf, bound)
    sizes = np.arange(1.0, len(squares) + 1)
    sets = np.cumsum(np.log((count + 1 - sizes) / np.where(sizes > fewest, sizes - fewest, sizes)))
    # The fit has shrunk the residuals of a small set.
    unshrunk = sizes / np.maximum(sizes - spent, 1e-9)
    for draws in _SHUFFLED:
        chances = _log_chance(pairs, pose, squares * unshrunk, draws)
        luck = np.where(chances < 0, sets + (sizes - spent) * chances, np.inf)
        best = first - 1 + int(luck[first - 1 :].argmin())
        if not -_CLOSE_CALL < luck[best] < _CLOSE_CALL / 2 or count**2 < draws:
            break
    square = max(_MARGIN**2 * squares[: best + 1].mean() * unshrunk[best], 1.01 * squares[best])
    return Support(float(luck[best]), math.sqrt(square))


def _log_chance(pairs: Pairs, pose: Linear, squares: Array, draws: int) -> Array:
    """Return the log probability that a source row comes within each of `squares` of another's target.

    It is 0 where the probability exceeds a quarter: no consensus is that wide.
    """
    first, second = (_uniform(draws) * [[len(pairs)], [len(pairs) - 1]]).astype(np.intp)
    second += second >= first
    gaps = square_residuals(pairs.source.take(first, axis=0), pairs.target.take(second, axis=0), pose.matrix)
    ranks = np.array([16, 128, draws // 8, draws // 4])
    logs = np.log(np.sort(gaps)[ranks - 1].clip(SMALLEST_BOUND**2))
    # Too low an estimate would pass for evidence among many pairs, so it errs high by two deviations.
    chances = np.log((ranks + 2 * np.sqrt(ranks)) / draws)
    # Below the draws it falls as a power of the distance: 2 on a surface and 3 in a volume.
    power = min(math.log(8) / max(logs[1] - logs[0], 1e-9), pairs.dimension / 2)
    wanted = np.log(squares)
    return np.interp(wanted, logs, chances, right=0) + power * np.minimum(wanted - logs[0], 0)


@cache
def _uniform(draws: int) -> Array:
    return np.random.default_rng(0).random((2, draws))


def settled(pairs: Pairs, pose: Linear) -> tuple[Linear, Support]:
    """Estimate the noise bound and refit on its inliers, in turn, until the bound stands still."""
    found = support(pairs, pose)
    inliers = np.flatnonzero(pairs.squares(pose) < found.bound**2)
    if pairs.fewest < len(inliers) <= FEW:
        closer = m_estimate(pairs.only(inliers), pose, SMALLEST_BOUND, LOSSES["cauchy"]).pose
        if (other := support(pairs, closer)).luck < found.luck:
            pose, found = closer, other
    for _ in range(10):
        pose = pairs.reweighted(pose, found.bound, rounds=2).pose
        last, found = found, support(pairs, pose)
        if not found.bound < 0.95 * last.bound:
            break
    return pose, found
