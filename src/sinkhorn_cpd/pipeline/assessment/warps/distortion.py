"""How a transform stretches and folds the source."""

import math
from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....transforms import Linear, Transform
from ..verdict import Doubt, Finding

_FOLDED = 0.01  # the share of the source beyond which folds are a failure
# Most shapes can be pressed onto each other. In nine parts of ten, a true warp stretches no direction this
# many times as much as another, and no part this many times as much as the usual one.
_STRETCH, _AFFINE_STRETCH = 5.0, 15.0


class Distortion(NamedTuple):
    """A transform's derivative at some points.

    Attributes:
        stretches: (N, D) its singular values, or (1, D) for a matrix.
        folded: The share of the points at which it turns space inside out.
    """

    stretches: Array
    folded: float

    @property
    def scale(self) -> float:
        """The usual factor by which lengths change."""
        return math.exp(np.median(np.log(self.stretches).mean(axis=1)))

    @property
    def folds(self) -> list[Finding]:
        """The finding, if there are folds."""
        share = f"{self.folded:.1%}" if self.folded > 1e-3 else "a few"
        reason = f"the warp folds at {share} of the source's points: try a greater smoothness"
        return [Finding(Doubt.CONTRADICTED if self.folded > _FOLDED else Doubt.DISTORTED, reason)] * (
            self.folded > 0
        )

    def strain(self, rows: Array) -> list[Finding]:
        """Return the finding, if the points in these `rows` are stretched beyond belief."""
        linear = len(self.stretches) == 1
        stretches = self.stretches if linear else self.stretches[rows]
        sizes = np.exp(abs(np.log(stretches / self.scale).mean(axis=1)))
        strain = float(np.quantile(np.maximum(stretches[:, 0] / stretches[:, -1], sizes), 0.9))
        reason = f"the source is distorted {strain:.0f}-fold to fit: the shapes differ, or the pose is wrong"
        return [Finding(Doubt.CONTRADICTED, reason)] * (strain > (_AFFINE_STRETCH if linear else _STRETCH))


def distortion(transform: Transform, points: Array, moved: Array | None = None) -> Distortion:
    """Measure a transform at (N, D) points, whose images may be given."""
    slopes = transform.jacobian(points[:1] if isinstance(transform, Linear) else points, moved)
    stretches = np.sqrt(np.linalg.eigvalsh(slopes.transpose(0, 2, 1) @ slopes)[:, ::-1].clip(1e-24))
    mirrored = float(np.mean(np.linalg.det(slopes) < 0))
    return Distortion(stretches, min(mirrored, 1 - mirrored))
