"""Coherent Point Drift, coarse to fine."""

from dataclasses import dataclass

from ..matching.mixture import Mixture, box_volume
from ..solvers.loop import Solution
from .base import WARPS, Problem
from .options import Checked, estimated, first_sigma


@dataclass(frozen=True)
class CPD(Checked):
    """A Gaussian mixture on the source with a uniform outlier term (Myronenko and Song 2010).

    Attributes:
        outliers: The prior share w of target points that are outliers.
        by_volume: Spread them over the target's box. Otherwise their density is 1 / N, as published, which
            rejects ever fewer as the cloud grows.
        sigma: The first σ, in the target's unit. Without an `init`, it spans both clouds by default.
    """

    name = "cpd"
    models = ("rigid", "similarity", "affine", *WARPS)
    dimensions = None

    outliers: float = 0.5
    by_volume: bool = True
    sigma: float | None = None
    iterations: int = 150

    def run(self, problem: Problem) -> Solution:
        sigma = first_sigma(problem, self.sigma, problem.wide_sigma)
        mixture = Mixture(self.outliers, box_volume(problem.target.pyramid) if self.by_volume else None)
        return problem.solve(mixture, estimated(problem, self.iterations), problem.start, sigma)
