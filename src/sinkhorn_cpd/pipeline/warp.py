"""The values that the stages for affine maps and warps exchange."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..cloud import Array
from ..geometry.cells import Cells
from ..geometry.pyramid import Pyramid, sample_rows
from ..matching.mixture import box_volume
from ..matching.reciprocal import Reciprocal
from ..matching.slack import Across, Slack
from ..models.elastic import Deformation, Elastic
from ..models.shape import Instance, Statistical
from ..protocols import Matcher, Schedule
from ..recipes.base import Problem
from ..recipes.options import WARP_CELLS
from ..schedules import Annealed
from ..solvers.loop import Levels, Solution, alternate
from ..transforms import Linear
from .posture import Misfit

CELL = 1.5  # in σ. Wider cells would hide the pattern of the samples, which shows how a surface slides.
SURFACE_CELLS = 3000  # enough to show a surface to a warp with a few hundred controls
HOLLOW = 0.5  # a cloud with this many dimensions fewer than its space is a surface or a curve
CURVE = 1.4  # a cloud of fewer dimensions is a curve
_SURFACE = {2: 0.65, 3: 0.54}  # the least flatness of a surface, in each dimension
_RATE = 0.88  # σ falls by this factor in each iteration
_PROBES = 2500  # source points at which coincidence and distortion are measured

WarpModel = Elastic | Statistical


class OutlierModel(NamedTuple):
    """What is assumed to be missing from the target, and to be clutter in it; see `Slack`."""

    present: float
    outliers: float
    fewest: float = 0.005
    debiased: bool = True
    cropped: bool = False


class Start(NamedTuple):
    """A proposal: the pose and the σ from which to anneal, on a problem whose points may be reweighted.

    A `near` start is refined by nearest neighbours instead. Blur would draw it out of place, since it hides
    where a partial view ends. One with `pairs`, (K, 2) rows of both clouds, grows from them.
    """

    problem: Problem
    pose: Linear
    assumed: OutlierModel
    sigma: float
    near: bool = False
    pairs: Array | None = None


class Articulation(NamedTuple):
    """How the best change of posture fitted.

    Attributes:
        scale: Of the target to the source.
        shares, other_shares: Of the area, at each node of the source and of the target.
        margin: By how much the next best posture fits worse.
    """

    misfit: Misfit
    scale: float
    shares: Array
    other_shares: Array
    one_sided: bool
    margin: float


@dataclass(frozen=True)
class _Scaled:
    """A source pyramid whose cells have the size asked for once they are enlarged by `scale`."""

    pyramid: Pyramid
    scale: float

    def __len__(self) -> int:
        return len(self.pyramid)

    def at(self, size: float) -> Cells:
        return self.pyramid.at(size / self.scale)


def flatness(cloud: Pyramid) -> float:
    """Return about 0.4 for points that fill space, 0.6 for the walls of a skull, and 1 for a plane."""
    return float(cloud.cells(cloud.size_for(SURFACE_CELLS)).shape.flatness.mean())


def is_surface(cloud: Pyramid) -> bool:
    """Whether the points lie on surfaces, or in 2-D on curves."""
    return cloud.dimension <= 3 and flatness(cloud) > _SURFACE[cloud.dimension]


def has_mesh(problem: Problem) -> bool:
    """Whether either cloud is our samples of a mesh, which the other cannot share."""
    clouds = problem.source.cloud, problem.target.cloud
    return any(cloud is not None and cloud.faces is not None and len(cloud.faces) for cloud in clouds)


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


@dataclass(frozen=True, eq=False)
class WarpHypothesis:
    """A warp, annealed from its start down to `sigma`, with what is known about it.

    Attributes:
        outliers: The share of clutter in the target, as learnt so far.
        evidence: Its log odds, from what it assumes and from how it fits and bends.
        prior: What it gains by keeping the caller's orientation.
        marks: Where it put some cells of the source when it was last compared with others.
        close, complete: Whether, on coarse cells, it was on its way to a fit; and with nothing missing.
        energy: How unlikely it was beforehand, on those cells.
        tested: Whether it has been annealed to the points' spacing, to see if they coincide.
        coincident: Whether nearly every point lies on one of the other cloud.
        patterned, alike: Whether the clouds have one pattern of samples at some σ, and at the finest.
        articulation: How a change of posture fitted, if `solution` holds its `GraphWarp` instead.
    """

    start: Start
    model: WarpModel
    solution: Solution
    sigma: float
    outliers: float
    evidence: float = 0.0
    prior: float = 0.0
    marks: Array | None = None
    close: bool = False
    complete: bool = False
    energy: float = 0.0
    tested: bool = False
    coincident: bool = False
    patterned: bool = False
    alike: bool = False
    articulation: Articulation | None = None

    @classmethod
    def at(cls, start: Start, model: WarpModel) -> "WarpHypothesis":
        solution = Solution(model.lifted(start.pose), [start.sigma], False)
        return cls(start, model, solution, start.sigma, start.assumed.outliers)

    @property
    def problem(self) -> Problem:
        return self.start.problem

    @property
    def pose(self) -> Deformation | Instance:
        return self.solution.pose

    @property
    def score(self) -> float:
        return self.evidence + self.prior

    @property
    def same_samples(self) -> bool:
        """Whether the target's points are shown to be the source's own."""
        return self.coincident or self.alike

    @cached_property
    def scale(self) -> float:
        return self.start.pose.scale

    @cached_property
    def finest(self) -> float:
        """The narrowest cell worth its cost; 0 for the points themselves."""
        clouds = (self.problem.source.pyramid, self.scale), (self.problem.target.pyramid, 1.0)
        most = SURFACE_CELLS if has_mesh(self.problem) else WARP_CELLS
        return max(scale * cloud.size_for(most) * (len(cloud) > most) for cloud, scale in clouds)

    @cached_property
    def spacing(self) -> float:
        """Between the points or the finest cells of the sparser cloud."""
        source, target = self.problem.source.pyramid, self.problem.target.pyramid
        return max(self.scale * source.dense_spacing, target.dense_spacing, self.finest)

    def matcher(self) -> Slack:
        """Return a matcher for one run."""
        target, assumed = self.problem.target.pyramid, self.start.assumed
        if box_volume not in target.derived:
            target.derived[box_volume] = box_volume(target)
        volume = target.derived[box_volume]
        return Slack(
            assumed.present, self.outliers, volume, assumed.debiased, assumed.fewest, assumed.cropped
        )

    def annealed(self, sigma: float, model: WarpModel | None = None) -> "WarpHypothesis":
        """Return the hypothesis at `sigma`, if it is not there yet. It has not settled there."""
        if sigma >= self.sigma:
            return self
        matcher = self.matcher()
        schedule = Annealed(sigma, _RATE, 200, cell=CELL, finest=self.finest, stretch=1, tolerance=math.inf)
        solution = self.after(matcher, schedule, self.sigma, model=model).solution._replace(converged=False)
        return replace(self, solution=solution, sigma=sigma, outliers=matcher.outliers)

    def on_nearest(self, cells: int, steps: int, model: WarpModel | None = None) -> "WarpHypothesis":
        """Take point-to-plane steps between reciprocal neighbours, on about so many cells of the source."""
        source, target = self.problem.source.pyramid, self.problem.target.pyramid
        size = max(self.scale * source.size_for(cells), self.scale * source.spacing, target.dense_spacing)
        schedule, matcher = Annealed(0.7 * size, 1, steps, stretch=1, tolerance=0.03), Across(Reciprocal(6))
        own, other = source.cells(size / self.scale), target.cells(size)
        found = self.after(matcher, schedule, 0.7 * size, source=own, target=other, model=model)
        return replace(found, sigma=0.7 * size)

    def after(
        self,
        matcher: Matcher,
        schedule: Schedule,
        sigma: float,
        *,
        source: Levels | None = None,
        target: Levels | None = None,
        model: WarpModel | None = None,
    ) -> "WarpHypothesis":
        """Return the hypothesis after a run of the loop, by default on its own clouds and model."""
        problem = self.problem
        levels = source or _Scaled(problem.source.pyramid, self.scale), target or problem.target.pyramid
        matcher = problem.featured(matcher) if isinstance(matcher, Slack) else matcher
        found = alternate(*levels, matcher, model or self.model, schedule, self.pose, sigma, problem.backend)
        return replace(self, solution=found._replace(sigmas=self.solution.sigmas + found.sigmas[1:]))

    def posed(self, pose: Deformation | Instance) -> "WarpHypothesis":
        return replace(self, solution=self.solution._replace(pose=pose))


Ranked = tuple[WarpHypothesis, ...]
