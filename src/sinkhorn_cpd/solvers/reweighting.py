"""Robust fits by reweighted least squares: M-estimation, and graduated non-convexity."""

import math
from collections.abc import Callable

import numpy as np

from ..cloud import Array
from ..losses import Loss
from ..transforms import Linear
from .pairs import Estimate, Pairs

_MEDIANS = 2.0  # the width of an M-estimator that is still far from its optimum, in median residuals
_ROUNDS = 100
_GROWTH = 1.4  # of the control parameter μ in each step, as Yang et al. have it


def m_estimate(pairs: Pairs, pose: Linear, bound: float, loss: Loss) -> Estimate:
    """Descend `loss` with a width that follows the median residual, but is at least `bound`."""
    last = math.inf
    for _ in range(_ROUNDS):
        squares = pairs.squares(pose)
        square = max(_MEDIANS**2 * np.partition(squares, len(squares) // 2)[len(squares) // 2], bound**2)
        if abs(square - last) < 1e-3 * square:
            return Estimate(pose)
        pose, last = pairs.fit(loss(squares / square), pose), square
    return Estimate(pose, False)


def graduate(pairs: Pairs, bound: float, surrogate: Callable[[Array, float], Array]) -> Linear:
    """Follow the optimum from a `surrogate` so wide that it is convex, down to one `bound` wide."""
    pose = pairs.fit()
    ratios = pairs.squares(pose) / bound**2
    excess = 2 * ratios.max() - 1  # the squared width, less 1
    while excess > 0.1:
        shares = surrogate(ratios, math.sqrt(1 + excess))
        if np.count_nonzero(shares) < pairs.fewest:
            break
        pose = pairs.fit(shares, pose)
        ratios = pairs.squares(pose) / bound**2
        # Widths that no pair is near change nothing, as between a far stray and the rest.
        excess = min(excess / _GROWTH, 2 * ratios.max(where=ratios < 1 + excess, initial=0) - 1)
    return pose
