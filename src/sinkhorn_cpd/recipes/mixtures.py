"""Methods that put a Gaussian mixture on the target."""

from dataclasses import dataclass

from ..matching.filtered import Filtered, Flattened
from ..matching.mixture import box_volume
from ..protocols import Matcher
from ..schedules import Estimated
from ..solvers.loop import Solution
from .annealing import Annealing
from .base import Problem
from .options import Checked, finest, first_sigma

_FLATTEST = 1e7  # beside so much, float32 keeps nothing of a residual along the surface
_SETTLED = 1e-3  # in σ: FilterReg's last slide is slow, so short steps still add up


@dataclass(frozen=True, kw_only=True)
class FilterReg(Checked):
    """A mixture on the target, whose E-step is one Gaussian filter (Gao and Tedrake 2019).

    Attributes:
        outliers: The prior share w of source points that are outliers, spread over its box.
        planes: Measure residuals across the target's surface, which suits dense, clean scans.
        sigma: The first σ, in the target's unit. Without an `init`, it spans both clouds by default.
    """

    name = "filterreg"

    outliers: float = 0.1
    planes: bool = False
    sigma: float | None = None
    iterations: int = 150

    def run(self, problem: Problem) -> Solution:
        matcher: Matcher = Filtered(self.outliers, box_volume(problem.source.pyramid), planes=self.planes)
        schedule = Estimated(
            self.iterations,
            finest=finest(problem),
            relaxation=1.0 if self.planes else 1.7,
            tolerance=_SETTLED,
        )
        sigma = first_sigma(problem, self.sigma, problem.wide_sigma)
        matcher = matcher if self.planes else problem.featured(matcher)
        return problem.solve(matcher, schedule, problem.start, sigma)


@dataclass(frozen=True, kw_only=True)
class LSGCPD(Checked):
    """CPD with Gaussians flattened along the target's surface (Liu, Wu and Chirikjian 2021).

    Attributes:
        outliers, sigma: As for `FilterReg`.
        flattening: α on a perfect plane: how many times more a residual across it counts, less 1.
    """

    name = "lsg-cpd"

    outliers: float = 0.5
    flattening: float = 10.0
    sigma: float | None = None
    iterations: int = 150

    def run(self, problem: Problem) -> Solution:
        matcher = Flattened(
            self.outliers, box_volume(problem.source.pyramid), flattening=min(self.flattening, _FLATTEST)
        )
        schedule = Estimated(self.iterations, finest=finest(problem, planes=True), relaxation=1.5)
        return problem.solve(
            matcher, schedule, problem.start, first_sigma(problem, self.sigma, problem.wide_sigma)
        )


@dataclass(frozen=True, kw_only=True)
class EMICP(Annealing):
    """ICP on annealed soft neighbours, thinned as the width allows (Granger and Pennec 2002).

    Attributes:
        sigma, final_sigma: The first and the last σ, in the target's unit.
        rate: The factor by which σ falls in each iteration.
    """

    name = "em-icp"
    dimensions = None

    rate: float = 0.95

    def run(self, problem: Problem) -> Solution:
        return self.anneal(problem, Filtered(reach=3.0), self.rate)
