"""Copies whose samples are regular, such as grids and evenly spaced outlines.

Their pattern repeats, so a warp can settle one step off over whole regions. Only counting shows that: when
every point must have a twin of its own, the slip has nowhere to end.
"""

import math
from dataclasses import replace

import numpy as np

from ...kernels.neighbours import two_nearest
from ...matching.assigned import Given, OneToOne
from ...models.elastic import Elastic
from ...protocols import State
from ...schedules import SMALLEST_SIGMA, Estimated
from .finish import TWIN, follow_surface, snap, twins
from .trial import Trial, probes

_FEW, _MOST = 1000, 12_000  # points: fewer are tried whatever their pattern, and more take too long
_REGULAR = 0.6  # the nearest tenth of the neighbours over the median one; random samples have 0.4
_COOLED = 2  # the σ, in spacings, at which soft matches hand over. Lower, they lock on the wrong step.
# More points than this are tried only if the share with twins is like that of a slipped lattice.
_COSTLY, _SLIPPED = 5000, (0.3, 0.96)
_ALL = 0.998
_BANDS = 1, 1, 2, 2, 3, 3, 3, 3, 3  # of the warp, in each round
_GAIN = 0.93  # rounds go on while each takes the residual down to this share


def count_off(trial: Trial) -> bool:
    """Replace the trial's warp by one that gives every point a twin, if there is one. Return whether so."""
    problem, source, target = trial.problem, trial.problem.source.pyramid, trial.problem.target.pyramid
    sample = probes(source).points
    if not isinstance(trial.model, Elastic):
        return False
    if len(source) != len(target) or len(source) > _MOST or not (len(source) < _FEW or _regular(trial)):
        return False
    moved = trial.pose.apply(sample)
    if twins(problem, moved, trial.scale, TWIN / 2) > _ALL:
        return False
    if len(source) > _COSTLY and not _SLIPPED[0] < twins(problem, moved, trial.scale, TWIN) < _SLIPPED[1]:
        return False
    again = Trial(problem, trial.model.rough, trial.start, trial.regime._replace(cropped=False), trial.first)
    again.cool(min(_COOLED * trial.spacing, 0.7 * trial.first))
    cooled, matcher = again.solution, OneToOne(target.cells(0.0).points)
    # Where a surface has no rim, its relief must first show how it slides.
    for surface in (False, True)[: 1 + (len(source) >= _FEW / 4)]:
        again.solution, again.model = cooled, trial.model.rough
        if surface:
            follow_surface(again)
        _assign(again, matcher)
        again.model = trial.model
        if snap(again, _ALL):
            trial.solution = again.solution
            return True
    return False


def _regular(trial: Trial) -> bool:
    source = trial.problem.source.pyramid
    squares = two_nearest(probes(source).tiles, source.cells(0.0).tiles, 3 * source.spacing)[2]
    near, usual = np.quantile(squares, (0.1, 0.5))
    return bool(near > _REGULAR**2 * usual)


def _assign(trial: Trial, matcher: OneToOne) -> None:
    """Alternate assignments and fits. The first fits are stiff, so that they cannot follow an eddy."""
    problem, last, rough = trial.problem, math.inf, replace(trial.model, momentum=0.0)
    source, target = problem.source.pyramid.cells(0.0), problem.target.pyramid.cells(0.0)
    for done, bands in enumerate(_BANDS):
        moved = trial.pose.apply(source.points)
        matches = matcher.match(State(source, target, trial.pose, moved, 0.0, 0, problem.backend), None)
        sigma = max(math.sqrt(matches.variance(moved)), SMALLEST_SIGMA)
        if sigma < TWIN / 2 * trial.spacing or (sigma > _GAIN * last and bands == _BANDS[done - 2]):
            return
        if not done:
            trial.solution = trial.solution._replace(pose=rough.lifted(trial.start))
        model, schedule = rough.within(bands), Estimated(3, relaxation=1, cooling=1)
        trial.take(trial.run(Given(matches), schedule, sigma, source=source, target=target, model=model))
        last = sigma
