"""A penalty on scale and shear that falls with σ (Gold et al. 1998)."""

from dataclasses import dataclass

import numpy as np

from ..kernels.fitting import move, procrustes
from ..protocols import Matcher, Matches, State, moved_by
from ..transforms import Linear


@dataclass(frozen=True)
class Restrained:
    """Draws the goals of `inner` toward their rigid fit, so that wide matches cannot flatten an affine map.

    Attributes:
        rest: The pose whose strain costs nothing, however it is turned.
        width: The σ at which strain counts as much as the residuals.
    """

    inner: Matcher
    rest: Linear
    width: float

    def match(self, state: State, previous: Matches | None) -> Matches:
        matches = self.inner.match(state, previous)
        if not matches.weights.any():
            return matches
        points = moved_by(self.rest, state.source.points)
        rigid = procrustes(points, matches.goals, matches.weights, np.eye(points.shape[1] + 1), False)
        penalty = (state.sigma / self.width) ** 2
        return matches._replace(goals=(matches.goals + penalty * move(points, rigid)) / (1 + penalty))
