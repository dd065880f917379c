"""Methods built on optimal transport, besides Sinkhorn-CPD."""

import math
from dataclasses import dataclass

from ..matching.restrained import Restrained
from ..matching.transport import Partial, Softassign, Unbalanced
from ..solvers.loop import Solution
from .annealing import Annealing
from .base import Problem
from .options import length, spacing

_REACH = 1.0  # in spacings
_STIFF = 0.5  # in radii: the σ at which the strain of an affine map counts as much as its residuals


@dataclass(frozen=True, kw_only=True)
class RPOT(Annealing):
    """Partial optimal transport under a falling ε (Qin, Zhang, Liu and Chen 2022).

    Attributes:
        mass: The largest share of either cloud that is matched.
        sigma, final_sigma: The first and the last √(ε / 2), in the target's unit.
        rate: The factor by which ε falls in each iteration.
    """

    name = "rpot"
    dimensions = None

    mass: float = 0.8
    rate: float = 0.9

    def run(self, problem: Problem) -> Solution:
        return self.anneal(problem, problem.featured(Partial(self.mass)), math.sqrt(self.rate))


@dataclass(frozen=True, kw_only=True)
class RobOT(Annealing):
    """Robust optimal transport, fitted to its barycentric targets (Shen et al. 2021).

    Attributes:
        sigma, final_sigma: The first and the last blur √ε, in the target's unit. Give both the same value
            for one fixed blur.
        reach: √ρ, the distance beyond which mass is rather lost than moved, in the target's unit.
    """

    name = "robot"
    models = ("rigid", "affine")
    dimensions = None
    last, patience = 0.5, 0.05

    reach: float | None = None

    def run(self, problem: Problem) -> Solution:
        reach = length(problem, self.reach, _REACH * spacing(problem))
        return self.anneal(problem, problem.featured(Unbalanced(reach)), 0.8)


@dataclass(frozen=True, kw_only=True)
class RPM(Annealing):
    """Robust point matching: softassign under deterministic annealing (Gold et al. 1998).

    Attributes:
        tolerance: The distance beyond which a point rather stays unmatched, in the target's unit.
        sigma, final_sigma: The first and the last 1 / √(2β), in the target's unit.
        rate: The factor by which 1 / β falls in each iteration.
    """

    name = "rpm"
    models = ("rigid", "affine")

    tolerance: float | None = None
    rate: float = 0.85

    def run(self, problem: Problem) -> Solution:
        tolerance = length(problem, self.tolerance, 0.5 * spacing(problem))
        matcher = problem.featured(Softassign(tolerance))
        if problem.kind == "affine":
            matcher = Restrained(matcher, problem.start, _STIFF * problem.target.radius)
        return self.anneal(problem, matcher, math.sqrt(self.rate))
