"""Sinkhorn-CPD, coarse to fine."""

from dataclasses import dataclass, replace

from ..matching.sinkhorn import Sinkhorn
from ..solvers.loop import Solution
from .base import WARPS, Problem
from .options import Checked, estimated, first_sigma


@dataclass(frozen=True)
class SinkhornCPD(Checked):
    """Coherent Point Drift as unbalanced optimal transport (Zhang, Zhao, Liu and Jiang 2026).

    Attributes:
        tau_x, tau_y: How firmly each target and each source point is held to its own mass.
        sigma: The first σ, in the target's unit. Without an `init`, it spans both clouds by default.
    """

    name = "sinkhorn-cpd"
    models = ("rigid", "similarity", "affine", *WARPS)
    dimensions = None

    tau_x: float = 1.0
    tau_y: float = 1.0
    sigma: float | None = None
    iterations: int = 100

    def run(self, problem: Problem) -> Solution:
        sigma = first_sigma(problem, self.sigma, problem.wide_sigma)
        matcher, schedule = Sinkhorn(self.tau_x, self.tau_y), estimated(problem, self.iterations)
        if problem.kind in ("rigid", "similarity"):  # so few parameters average out coarser sums
            schedule = replace(schedule, cell=2.25, relaxation=1.9)
        return problem.solve(problem.featured(matcher), schedule, problem.start, sigma)
