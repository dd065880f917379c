"""What the methods share whose σ falls by a timetable."""

import math
from dataclasses import dataclass
from typing import ClassVar

from ..protocols import Matcher
from ..schedules import Annealed
from ..solvers.loop import Solution
from .base import Problem
from .options import Checked, finest, first_sigma, length, spacing

FIRST_SIGMA = 0.3  # in radii: wide enough to draw in a turn of 60°, and still to show the shape


@dataclass(frozen=True, kw_only=True)
class Annealing(Checked):
    """A method that goes from a wide kernel to a narrow one.

    Attributes:
        sigma, final_sigma: The kernel's first and last standard deviation, in the target's unit. By default
            they follow the target's radius and the points' spacing.
    """

    last: ClassVar[float] = 0.3  # the default `final_sigma`, in spacings
    patience: ClassVar[float] = math.inf

    sigma: float | None = None
    final_sigma: float | None = None
    iterations: int = 300

    def anneal(self, problem: Problem, matcher: Matcher, rate: float) -> Solution:
        """Run the loop, with σ falling by the factor `rate`."""
        final = length(problem, self.final_sigma, self.last * spacing(problem))
        first = max(first_sigma(problem, self.sigma, FIRST_SIGMA * problem.target.radius), final)
        schedule = Annealed(final, rate, self.iterations, self.patience, finest=finest(problem))
        return problem.solve(matcher, schedule, problem.start, first)
