"""Matches between two postures of a body, from the distances along its surface, which a posture keeps."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ....cloud import Array
from ....geometry.surface_graph import SurfaceGraph
from ....matching.dense import distortion_costs, reduced, squared_distances, transport

_FINE, _COARSE = 1200, 300  # nodes
# Tips of the source, such as hands and the head, and the tips of the target among which they are sought.
_TIPS, _OTHER_TIPS = 5, 7
_ASSIGNMENTS = 8  # of tips to tips: distances cannot tell left from right, for each pair of limbs
# In mean distances: how far a distance from a tip may differ; and the distance over which nodes count as
# related. Far ones are left out since a limb that touches the body shortens them.
_TIP_ERROR, _RELATED = 0.15, 0.5
_BLURS = np.geomspace(0.125, 0.025, 8, dtype=np.float32)  # ε in each step, in mean costs


class Body:
    """A surface at two levels.

    Attributes:
        patches, coarse_patches: The node of `fine` for each of `surface`, and of `coarse` for each of `fine`.
        length: The mean distance along the surface.
        distances, affinities: Between the nodes of `coarse`, in that unit; and from 1 down to 0.
        remoteness: The mean distance from each of those nodes.
    """

    def __init__(self, surface: SurfaceGraph) -> None:
        self.surface = surface
        self.fine, _, self.patches = surface.coarsened(_FINE)
        self.coarse, seeds, self.coarse_patches = self.fine.coarsened(_COARSE)
        distances = self.fine.geodesics(seeds)[:, seeds]
        self.length = float(self.coarse.shares @ distances @ self.coarse.shares)
        self.distances = (distances / self.length).astype(np.float32)
        self.remoteness = self.distances @ self.coarse.shares
        self.affinities = np.exp(-self.distances / np.float32(_RELATED))

    def tips(self, count: int) -> Array:
        """Return nodes that are far from each other and from the middle."""
        tips = [int(self.remoteness.argmax())]
        while len(tips) < count:
            tips.append(int((self.distances[tips].min(axis=0) * self.remoteness).argmax()))
        return np.array(tips)

    def profiles(self, rows: Array) -> Array:
        """Return the share of the area within each of some distances from these nodes."""
        return (self.distances[rows, None] < np.linspace(0.1, 2, 20)[:, None]) @ self.coarse.shares


def geodesic_plans(source: Body, target: Body) -> Iterator[Array]:
    """Yield plans between the coarse nodes, by entropic Gromov-Wasserstein from each likely match of tips."""
    own, other, shares = (
        source.tips(_TIPS),
        target.tips(_OTHER_TIPS),
        (source.coarse.shares, target.coarse.shares),
    )
    choices = np.array(list(permutations(range(_OTHER_TIPS), _TIPS)))
    between = target.distances[np.ix_(other, other)][choices[:, :, None], choices[:, None]]
    errors = abs(between - source.distances[np.ix_(own, own)]).mean(axis=(1, 2))
    errors += abs(target.remoteness[other][choices] - source.remoteness[own]).mean(axis=1)
    errors += 2 * abs(target.profiles(other)[choices] - source.profiles(own)).mean(axis=(1, 2))
    for choice in choices[np.argsort(errors)[:_ASSIGNMENTS]]:
        costs = squared_distances(source.distances[:, own], target.distances[:, other[choice]])
        plan = transport(reduced(costs) / np.float32(_TIPS * _TIP_ERROR**2), *shares, (1, 1), 10)
        for blur in _BLURS:
            costs = distortion_costs(plan, source.affinities, target.affinities)
            plan = transport(costs / (blur * costs.mean() + np.float32(1e-20)), *shares, (1, 1), 8)
        yield plan
