"""The nearest-neighbour family."""

from dataclasses import dataclass, replace
from typing import ClassVar

from ..geometry.pyramid import RATIO
from ..losses import LOSSES, huber_cost
from ..matching.closest import Closest, Cost, Marquardt
from ..protocols import Matcher
from ..schedules import Narrowing
from ..solvers.admm import Sparse
from ..solvers.loop import Solution
from ..transforms import Linear
from .base import Problem
from .options import Checked, finest, length, spacing

_FIRST_REACH = 1.0  # in radii
_EXACT = 5e-5  # in reaches: the last step, if the reach is given and so may be far wider than the residuals
_CELL = 0.3  # in reaches
# The source's cells are this much wider than the target's. On like grids, dense clouds lock cell to cell.
_COARSER = RATIO


@dataclass(frozen=True, kw_only=True)
class _Nearest(Checked):
    max_distance: float | None = None
    voxel: float | None = None
    iterations: int = 300

    rate: ClassVar[float] = 1 / RATIO
    stretch: ClassVar[float] = 1.0
    patience: ClassVar[float] = 0.02
    tolerance: ClassVar[float] = 1e-3

    def descend(self, problem: Problem, matcher: Matcher, reach: float | None = None) -> Solution:
        """Run from coarse to fine as the reach narrows, or on one level if the reach is given."""
        first = length(problem, self.max_distance, reach or _FIRST_REACH * problem.target.radius)
        voxel = length(problem, self.voxel, finest(problem, isinstance(self, PlaneICP)))
        final = length(problem, self.max_distance, max(spacing(problem), voxel))
        cell = _CELL if self.max_distance is None else 0.0
        tolerance = self.tolerance if self.max_distance is None else _EXACT
        schedule = Narrowing(
            final, self.rate, self.iterations, self.patience, cell, voxel, self.stretch, tolerance
        )
        return problem.solve(matcher, schedule, problem.start, max(first, final), _COARSER)


@dataclass(frozen=True, kw_only=True)
class ICP(_Nearest):
    """Iterative closest point (Besl and McKay 1992), with trimming and robust losses.

    Attributes:
        max_distance: The furthest that a pair may be apart, in the target's unit. By default it starts at the
            target's radius and narrows with the residuals, from coarse cells to fine.
        voxel: The target's narrowest cell, in its unit. By default only very large clouds are thinned.
        loss: "truncated" (plain squares), "huber", "cauchy", "geman-mcclure" or "tukey", scaled to the reach.
        trim: The share of the source, furthest first, to leave out.
    """

    name = "icp"
    models: ClassVar[tuple[str, ...]] = ("rigid", "similarity", "affine")
    choices: ClassVar = {"loss": LOSSES}
    cost: ClassVar[Cost] = "point"
    rate, stretch, patience, tolerance = RATIO**-2, 8.0, 0.02, 1e-3

    loss: str = "tukey"
    trim: float = 0.0

    def run(self, problem: Problem, reach: float | None = None) -> Solution:
        return self.descend(problem, Closest(LOSSES[self.loss], self.trim, self.cost), reach)

    def polish(self, problem: Problem, pose: Linear, error: float) -> Solution:
        """Refine a pose that is right to within about `error`."""
        return self.run(replace(problem, given=pose, guessed=True), 3 * error)


@dataclass(frozen=True, kw_only=True)
class PlaneICP(ICP):
    """ICP on the distance from the target's tangent planes (Chen and Medioni 1992).

    Its options are as for `ICP`.
    """

    name = "icp-plane"
    models = ("rigid",)
    cost: ClassVar[Cost] = "plane"
    stretch, patience, tolerance = 1.0, 0.04, 3e-3


@dataclass(frozen=True, kw_only=True)
class GICP(PlaneICP):
    """Generalised ICP, plane to plane (Segal, Haehnel and Thrun 2009).

    Its options are as for `ICP`.
    """

    name = "gicp"
    cost = "planes"


@dataclass(frozen=True, kw_only=True)
class LMICP(_Nearest):
    """Levenberg–Marquardt on the Huber distance from the target (Fitzgibbon 2003).

    Its options are as for `ICP`.
    """

    name = "lm-icp"

    def run(self, problem: Problem) -> Solution:
        return self.descend(problem, Marquardt(Closest(LOSSES["huber"]), huber_cost))


@dataclass(frozen=True, kw_only=True)
class SparseICP(_Nearest):
    """ICP on the ℓp norm of the residuals, by ADMM (Bouaziz, Tagliasacchi and Pauly 2013).

    Attributes:
        power: p, below 1. The smaller it is, the less an outlier counts and the slower the descent.
    """

    name = "sparse-icp"
    stretch, patience, tolerance = 8.0, 0.01, 3e-4

    power: float = 0.4

    def run(self, problem: Problem) -> Solution:
        sparse = replace(problem, model=Sparse(problem.model, self.power), given=problem.start, guessed=True)
        return self.descend(sparse, Closest(LOSSES["truncated"]))
