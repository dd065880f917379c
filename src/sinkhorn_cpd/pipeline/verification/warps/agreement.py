"""How well a warped source agrees with the target, in numbers that have no unit."""

import math
from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....kernels.backend import CPU
from ....kernels.bvh import Tiles, pack
from ....matching.slack import seen_directions, usual_ratio
from ....models.elastic import Deformation
from ....models.shape import Instance
from ....recipes.base import Problem
from ....transforms import Transform
from ...warp import CELL

_COVERED = 0.15, 0.5  # the relative densities between which a cell comes to count as covered


class Agreement(NamedTuple):
    """Both clouds, blurred alike and compared.

    Attributes:
        source, target: The share of each that the other covers.
        offset: Within those parts, the root mean square distance between the shapes, in widths of the blur.
        contrast: There, the typical logarithm of the ratio of the densities.
    """

    source: float
    target: float
    offset: float
    contrast: float

    @property
    def score(self) -> float:
        """The log odds, up to a constant, that this is the right warp among several of one pair.

        The weights are a logistic fit to trials on warped outlines and surfaces: whole, cut and cluttered.
        Shrinking is a cheap way to cover the source, so the target's share counts most.
        """
        cover = 18 * math.log(self.target + 0.01) + 6 * math.log(max(self.source, self.target) + 0.01)
        return cover - 22 * math.log(self.offset) - 8.4 * math.log(self.contrast)


def agreement(
    problem: Problem,
    pose: Deformation | Instance | Transform,
    scale: float,
    width: float,
    across: bool = False,
) -> Agreement:
    """Compare the clouds under a blur of this `width`, with the source under a pose of about this `scale`.

    Within a few spacings, sampling shifts a blur along a surface. If `across`, that does not count.
    """
    source, target = problem.source.pyramid.at(CELL * width / scale), problem.target.pyramid.at(CELL * width)
    moved = pack(pose.apply(source.points)), source.weights / source.weights.sum()
    fixed = target.tiles, target.weights / target.weights.sum()
    (own, *first), (other, *second) = (
        _side(*a, *b, width, across) for a, b in ((moved, fixed), (fixed, moved))
    )
    return Agreement(own, other, *np.sqrt(np.multiply(first, second)).tolist())


def _side(
    cloud: Tiles, shares: Array, other: Tiles, others: Array, width: float, across: bool
) -> list[float]:
    own, own_means, _ = CPU.moments(cloud, cloud, shares, width, 3.5 * width)
    sums, means, _ = CPU.moments(cloud, other, others, width, 3.5 * width)
    ratios = sums / (own + 1e-30)
    ratios /= usual_ratio(ratios, shares)
    covered = shares * ((ratios - _COVERED[0]) / (_COVERED[1] - _COVERED[0])).clip(0, 1)
    if not (cover := float(covered.sum())):
        return [0.0, 1.0, 1.0]
    offsets = (means - own_means) / width
    seen = (
        np.einsum("nij,nj->ni", seen_directions(cloud.points, 2 * width, CPU), offsets) if across else offsets
    )
    squares = np.minimum(np.einsum("ni,ni->n", seen, offsets), 1)
    contrast = covered @ np.log(np.log(ratios + 1e-3) ** 2 + 3e-3) / cover
    return [cover, math.sqrt(covered @ squares / cover + 1e-3), math.exp(contrast / 2)]
