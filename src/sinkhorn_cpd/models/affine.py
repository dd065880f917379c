"""Affine fits, with landmarks."""

from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..protocols import Matches, State
from ..transforms import Linear
from .rigid import Landmarks

# A direction in which the source spreads this much less than in its widest keeps the map that it has.
_UNSEEN = 1e-10


@dataclass(frozen=True, eq=False)
class Affine:
    """Any linear map and a shift.

    Attributes:
        scales: The least and the greatest stretch. Flattening always lowers the cost of a poor match, so
            without a bound the source could collapse.
    """

    landmarks: Landmarks | None = None
    scales: tuple[float, float] = (0.0, np.inf)
    locks: None = None

    def fit(self, state: State, matches: Matches) -> Linear:
        return self.solve(state.source.points, matches, state.pose)

    def allowed(self, pose: Linear) -> Linear:
        """Return `pose`: nothing is locked."""
        return pose

    def solve(self, points: Array, matches: Matches, pose: Linear) -> Linear:
        """Return the weighted least-squares fit that is nearest to `pose`."""
        if self.landmarks is not None:
            points, matches = self.landmarks.joined(points, matches)
        weights, size = matches.weights / matches.weights.sum(), points.shape[1]
        centre = weights @ points
        features = np.column_stack([points - centre, np.ones(len(points))])
        weighted, pulls = features.T * weights, matches.goals - pose.apply(points)
        if matches.precision is None:
            step = np.linalg.lstsq(weighted @ features, weighted @ pulls, _UNSEEN)[0]
        else:
            products = (weighted.T[:, :, None] * features[:, None]).reshape(len(points), -1)
            sums = products.T @ matches.precision.reshape(len(points), -1)
            matrix = sums.reshape(size + 1, size + 1, size, size).transpose(0, 2, 1, 3)
            force = weighted @ np.einsum("nij,nj->ni", matches.precision, pulls)
            step = np.linalg.lstsq(matrix.reshape(force.size, -1), force.ravel(), _UNSEEN)[0].reshape(
                -1, size
            )
        linear = pose.linear + step[:-1].T
        left, stretches, right = np.linalg.svd(linear)
        if stretches[-1] < self.scales[0] or stretches[0] > self.scales[1]:
            linear = left * stretches.clip(*self.scales) @ right
        return Linear.from_parts(linear, pose.apply(centre) + step[-1] - linear @ centre)
