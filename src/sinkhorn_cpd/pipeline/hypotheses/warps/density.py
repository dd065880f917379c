"""Even out clouds that are sampled much more densely in some parts than in others.

Transport moves mass, so it would pull the source's surface toward the target's denser parts.
"""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.scan import Scan
from ....kernels.backend import CPU
from ....kernels.bvh import pack, spatial_order
from ....recipes.base import Problem

_FEWEST = 500  # with fewer points, density is mostly chance
_CELLS, _OCCUPANCY = 1500, 12  # the most cells whose points are counted, and their least mean number
_BLUR = 1.5  # in cells
_UNEVEN = 3.0  # the ratio of the densities at the ninth and the first tenth of the cells


def evened(problem: Problem) -> Problem | None:
    """Return the problem with weights that undo uneven sampling, or None if there is none."""
    source, target = _evened(problem.source), _evened(problem.target)
    if source is problem.source and target is problem.target:
        return None
    return replace(problem, source=source, target=target)


def _evened(scan: Scan) -> Scan:
    cloud = scan.pyramid
    if len(cloud) < _FEWEST:
        return scan
    size = cloud.size_for(min(_CELLS, len(cloud) / _OCCUPANCY))
    cells, sigma = cloud.cells(size), _BLUR * size

    def density(points: Array) -> Array:
        at = pack(points)
        weight, room = (
            CPU.sums(at, cells.tiles, w, sigma, 3 * sigma) for w in (cells.weights, np.ones(len(cells)))
        )
        return (weight + 1e-30) / (room + 1e-30)

    low, high = np.quantile(density(cells.points), (0.1, 0.9))
    if high < _UNEVEN * low:
        return scan
    order, weights = spatial_order(cloud.points), np.empty(len(cloud))
    weights[order] = low / 2 / np.maximum(density(cloud.points[order]), low / 2)
    return replace(
        scan, points=cloud.points, weights=weights * (1 if cloud.weights is None else cloud.weights)
    )
