"""The default from end to end: try starts on coarse cells, take the best few further, and finish one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...cloud import Array
from ...models.bases import Flat
from ...models.elastic import Elastic
from ...models.evidence import Evidence
from ...recipes.base import Problem
from ..outcome import Outcome
from .agreement import Agreement, agreement
from .density import evened
from .finish import finish, lock
from .lattices import count_off
from .starts import Start, starts
from .trial import CELL, Trial
from .unfolding import unfold
from .verdict import judge_warp

# In radii: the σ at which trials are first compared, and the blurs of the two comparisons.
_COARSE, _BLURS = 0.1, (0.08, 0.04)
_CELLS = 160  # σ goes lower if the source has fewer cells at that one, as a curve has
# In log odds, as `Agreement.score`.
_UPRIGHT, _CROPPED, _STRAINED, _EVERTED = 4.5, -1.5, -1.3, -10.0
_DETAIL = 0.6
_FLAT = 0.005  # with less than this share of its variance across it, a shape has no inside to turn out
_BEHIND, _TIE = 6.0, 2.0  # a trial this far behind the best is dropped; this near, it is a rival
_TILT = math.radians(40)  # how far a warp usually turns a shape that was given the right way up
_FINALISTS, _SMALL_FINALISTS, _SMALL = 3, 8, 400  # the second for clouds of fewer points than the third
_SAME, _SMALL_SAME, _DISTINCT = 0.12, 0.05, 0.3  # in radii: warps this near are one, and this far are rivals
_CLOSE = 0.38  # an offset at which a trial is on its way to a fit
_WHOLE = 0.98  # with this cover of both clouds, nothing is missing
_MILD, _EASY = 40.0, 250.0  # energies up to which such a fit ends the first and the second round


class Entry:
    """A trial with its latest standing.

    Attributes:
        marks: Where it put some cells of the source when it was last measured.
        evidence: Its log odds from what it assumes, and from how it fits and bends.
        bonus: What it gains by keeping the caller's orientation.
    """

    def __init__(self, problem: Problem, model: Any, start: Start) -> None:
        self.trial = trial = Trial(problem, model.rough, *start)
        radius = min(problem.target.radius, trial.scale * problem.source.radius)
        coarse, source = _COARSE * radius, problem.source.pyramid
        if len(source) > _SMALL:
            coarse = min(coarse, trial.scale * source.size_for(_CELLS) / CELL)
        trial.cool(min(max(coarse, 0.5 * trial.spacing), 0.7 * start.sigma))
        trial.model, self.energy, self.tried = model, trial.pose.energy, False
        self.cells = cells = source.at(0.3 * problem.source.radius)
        self.marks = trial.pose.apply(cells.points)
        given = problem.start if problem.landmarks is not None else problem.given
        self.bonus = _UPRIGHT * _uprightness(given.apply(cells.points), self.marks, cells.presence)
        everted = _eversion(start.pose.apply(cells.points), self.marks, cells.presence)
        self.fit, score = self._measured(_BLURS[0])
        self.evidence = score + _CROPPED * start.regime.cropped + _EVERTED * everted

    @property
    def score(self) -> float:
        return self.evidence + self.bonus

    def look_closer(self) -> None:
        """Add what the details show. By now a wrong warp has bent to fit too, so they count less."""
        self.evidence += _DETAIL * self._measured(_BLURS[1], across=True)[1]
        self.marks = self.trial.pose.apply(self.cells.points)

    def _measured(self, blur: float, across: bool = False) -> tuple[Agreement, float]:
        trial, target = self.trial, self.trial.problem.target
        width = max(blur * target.radius, 0.5 * target.pyramid.dense_spacing, 0.7 * trial.finest)
        fit = agreement(trial.problem, trial.pose, trial.scale, width, across)
        return fit, fit.score + _STRAINED * math.log(trial.pose.energy + 2)

    def locks(self) -> bool:
        """Look for twins, unless it has done so before."""
        first, self.tried = not self.tried, True
        return first and lock(self.trial)

    def gap(self, other: "Entry") -> float:
        gaps = np.linalg.norm(self.marks - other.marks, axis=1)
        return float(np.quantile(gaps, 0.7)) / (self.trial.scale * self.trial.problem.source.radius)

    def rivals(self, best: "Entry") -> bool:
        """Whether this is another warp that ties with the best, or that the shapes alone would choose."""
        return self.gap(best) > _DISTINCT and (
            self.score > best.score - _TIE or self.evidence > best.evidence + _TIE / 2
        )


def search_warp(problem: Problem) -> Outcome:
    """Find an affine map or a warp from any start, or from the caller's guess or landmarks."""
    outcome = _search(problem)
    if outcome.verdict != "good" and not outcome.weak_directions and (even := evened(problem)):
        return min(outcome, _search(even), key=lambda one: ("good", "ambiguous", "failed").index(one.verdict))
    return outcome


