"""What a last fit returns."""

from collections.abc import Callable
from dataclasses import dataclass

from ...cloud import Array
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace
from .descent import State
from .residuals import Residuals


@dataclass(frozen=True, eq=False)
class Fitted:
    """A pose with what the fit learnt about it, in the working frames.

    Attributes:
        history: The residuals' scale after each step.
        covariance: Computes the covariance of the rigid motions about the source's moved origin.
        inliers: Computes whether each of the source's points agrees with the pose, and did not move.
        overlap: The share of the source that lies on the target.
        rmse: The root mean square distance of that share from the target.
        tolerance: The usual distance within which a point counts as lying on it.
        null_space: The motions that the data leave open.
        residuals: Of a quick sample of the cloud that was fitted, under the pose.
        moved: The share of the overlap that moved by itself, and was left out.
        state: From which a fit of more points can go on.
    """

    pose: Linear
    converged: bool
    history: tuple[float, ...]
    covariance: Callable[[], Array]
    inliers: Callable[[], Array]
    overlap: float
    rmse: float
    tolerance: float
    null_space: NullSpace | None = None
    residuals: Residuals | None = None
    moved: float = 0.0
    state: State | None = None

    @property
    def degenerate(self) -> bool:
        """Whether the data leave any motion open."""
        return self.null_space is not None and self.null_space.free.size > 0
