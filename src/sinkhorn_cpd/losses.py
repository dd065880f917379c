"""Robust losses, each as the weight that it gives a residual in reweighted least squares.

Every loss takes `ratios`: squared residuals over the square of a bound, the largest residual of a true pair.
That is Tukey's constant, and the other widths stand to it as they do at 95 % efficiency.
"""

from collections.abc import Callable

import numpy as np

from .cloud import Array

HUBER = 1.345 / 4.685
_CAUCHY = 2.385 / 4.685
_GEMAN_MCCLURE = 3.787 / 4.685

Loss = Callable[[Array], Array]

LOSSES: dict[str, Loss] = {
    "truncated": lambda ratios: (ratios < 1).astype(np.float64),
    "huber": lambda ratios: HUBER / np.sqrt(np.maximum(ratios, HUBER**2)),
    "cauchy": lambda ratios: 1 / (1 + ratios / _CAUCHY**2),
    "geman-mcclure": lambda ratios: np.square(1 / (1 + ratios / _GEMAN_MCCLURE**2)),
    "tukey": lambda ratios: np.square(1 - np.minimum(ratios, 1)),
}


def huber_cost(ratios: Array) -> Array:
    """Return Huber's loss itself, which is `ratios` where they are small."""
    return np.where(ratios < HUBER**2, ratios, 2 * HUBER * np.sqrt(ratios) - HUBER**2)


def graduated_truncated(ratios: Array, width: float) -> Array:
    """Return the weights of a surrogate that reaches to `width` > 1 bounds, and at 1 is the truncated loss.

    The control parameter of Yang et al. (2020) is μ = 1 / (width² - 1).
    """
    return np.clip((width / np.sqrt(np.maximum(ratios, 1e-300)) - 1) / (width**2 - 1), 0, 1)


def graduated_geman_mcclure(ratios: Array, width: float) -> Array:
    """Return the weights of the Geman–McClure loss widened `width` times, so that μ = width²."""
    return np.square(1 / (1 + ratios / width**2))
