"""One score for a pose, free of units and point counts. Above 0 it is more than chance gives.

There are three kinds of evidence, and a pose gets the best of them. The weights are rounded from logistic
fits of right against wrong candidates on rooms, objects, streets, terrain and unrelated pairs together.
"""

import math
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from .pairing import COARSE, SHARE, Pairing
from .surfaces import Evidence, weigh

_CLASH_REACH = 8.0  # in cells
# Unrelated outlines and surfaces leave more than this; noisy views of one shape about half of it.
_WHOLE_MISFIT = {2: 0.48, 3: 0.31}
_SURPRISING = 6.0


class Fit(NamedTuple):
    """How two surfaces lie on each other under one pose.

    Attributes:
        whole: The score for one cloud lying wholly on the other.
        partial: The score for a part in common, before the matches that agree are counted.
        cover: The greater of the two clouds' shares that touch the other.
        flaws: The surface that fits badly or passes over the other, as a share of what touches.
        equations: (8, 8) the normal equations, as in `Evidence`.
    """

    whole: float
    partial: float
    cover: float
    flaws: float
    equations: Array

    def shared(self, matches: int) -> float:
        """Return the score for a part in common."""
        return self.partial + 1.6 * math.log(matches + 2)


def fits(pairing: Pairing, poses: Array) -> list[Fit]:
    """Weigh poses (P, D + 1, D + 1) from both clouds' sides."""
    source, target = pairing.views(COARSE)
    forth = weigh(source, target, poses, reach=_CLASH_REACH)
    back = weigh(target, source, np.linalg.inv(poses), reach=_CLASH_REACH)
    own, other, flatness = source.weights.sum(), target.weights.sum(), pairing.flatness(COARSE)
    # The far side of a solid passes over a scan of its near side, so the milder side counts.
    clashing = np.minimum(forth.clashing, back.clashing)
    touching = (forth.touching + back.touching) / 2 + 1
    cover = np.maximum(forth.touching / own, back.touching / other)
    flaws = 0.02 + (2 * clashing + (forth.rough + back.rough) / 2 * flatness**2) / touching
    misfit = flaws + np.hypot(1 - cover, 0.05) + 6 * SHARE[pairing.dimension] / touching
    gain = 1 / SHARE[pairing.dimension]
    partial = (
        np.log(gain * (forth.tight + back.tight) / 2 + 1)
        + 0.7 * np.log(gain * forth.firmness + 1)
        - 1.8 * np.log(gain * clashing + 3)
        - 0.7 * math.log(1.1 - flatness)  # a clean surface agrees less often by chance
        - 11.8
    )
    columns = 3 * np.log(_WHOLE_MISFIT[pairing.dimension] / misfit), partial, cover, flaws
    return list(map(Fit, *(column.tolist() for column in columns), forth.equations))


def promise(evidence: Evidence) -> Array:
    """Rank rough poses from one side's evidence alone."""
    return (
        np.log(evidence.tight + 1)
        + np.log(evidence.firmness + 0.3)
        - np.log(evidence.clashing + evidence.rough + 3) * 1.2
    )


def coincidence_score(surprise: float) -> float:
    """Score the `Contact.surprise` of points that coincide."""
    return 3 * math.log(surprise / _SURPRISING) if surprise > 1 else -math.inf
