"""Whether points lie on a regular grid."""

import numpy as np

from .pyramid import Pyramid

_EXACT = 1e-7  # in radii: smaller differences are the arithmetic's


def quantum(cloud: Pyramid) -> float:
    """Return the step to which the first two coordinates were rounded, or 0 if they show none."""
    if quantum not in cloud.derived:
        gaps = np.diff(np.sort(cloud.sample[:, :2], axis=0), axis=0).ravel()
        gaps = np.sort(gaps[gaps > _EXACT])
        remainders = np.diff(gaps, prepend=0)
        step = remainders[remainders > _EXACT].min(initial=1.0)
        multiples = gaps[:32] / step
        cloud.derived[quantum] = float(step) * bool(abs(multiples - multiples.round()).max(initial=0) < 0.02)
    return cloud.derived[quantum]
