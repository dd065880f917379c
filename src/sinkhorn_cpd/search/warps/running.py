"""The default from end to end: try starts on coarse cells, take the best few further, and finish one."""

import math
from dataclasses import dataclass, field

import numpy as np

from ...models.bases import Flat
from ...models.elastic import Elastic
from ...models.evidence import Evidence
from ...recipes.base import Problem
from ..outcome import Outcome
from .agreement import Agreement, agreement
from .finish import finish, lock
from .starts import Start, starts
from .trial import Trial
from .verdict import judge_warp

# In radii: the σ at which trials are first compared, and the blurs of the two comparisons.
_COARSE, _BLURS = 0.1, (0.08, 0.04)
# In log odds, as `Agreement.score`.
_GIVEN, _CROPPED, _STRAINED = 2.5, -1.5, -1.3
_BEHIND, _TIE = 6.0, 2.0  # a trial this far behind the best is dropped; this near, it is a rival
_FINALISTS, _SMALL_FINALISTS, _SMALL = 3, 8, 400  # the second for clouds of fewer points than the third
_SAME, _DISTINCT = 0.05, 0.3  # in radii: warps this near are one, and this far apart are rivals
_CLOSE = 0.36  # an offset at which a trial is on its way to a fit
_WHOLE, _EASY = 0.985, 100.0  # with this cover of both clouds and less than this energy, nothing is missing


@dataclass(eq=False)
class Entry:
    """A trial with its latest standing."""

    trial: Trial
    given: bool
    fit: Agreement = field(init=False)
    score: float = field(init=False)
    tried: bool = False  # whether it has looked for twins

    def compare(self, blur: float, across: bool = False) -> None:
        trial, target = self.trial, self.trial.problem.target
        width = max(blur * target.radius, 0.5 * target.pyramid.dense_spacing, 0.7 * trial.finest)
        self.fit = agreement(trial.problem, trial.pose, trial.scale, width, across)
        prior = _GIVEN * self.given + _CROPPED * trial.regime.cropped
        self.score = self.fit.score + prior + _STRAINED * math.log(trial.pose.energy + 2)

    def locks(self) -> bool:
        first, self.tried = not self.tried, True
        return first and lock(self.trial)

    def gap(self, other: "Entry") -> float:
        problem = self.trial.problem
        points = problem.source.pyramid.at(0.3 * problem.source.radius).points
        gaps = np.linalg.norm(self.trial.pose.apply(points) - other.trial.pose.apply(points), axis=1)
        return float(np.quantile(gaps, 0.7)) / (self.trial.scale * problem.source.radius)


def search_warp(problem: Problem) -> Outcome:
    """Find an affine map or a warp from any start, or from the caller's guess or landmarks."""
    source, target, model = problem.source, problem.target, problem.model
    fewest = min(len(source.pyramid), len(target.pyramid))
    if problem.kind == "affine":
        evidence = Evidence(source.pyramid, fewest, target.radius, landmarks=problem.landmarks)
        model = Elastic(Flat(source.pyramid, source.radius), evidence)
    entries: list[Entry] = []
    for done, round_ in enumerate(starts(problem)):
        problem.report("searching", done / 3)
        entries = _ranked(entries + [_entered(problem, model, start) for start in round_])
        best = entries[0]
        close = best.fit.offset < _CLOSE and max(best.fit.source, best.fit.target) > 0.95
        if (close or fewest < _SMALL) and best.locks():
            return judge_warp(problem, best.trial.solution)
        if (
            done
            and close
            and min(best.fit.source, best.fit.target) > _WHOLE
            and best.trial.pose.energy < _EASY
        ):
            break
    finalists = _finalists(
        entries, *((_SMALL_FINALISTS, 2 * _BEHIND) if fewest < _SMALL else (_FINALISTS, _BEHIND))
    )
    for done, entry in enumerate(finalists):
        problem.report("aligning", done / (len(finalists) + 1))
        if entry.locks():
            return judge_warp(problem, entry.trial.solution)
        entry.compare(_BLURS[1], across=True)
    best, *others = _ranked(finalists)
    rivals = [other for other in others if other.score > best.score - _TIE and other.gap(best) > _DISTINCT]
    alike = finish(best.trial)
    return judge_warp(problem, best.trial.solution, [rival.trial.pose for rival in rivals], alike)


def _entered(problem: Problem, model: object, start: Start) -> Entry:
    trial = Trial(problem, model, start.pose, start.regime, start.sigma)
    radius = min(problem.target.radius, trial.scale * problem.source.radius)
    trial.cool(min(max(_COARSE * radius, 0.5 * trial.spacing), 0.7 * start.sigma))
    entry = Entry(trial, start.given)
    entry.compare(_BLURS[0])
    return entry


def _ranked(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.score)


def _finalists(entries: list[Entry], most: int, behind: float) -> list[Entry]:
    """Return the best few that differ."""
    kept = entries[:1]
    for entry in entries[1:]:
        if len(kept) < most and entry.score > kept[0].score - behind:
            kept += [entry] * all(entry.gap(other) > _SAME for other in kept)
    return kept
