"""What `cpd` and `bcpd` do when they are given their papers' β and λ."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..models.coherent import Coherent, Process
from ..schedules import Estimated
from ..transforms import Linear
from .base import Problem
from .options import WARP_CELLS, finest

_USUAL = 2.0  # both β and λ, if only the other is given
_WIDTHS, _STIFFNESSES = (1e-7, 1e7), (1e-12, 1e30)  # beyond them, a value acts as 0 or as infinity
_SETTLED = 1e-4  # in σ
_EXACT_PAIRS, _CELL = 1e7, 1 / 6  # above so many pairs, points within this many σ of each other are merged
TAIL = 14.0  # pairs are dropped once their posterior is below exp(-14)


@dataclass(frozen=True)
class _Plain(Estimated):
    """Plain EM on the points, or on cells `merged` times σ wide."""

    merged: float = 0.0

    def cell_size(self, sigma: float) -> float:
        return max(self.merged * sigma, self.finest)


def published(
    problem: Problem, beta: float | None, lambda_: float | None, iterations: int, scaled: bool
) -> tuple[Problem, Estimated]:
    """Return the problem with the published prior and start, and the schedule of plain EM.

    As in the papers, both clouds are centred and scaled to a radius of 1. A guess keeps its place and size.
    """
    if problem.kind != "nonrigid":
        raise InputError(
            f'beta and lambda_ are the prior of model="nonrigid", not of the {problem.kind} model'
        )
    if problem.model.evidence.smoothness != 1:
        raise InputError("give smoothness, or beta and lambda_, not both: a larger lambda_ is stiffer")
    source, radius, start = problem.source.pyramid, problem.target.radius, problem.start
    if not problem.guessed and problem.landmarks is None:
        start = Linear.from_parts(start.linear * (radius / problem.source.radius), start.translation)
    points = source.cells(source.size_for(WARP_CELLS) if len(source) > WARP_CELLS else 0.0).points
    process = Process(points, start, float(np.clip(beta or _USUAL, *_WIDTHS)) * radius)
    stiffness = float(np.clip(lambda_ or _USUAL, *_STIFFNESSES)) / radius**2
    model = Coherent(process, stiffness, problem.model.evidence, scaled)
    merged = _CELL * (len(source) * len(problem.target.pyramid) > _EXACT_PAIRS)
    schedule = _Plain(iterations, 1.5, finest(problem), 1, 1, _SETTLED, merged)
    return replace(problem, model=model, given=start, guessed=True), schedule