def _search(problem: Problem) -> Outcome:
    source, target, model = problem.source, problem.target, problem.model
    fewest = min(len(source.pyramid), len(target.pyramid))
    small = fewest < _SMALL
    if problem.kind == "affine":
        evidence = Evidence(source.pyramid, fewest, target.radius, landmarks=problem.landmarks)
        model = Elastic(Flat(source.pyramid, source.radius), evidence)
    entries: list[Entry] = []
    for done, round_ in enumerate(starts(problem)):
        problem.report("searching", done / 3)
        entries = _ranked(entries + [Entry(problem, model, start) for start in round_])
        best = entries[0]
        close = best.fit.offset < _CLOSE and max(best.fit.source, best.fit.target) > 0.95
        settled = close and (done > 0 or best.bonus > _UPRIGHT / 2)
        if (settled or small) and best.locks():
            return _concluded(best.trial)
        if best.trial.alike:
            return _concluded(best.trial)
        whole = settled and min(best.fit.source, best.fit.target) > _WHOLE
        if whole and not small and best.energy < (_EASY if done else _MILD):
            break
    finalists = _finalists(entries, small)
    for done, entry in enumerate(finalists):
        problem.report("aligning", done / (len(finalists) + 1))
        if entry.locks() or entry.trial.alike:
            return _concluded(entry.trial)
        if not small and len(finalists) > 1:  # any warp can be bent through a few points
            entry.look_closer()
    best, *others = _ranked(finalists)
    alike = finish(best.trial)
    rivals = [other.trial.pose for other in others if other.rivals(best)]
    return _concluded(best.trial, rivals, alike and not small)


def _concluded(trial: Trial, rivals: Sequence[Any] = (), alike: bool = True) -> Outcome:
    alike = count_off(trial) or alike
    unfold(trial)
    return judge_warp(trial.problem, trial.solution, rivals, alike)


def _uprightness(before: Array, after: Array, weights: Array) -> float:
    """Return 1 if the points have not turned on the whole, falling to 0 as they do or are mirrored."""
    left, spreads, right = np.linalg.svd(_covariance(before, after, weights))
    cosine = np.einsum("ij,ji,j->", left, right, spreads) / (spreads.sum() or 1.0)
    return math.exp(-((math.acos(min(max(cosine, -1), 1)) / _TILT) ** 4) / 2)


def _eversion(before: Array, after: Array, weights: Array) -> float:
    """Return 1 if the points have become their mirror image, as a bowl does that is pressed inside out."""
    covariance = _covariance(before, after, weights)
    spreads = np.linalg.svd(covariance, compute_uv=False)
    return float(np.linalg.det(covariance) < 0) * min(spreads[-1] / (_FLAT * spreads.sum() or 1.0), 1)


def _covariance(before: Array, after: Array, weights: Array) -> Array:
    before, after = (points - weights @ points / weights.sum() for points in (before, after))
    return after.T * weights @ before


def _ranked(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.score)


def _finalists(entries: list[Entry], small: bool) -> list[Entry]:
    """Return the best few that differ. Trials on small clouds are cheap, and their scores uncertain."""
    most, behind, same = (
        (_SMALL_FINALISTS, 2 * _BEHIND, _SMALL_SAME) if small else (_FINALISTS, _BEHIND, _SAME)
    )
    kept = entries[:1]
    for entry in entries[1:]:
        if len(kept) < most and entry.score > kept[0].score - behind:
            kept += [entry] * all(entry.gap(other) > same for other in kept)
    return kept
