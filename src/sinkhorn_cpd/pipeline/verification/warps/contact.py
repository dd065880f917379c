"""What a warp leaves unexplained in each cloud, and how it strains the source along itself."""

from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....recipes.base import Problem
from ....transforms import Transform

_CELLS = 2000
_APART = 1.5  # in cells: a cell with nothing of the other cloud this near is unexplained
_GAP = 2.4  # the same in spacings; random samples leave narrower gaps
_FORK = 0.35  # in radii: unexplained parts of both clouds this near each other branch off one place
# Beyond these, a warp of independent samples is in doubt. Specimens of one species differ by a strain of
# about 0.04, and unrelated shapes can be pressed together with 0.3.
FORKED, STRAINED = 0.005, 0.22


class Contact(NamedTuple):
    """Shares of area, and strains as logarithms of the change of length against the usual one.

    Attributes:
        source, target: What the other cloud does not explain.
        forked: The smaller of the two shares that lie near such a part of the other. A view that ends leaves
            only one cloud unexplained there, but a limb in the wrong place leaves both.
        strain, worst_strain: The mean, and what a twentieth of the explained part exceeds.
    """

    source: float
    target: float
    forked: float
    strain: float
    worst_strain: float


def contact(problem: Problem, transform: Transform) -> Contact:
    from scipy.spatial import KDTree

    source, target = problem.source.pyramid, problem.target.pyramid
    cells = source.cells(size := source.size_for(_CELLS))
    if len(cells) < 2:  # two places may share a cell
        cells = source.cells(0)
    moved, near = (
        transform.apply(cells.points),
        KDTree(cells.points).query(cells.points, min(7, len(cells)))[1],
    )
    before, after = (
        np.linalg.norm(at[near[:, 1:]] - at[:, None], axis=2) + 1e-12 for at in (cells.points, moved)
    )
    stretches = np.log(after / before)
    scale = float(np.exp(usual := np.median(stretches)))
    others = target.cells(size := max(scale * size, target.dense_spacing))
    shares = [one.presence / one.presence.sum() for one in (cells, others)]
    clouds = moved, others.points
    apart = max(_APART * size, _GAP * target.dense_spacing, _GAP * scale * source.dense_spacing)
    lost = [_further(clouds[k], clouds[1 - k], apart) for k in (0, 1)]
    radius = max(_FORK * scale * problem.source.radius, 2 * apart)
    solid = [clouds[k][lost[k] & (one.presence > 0.5)] for k, one in enumerate((cells, others))]
    forked = min(shares[k][lost[k]] @ ~_further(clouds[k][lost[k]], solid[1 - k], radius) for k in (0, 1))
    strains = np.sqrt(((stretches - usual) ** 2).mean(axis=1))[~lost[0] | lost[0].all()]
    return Contact(
        *(
            float(x)
            for x in (
                shares[0] @ lost[0],
                shares[1] @ lost[1],
                forked,
                strains.mean(),
                np.quantile(strains, 0.95),
            )
        )
    )


def _further(points: Array, others: Array, radius: float) -> Array:
    from scipy.spatial import KDTree

    return np.isinf(KDTree(others).query(points, distance_upper_bound=radius)[0])
