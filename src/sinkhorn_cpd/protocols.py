"""What the three parts of a method exchange.

For any plan Γ ≥ 0, let w_m be the mass of source row m and b_m the Γ-weighted mean of the targets. Then
Σ Γ_mn |x_n - T(y_m)|² = Σ w_m |b_m - T(y_m)|² + S, where S does not depend on T. So a matcher returns
(w, b, S), a model solves one weighted least-squares fit, and a schedule updates σ and says when to stop.
Everything here is in the working frames, where the clouds have about unit radius.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .cloud import Array
from .geometry.cells import Cells
from .kernels.backend import Backend
from .kernels.fitting import mean_square_gap, move
from .transforms import Linear


class State(NamedTuple):
    """Where one iteration starts.

    Attributes:
        source, target: The clouds at this iteration's resolution.
        pose: The present `Transform` of the source.
        moved: (M, D) the source's points under it.
        sigma: The matching width.
    """

    source: Cells
    target: Cells
    pose: Any
    moved: Array
    sigma: float
    iteration: int
    backend: Backend


class Matches(NamedTuple):
    """Where each source cell should go.

    Attributes:
        weights: (M,) the masses w; their overall size has no meaning.
        goals: (M, D) the means b.
        scatter: S / Σw, the mean squared distance of the targets from their means.
        precision: (M, D, D) the metric of each residual for a surface-aware cost, or None for identities.
        memory: Whatever the matcher wants back in the next iteration.
    """

    weights: Array
    goals: Array
    scatter: float = 0.0
    precision: Array | None = None
    memory: Any = None

    def variance(self, moved: Array) -> float:
        """Return the plan's mean squared residual for each axis, with the source at `moved`."""
        return (mean_square_gap(self.goals, moved, self.weights) + self.scatter) / moved.shape[1]


class Matcher(Protocol):
    def match(self, state: State, previous: Matches | None) -> Matches:
        """Match the moved source. `previous` is the last result on the same cells, if there is one."""


class Model(Protocol):
    def fit(self, state: State, matches: Matches) -> Any:
        """Return the `Transform` that takes `state.source.points` nearest to the goals."""


class Schedule(Protocol):
    @property
    def iterations(self) -> int:
        """The most iterations to run."""

    @property
    def relaxation(self) -> float:
        """Each step goes this many times as far as its fit; above 1, slow descents take fewer steps."""

    def cell_size(self, sigma: float) -> float:
        """Return the widest cells to work on at this σ; 0 for the points themselves."""

    def advance(self, state: State, matches: Matches, moved: Array) -> tuple[float, bool]:
        """Return the next σ and whether to stop, now that the fit has put the source at `moved`."""


def moved_by(pose: Any, points: Array) -> Array:
    """Apply a transform to float64 points, by the quickest way."""
    return move(points, np.ascontiguousarray(pose.matrix)) if isinstance(pose, Linear) else pose.apply(points)
