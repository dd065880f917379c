"""Methods that compare two densities."""

from dataclasses import dataclass
from typing import ClassVar

from ..matching.correlation import KERNELS, Correlation, Overlap
from ..solvers.loop import Solution
from .annealing import Annealing
from .base import Problem

_RATE = 0.8  # σ can fall this fast because it waits for the pose to settle


@dataclass(frozen=True, kw_only=True)
class KernelCorrelation(Annealing):
    """Maximise the kernel correlation of all pairs (Tsin and Kanade 2004).

    Attributes:
        kernel: "gaussian", "epanechnikov" or "tricube".
        sigma, final_sigma: The kernel's first and last standard deviation, in the target's unit.
    """

    name = "kc"
    choices: ClassVar = {"kernel": KERNELS}
    last, patience = 0.5, 0.05

    kernel: str = "gaussian"

    def run(self, problem: Problem) -> Solution:
        return self.anneal(problem, Correlation(self.kernel), _RATE)


@dataclass(frozen=True, kw_only=True)
class GMM(Annealing):
    """Minimise the L2 distance between two Gaussian mixtures (Jian and Vemuri 2011).

    Attributes:
        sigma, final_sigma: √2 times the components' first and last width, in the target's unit.
    """

    name = "gmm"
    models = ("rigid", "affine", "tps")
    last, patience = 0.5, 0.05

    def run(self, problem: Problem) -> Solution:
        return self.anneal(problem, Overlap(), _RATE)
