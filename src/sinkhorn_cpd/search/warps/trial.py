"""One hypothesis about a warp, a start and what is missing, annealed a stage at a time."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ...geometry.cells import Cells
from ...geometry.pyramid import Pyramid, sample_rows
from ...matching.mixture import box_volume
from ...matching.slack import Slack
from ...protocols import Matcher, Schedule
from ...recipes.base import Problem
from ...recipes.options import WARP_CELLS
from ...schedules import Annealed
from ...solvers.loop import Solution, alternate
from ...transforms import Linear

CELL = 1.5  # in σ. Wider cells would hide the pattern of the samples, which shows how a surface slides.
_RATE = 0.88
_PROBES = 2500  # source points that look for their twins


class Regime(NamedTuple):
    """What a trial assumes; see `Slack`."""

    present: float
    outliers: float
    fewest: float = 0.005
    debiased: bool = True
    cropped: bool = False


class Scaled(NamedTuple):
    """A source pyramid whose cells have the size asked for once they are enlarged by `scale`."""

    pyramid: Pyramid
    scale: float

    def at(self, size: float) -> Cells:
        return self.pyramid.at(size / self.scale)


def probes(cloud: Pyramid, count: int = _PROBES) -> Cells:
    """Return a sample of the points themselves."""
    if (probes, count) not in cloud.derived:
        rows = sample_rows(len(cloud), count)
        weights = None if cloud.weights is None else cloud.weights[rows]
        whole = isinstance(rows, slice)
        cloud.derived[probes, count] = (
            cloud.cells(0.0) if whole else Cells(cloud.points[rows], weights, cloud.spacing)
        )
    return cloud.derived[probes, count]


@dataclass(eq=False)
class Trial:
    """A run that can be continued.

    Attributes:
        model: A deformable `Model`.
        patterned, alike: Whether it has followed the source's pattern of samples at all, and to the end.
        solution: Where it stands.
    """

    problem: Problem
    model: Any
    start: Linear
    regime: Regime
    sigma: float
    patterned: bool = False
    alike: bool = False
    solution: Solution = field(init=False)
    matcher: Slack = field(init=False)

    def __post_init__(self) -> None:
        target, (present, outliers, fewest, debiased, cropped) = self.problem.target.pyramid, self.regime
        if box_volume not in target.derived:
            target.derived[box_volume] = box_volume(target)
        self.solution = Solution(self.model.lifted(self.start), [self.sigma], False)
        self.matcher = Slack(present, outliers, target.derived[box_volume], debiased, fewest, cropped)

    @property
    def pose(self) -> Any:
        return self.solution.pose

    @property
    def first(self) -> float:
        """The σ at which it began."""
        return self.solution.sigmas[0]

    @cached_property
    def scale(self) -> float:
        return self.start.scale

    @cached_property
    def finest(self) -> float:
        """The narrowest cell worth its cost; 0 for the points themselves."""
        clouds = (self.problem.source.pyramid, self.scale), (self.problem.target.pyramid, 1.0)
        return max(scale * cloud.size_for(WARP_CELLS) * (len(cloud) > WARP_CELLS) for cloud, scale in clouds)

    @cached_property
    def spacing(self) -> float:
        """Between the points or the finest cells of the sparser cloud."""
        source, target = self.problem.source.pyramid, self.problem.target.pyramid
        return max(self.scale * source.dense_spacing, target.dense_spacing, self.finest)

    def cool(self, sigma: float, rate: float = _RATE) -> None:
        """Anneal down to `sigma`, if it is not there yet."""
        if sigma < self.sigma:
            schedule = Annealed(
                sigma, rate, 200, cell=CELL, finest=self.finest, stretch=1, tolerance=math.inf
            )
            self.take(self.run(self.matcher, schedule, self.sigma))
            self.sigma = sigma

    def run(self, matcher: Matcher, schedule: Schedule, sigma: float, **other: Any) -> Solution:
        """Return where a run from the present pose leads, with another `source`, `target` or `model`."""
        source = other.get("source", Scaled(self.problem.source.pyramid, self.scale))
        target, model = other.get("target", self.problem.target.pyramid), other.get("model", self.model)
        return alternate(source, target, matcher, model, schedule, self.pose, sigma, self.problem.backend)

    def take(self, solution: Solution) -> None:
        self.solution = solution._replace(sigmas=self.solution.sigmas + solution.sigmas[1:])

    def slack(self, **changes: Any) -> Slack:
        return replace(self.matcher, **changes)
