"""Coherent Point Drift, coarse to fine."""

from dataclasses import dataclass, replace

from ..matching.mixture import Mixture, box_volume
from ..solvers.loop import Solution
from .base import WARPS, Problem
from .coherence import TAIL, published
from .options import Checked, estimated, first_sigma


@dataclass(frozen=True)
class CPD(Checked):
    """A Gaussian mixture on the source with a uniform outlier term (Myronenko and Song 2010).

    Attributes:
        outliers: The prior share w of target points that are outliers.
        by_volume: Spread them over the target's box. Otherwise their density is 1 / N, as published, which
            rejects ever fewer as the cloud grows.
        sigma: The first σ, in the target's unit. Without an `init`, it spans both clouds by default.
        beta, lambda_: For a nonrigid warp, the published prior in place of ours: its kernel's width β and its
            weight λ, for clouds scaled to a radius of 1. Either defaults to 2 once the other is given.
    """

    name = "cpd"
    models = ("rigid", "similarity", "affine", *WARPS)
    dimensions = None

    outliers: float = 0.5
    by_volume: bool = True
    sigma: float | None = None
    iterations: int = 150
    beta: float | None = None
    lambda_: float | None = None

    def run(self, problem: Problem) -> Solution:
        mixture = Mixture(self.outliers, box_volume(problem.target.pyramid) if self.by_volume else None)
        schedule = estimated(problem, self.iterations)
        if self.beta or self.lambda_:
            problem, schedule = published(problem, self.beta, self.lambda_, self.iterations, scaled=False)
            mixture = replace(mixture, tail=TAIL)
        sigma = first_sigma(problem, self.sigma, problem.wide_sigma)
        return problem.solve(problem.featured(mixture), schedule, problem.start, sigma)
