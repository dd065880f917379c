"""A quick verdict on a named method's pose, for when it is plainly right. Any doubt gets the full one.

Judging in full takes longer than most methods do. `benchmarks/screen.py` checks that the two agree.
"""

import math
from typing import NamedTuple

import numpy as np

from ..geometry.surface import quantile
from ..recipes.base import Problem
from .assessment.findings import assess
from .assessment.verdict import Outcome
from .hypothesis import Hypothesis
from .refinement.fitted import Fitted
from .refinement.last_fit import QUICK, last_fit
from .resolution import COARSE
from .scene import Kind, Scene

_ODDS = 3.5  # a confidence of 0.97, about the least that the full verdict gives such poses


class Doubts(NamedTuple):
    """What a fit at the scale of the noise shows against a pose. Less of each is better.

    Attributes:
        apart: The share of the source that does not lie on the target.
        misfit: The residuals' variance over what the clouds' own noise explains.
        softness: 1 / the mean squared slope that resists the least resisted motion.
        play: The residuals in radii, times that softness.
        step: How far one point-to-plane step would move the source, in radii.
        larger: How many times as large the one cloud is as the other.
    """

    apart: float
    misfit: float
    softness: float
    play: float
    step: float
    larger: float


# No pose within these was doubted in full, on seeds 0 to 44 of that benchmark.
_LIMITS = Doubts(apart=0.14, misfit=2.0, softness=50.0, play=0.2, step=0.005, larger=2.5)


def screened(problem: Problem) -> Outcome | None:
    """Return a good outcome for the pose `problem.given`, or None if it needs a closer look."""
    if not applies(problem):
        return None
    scene = Scene(problem)
    fit, doubts = _measured(scene)
    if not doubts or not all(np.less(doubts, _LIMITS)) or scene.kind not in (Kind.SURFACES, Kind.RELIEF):
        return None
    outcome = assess(scene, (Hypothesis(fit.pose.matrix, _ODDS, fit=fit),))
    return outcome if outcome.verdict == "good" else None


def applies(problem: Problem) -> bool:
    fewest = min(len(problem.source.pyramid), len(problem.target.pyramid))
    plain = problem.landmarks is None and not problem.model.locks and np.linalg.det(problem.given.matrix) > 0
    return bool(plain and problem.source.dimension == 3 and fewest >= QUICK)


def _measured(scene: Scene) -> tuple[Fitted, Doubts | None]:
    """Judge the given pose on a small sample, without moving it. An open motion gives no `Doubts`."""
    problem, pose = scene.problem, scene.problem.given
    fit = last_fit(problem, pose, scene.at(pose.scale).size(COARSE), QUICK, rounds=0)
    if (state := fit.state) is None or state.space.free.size or not fit.overlap:
        return fit, None
    equations, firm = state.equations, state.space.firm
    jacobian = firm.T @ equations.jacobian
    weighted = jacobian * equations.weighed(equations.gaps, state.factor, 0.0)[0]
    step = np.linalg.lstsq(weighted @ jacobian.T, weighted @ equations.gaps)[0]
    smaller, larger = sorted((problem.source.radius * pose.scale, problem.target.radius))
    softness = 1 / state.space.stiffness[0]
    lengths = quantile(abs(equations.gaps)) * softness, math.sqrt(step @ step), larger
    return fit, Doubts(1 - fit.overlap, state.factor, softness, *(length / smaller for length in lengths))
