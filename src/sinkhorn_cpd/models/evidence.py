"""How much the matches and the landmarks weigh against the prior of a deformable model."""

from dataclasses import dataclass

from ..geometry.pyramid import Pyramid
from .rigid import Landmarks

# In radii of the target.
_LANDMARK_ERROR = 0.01
_BLUR = 0.005  # each unit of smoothness above 1 ignores misfits of this size


@dataclass(frozen=True, eq=False)
class Evidence:
    """Points within σ of each other tell the same story, so they count as one observation.

    That makes the balance the same for a thousand points and a million, and takes a warp from stiff to
    supple as σ falls.

    Attributes:
        most: The number of points in the smaller cloud.
        radius: The target's.
    """

    source: Pyramid
    most: int
    radius: float
    smoothness: float = 1.0
    landmarks: Landmarks | None = None

    def strength(self, sigma: float) -> float:
        """Return the precision of all the matches together."""
        count = min(self.source.count_at(max(sigma, self.source.spacing / 4)), self.most)
        blur = _BLUR * self.radius * max(self.smoothness - 1, 0)
        return count / (sigma**2 + blur**2) / self.smoothness**2

    @property
    def landmark_strength(self) -> float:
        """The precision of one landmark."""
        return (_LANDMARK_ERROR * self.radius * self.smoothness) ** -2
