"""What a method is given, and what it must offer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..geometry.appearance import Appearance
from ..geometry.cells import Cells
from ..geometry.pyramid import Pyramid
from ..geometry.scan import Scan
from ..kernels.backend import CPU, Backend
from ..matching.featured import Featured
from ..models.rigid import Landmarks, Rigid
from ..protocols import Matcher, Schedule
from ..solvers.loop import Solution, alternate
from ..transforms import Linear

Progress = Callable[[str, float], None]
WARPS = ("nonrigid", "tps", "shape")  # the kinds of model that have no matrix
# On fewer cells the grid shows more than the shape, and turns a nearly symmetric one far from its start.
_FEWEST_CELLS = 100


class _Bounded:
    """A pyramid's levels, `factor` times as wide as asked for, but never so wide that few cells are left."""

    def __init__(self, pyramid: Pyramid, factor: float) -> None:
        self._pyramid, self._factor, self._widest = pyramid, factor, pyramid.size_for(_FEWEST_CELLS)

    def __len__(self) -> int:
        return len(self._pyramid)

    def at(self, size: float) -> Cells:
        return self._pyramid.at(min(self._factor * size, self._widest))


@dataclass(frozen=True, eq=False)
class Problem:
    """One registration, in the scans' working frames.

    Attributes:
        kind: The model's name.
        model: The `Model`, with the caller's locks and landmarks in it.
        given: The caller's `init`, or else the pose in which the clouds came.
        guessed: Whether there was an `init`.
        features: What the source's and the target's points carry, if that is to count.
        anchored: Whether those hold the motions that the shapes leave open, as landmarks would.
    """

    source: Scan
    target: Scan
    kind: str
    model: Any
    given: Linear
    guessed: bool = False
    landmarks: Landmarks | None = None
    allow_mirror: bool = False
    seed: int = 0
    backend: Backend = CPU
    progress: Progress | None = None
    features: tuple[Appearance, Appearance] | None = None
    anchored: bool = False

    @property
    def start(self) -> Linear:
        """Where a local method starts: the guess, or else the landmarks' fit or the centres laid together."""
        if self.guessed:
            return self.given
        pose = Linear.identity(self.source.dimension)
        if self.landmarks is not None:
            pose = self.landmarks.pose(pose, self.kind != "rigid")
        return self.model.allowed(pose) if isinstance(self.model, Rigid) else pose

    @property
    def wide_sigma(self) -> float:
        """The paper's first σ: the root mean square distance over all pairs at `start`, for each axis."""
        start = self.start
        square = (
            (start.scale * self.source.radius) ** 2 + self.target.radius**2 + np.sum(start.translation**2)
        )
        return math.sqrt(square / self.source.dimension)

    def report(self, stage: str, fraction: float) -> None:
        if self.progress:
            self.progress(stage, fraction)

    def featured(self, matcher: Matcher) -> Matcher:
        """Return a soft matcher with the features in its cost, if there are any."""
        return Featured(matcher, self.features) if self.features else matcher

    def solve(
        self, matcher: Matcher, schedule: Schedule, pose: Any, sigma: float, coarser: float = 1.0
    ) -> Solution:
        """Run the alternating loop on this problem, with the source's cells `coarser` times the target's."""
        report = (lambda fraction: self.report("aligning", fraction)) if self.progress else None
        levels = _Bounded(self.source.pyramid, coarser), _Bounded(self.target.pyramid, 1.0)
        return alternate(*levels, matcher, self.model, schedule, pose, sigma, self.backend, report)

    def in_input_frames(self, pose: Any) -> Any:
        """Return a transform between the working frames as one between the caller's coordinates."""
        return Linear(self.target.frame).inverse() @ pose @ Linear(self.source.frame)


class Method:
    """A recipe over matchers, models and schedules. Subclasses are frozen dataclasses of options.

    Attributes:
        name: What `register(method=...)` calls it.
        models: The names of the models that it can fit.
        dimensions: The dimensions in which it works, or None for any.
    """

    name: ClassVar[str]
    models: ClassVar[tuple[str, ...]] = ("rigid",)
    dimensions: ClassVar[tuple[int, ...] | None] = (2, 3)

    def run(self, problem: Problem) -> Solution:
        raise NotImplementedError
