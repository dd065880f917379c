"""The methods that are made for warps."""

import math
from dataclasses import dataclass, replace

from ..matching.bayesian import Bayesian
from ..matching.mixture import Mixture, box_volume
from ..matching.transport import Softassign
from ..solvers.loop import Solution
from .annealing import Annealing
from .base import Problem
from .coherence import TAIL, published
from .options import Checked, estimated, length, spacing

# The paper's γ, which scales the first σ². At 1, a round shape can shrink to a point and stay there.
_GAMMA = 0.2


@dataclass(frozen=True, kw_only=True)
class BCPD(Checked):
    """Bayesian Coherent Point Drift: a similarity and a warp by variational inference (Hirose 2021).

    Attributes:
        outliers: The prior share ω of target points that are spread over its box.
        kappa: The Dirichlet prior on the mixing weights. A small one lets parts of the source be absent.
        sigma: The first σ, in the target's unit. By default it follows the size of both clouds.
        beta, lambda_: As for `CPD`.
    """

    name = "bcpd"
    models = ("nonrigid",)

    outliers: float = 0.1
    kappa: float = 10.0
    sigma: float | None = None
    iterations: int = 150
    beta: float | None = None
    lambda_: float | None = None

    def run(self, problem: Problem) -> Solution:
        source, target = problem.source.pyramid, problem.target.pyramid
        mixture, smoothness = Mixture(self.outliers, box_volume(target)), problem.model.evidence.smoothness
        matcher = Bayesian(mixture, self.kappa, len(target) / len(source), max(smoothness, 1))
        if self.beta or self.lambda_:
            problem, schedule = published(problem, self.beta, self.lambda_, self.iterations, scaled=True)
            matcher, gamma = replace(matcher, mixture=replace(mixture, tail=TAIL), adds_doubt=False), 1.0
        else:
            problem = replace(problem, model=replace(problem.model, scaled=True))
            schedule, gamma = estimated(problem, self.iterations), _GAMMA
        sigma = length(problem, self.sigma, gamma**0.5 * problem.wide_sigma)
        return problem.solve(problem.featured(matcher), schedule, problem.start, sigma)


@dataclass(frozen=True, kw_only=True)
class TPSRPM(Annealing):
    """Softassign with a thin-plate spline whose stiffness falls with the temperature (Chui, Rangarajan 2003).

    Attributes:
        tolerance: The distance beyond which a pair loses to the slack in the end, in the target's unit.
        sigma, final_sigma: The root of the first and the last temperature, in the target's unit.
        rate: The factor by which the temperature falls in each iteration.
    """

    name = "tps-rpm"
    models = ("tps",)
    last = 0.1

    tolerance: float | None = None
    rate: float = 0.93

    def run(self, problem: Problem) -> Solution:
        stiff = replace(problem, model=replace(problem.model, learns=False))
        tolerance = length(problem, self.tolerance, spacing(problem))
        return self.anneal(stiff, problem.featured(Softassign(tolerance)), math.sqrt(self.rate))
