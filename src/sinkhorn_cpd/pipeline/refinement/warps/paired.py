"""A warp through rows that are already paired, and the verdict on it."""

import math
from dataclasses import replace

import numpy as np

from ....geometry.cells import Cells
from ....geometry.pyramid import sample_rows
from ....kernels.blas import serial_blas
from ....matching.assigned import Given
from ....models.rigid import Rigid
from ....protocols import Matches, Schedule
from ....recipes.base import Problem
from ....schedules import SMALLEST_SIGMA, Annealed, Estimated
from ....solvers.loop import Solution, alternate
from ....solvers.pairs import Pairs
from ...assessment.verdict import Doubt, Finding, Outcome
from ...assessment.warps.distortion import distortion
from ...assessment.warps.limits import weighed

_MOST = 20_000  # pairs: a warp has at most a thousand coefficients for each axis
_UNRELATED = 0.2  # in radii: a larger root mean square residual is no fit at all


@serial_blas()
def warp_pairs(problem: Problem, pairs: Pairs, allow_mirror: bool) -> Outcome:
    """Fit a warp by least squares under its prior. A spline with a control at each pair meets them all."""
    some = replace(pairs.only(sample_rows(len(pairs), _MOST)), kind="similarity", model=Rigid(True))
    poses = [side.fit() for side in (some, some.mirrored())[: 1 + allow_mirror]]
    pose = min(poses, key=lambda one: some.weights @ some.squares(one))
    model, radius = replace(problem.model, momentum=0.0), problem.target.radius
    schedule: Schedule = Estimated(60, relaxation=1, cooling=1, tolerance=0.01)
    if problem.kind == "tps" and len(model.basis.controls) == len(problem.source.pyramid):
        model, schedule = replace(model, learns=False), Annealed(SMALLEST_SIGMA * radius, 0.1, 40, stretch=1)
    sigma = max(math.sqrt(np.average(some.squares(pose), weights=some.weights)), SMALLEST_SIGMA * radius)
    cells = Cells(some.source, some.weights, 0.0, ordered=True)
    found = alternate(cells, cells, Given(Matches(some.weights, some.target)), model, schedule, pose, sigma)
    warp = found.pose.transform
    moved = warp.apply(some.source)
    rmse = math.sqrt(np.average(((moved - some.target) ** 2).sum(axis=1), weights=some.weights))
    # Folds lie between the pairs as well as at them.
    between = np.vstack([some.source[:1000], (some.source + np.roll(some.source, 1, axis=0))[:200] / 2])
    bent = distortion(warp, between if len(some) < 200 else some.source[:: len(some) // 2000 + 1])
    findings = bent.folds
    if rmse > _UNRELATED * radius:
        reason = f"the residuals are {rmse / radius:.2g} times the points' radius: the rows do not match"
        findings = [Finding(Doubt.NO_EVIDENCE, reason)]
    return Outcome(Solution(warp, [], found.converged), *weighed((), findings), 1.0, rmse)
