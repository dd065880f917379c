"""The candidate poses so far, with their evidence."""

import math
from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..geometry.pyramid import sample_rows
from ..recipes.base import Problem
from ..transforms import Linear
from .consensus import Matched
from .evidence import Fit, coincidence_score, fits, promise
from .matches import surface_matches
from .pairing import COARSE, ROUGH, Pairing
from .probe import Contact, Probe
from .surfaces import settle, weigh

TIE = 1.0  # scores this close fit about equally well
DECISIVE = 1.5  # a score this high, with no rival near it, ends the search
_DISTINCT = 2.5  # in coarse cells: poses that move the source less far apart are one
_KEPT = 6  # of each batch of rough poses
_NEARBY = 1.6  # what the pose in which the clouds came is worth
_SMALL = 500  # points: too few for their surface alone to decide
_SCALE_STEP = 1.2  # descriptors and views serve scales up to half a step from their own


@dataclass(eq=False)
class Candidate:
    """A homogeneous `pose` with the evidence for it.

    Attributes:
        places: (K, D) where it puts a few source points.
        coincidence: The score of single points falling on each other.
        matches: The most descriptor matches of one level that agree with it.
        merit: What ranks it among the others.
        bonus: The part of the merit that fine detail has earned it.
        nearness: From 0 to 1, how little it moves the source from where it came.
    """

    pose: Array
    pairing: Pairing
    places: Array
    fit: Fit | None
    nearness: float
    coincidence: float = -math.inf
    matches: int = 0
    merit: float = 0.0
    bonus: float = 0.0

    @property
    def score(self) -> float:
        """The evidence that the pose is more than chance."""
        return max(
            self.coincidence, *((self.fit.whole, self.fit.shared(self.matches)) if self.fit else (-99,))
        )

    @property
    def sharp(self) -> bool:
        """Whether its score can tell it from other poses. Any two lumps of points cover each other."""
        return self.pairing.surfaces or self.coincidence > 0

    @property
    def filled(self) -> bool:
        """Whether either cloud fills a volume."""
        return self.fit is not None and any(view.filled for view in self.pairing.views(COARSE))

    def rate(self, whole: bool) -> None:
        """Set the merit. Among poses of a `whole` shape, matches say little: any symmetric pose gets some."""
        self.merit = self.score
        if whole and self.fit:
            self.merit = max(self.coincidence, self.fit.whole + 0.3 * self.fit.shared(self.matches))
        self.merit += self.bonus

    def coincide(self, contact: Contact) -> None:
        self.coincidence = max(self.coincidence, coincidence_score(contact.surprise))


class Contest:
    """Candidates of one handedness: that of `problem.given`, or the other if `mirror`.

    It shares the probe and the views of the contest that it is `like`, unless it has its own `kind` of views.
    """

    def __init__(
        self,
        problem: Problem,
        mirror: bool = False,
        like: "Contest | None" = None,
        kind: type[Pairing] | None = None,
    ) -> None:
        self.problem, self.scaled = problem, problem.kind != "rigid"
        source, target = problem.source.pyramid, problem.target.pyramid
        self.dimension = source.dimension
        self.mirror = mirror != bool(np.linalg.det(problem.given.matrix) < 0)
        self.probe: Probe = like.probe if like else Probe(source, target)
        self._pairings: dict[int, Pairing] = like._pairings if like and not kind else {}
        self._kind: type[Pairing] = kind or (like._kind if like else Pairing)
        self._matched: dict[tuple[Pairing, int], Matched] = {}
        self._markers = source.sample[sample_rows(len(source.sample), 32)]
        self.candidates: list[Candidate] = []
        self.shapeless = False  # whether other turns of a volume, which are no candidates, fit as well
        self._ranked: list[Candidate] | None = None

    @property
    def upright(self) -> Array:
        """The matrix of this handedness that does least."""
        return np.diag([-1.0 if self.mirror else 1.0] + [1.0] * self.dimension)

    def pairing(self, scale: float = 1.0) -> Pairing:
        step = round(math.log(scale, _SCALE_STEP))
        if step not in self._pairings:
            self._pairings[step] = self._kind(self.probe.source, self.probe.target, _SCALE_STEP**step)
        return self._pairings[step]

    def matched(self, pairing: Pairing, count: int) -> Matched:
        """Return the descriptor matches of one level. From now on they are evidence for every candidate."""
        if (pairing, count) not in self._matched:
            self._matched[pairing, count] = surface_matches(pairing, count, self.mirror)
            for candidate in self.candidates:
                self._count_matches(candidate)
        return self._matched[pairing, count]

    def enter_rough(self, pairing: Pairing, poses: Array, widths: tuple[float, ...] = (1.0, 0.6)) -> None:
        """Settle poses on the surfaces, and enter the most promising."""
        if not len(poses):
            return
        rough, (source, target) = pairing.views(ROUGH)[0], pairing.views(COARSE)
        poses = settle(rough, target, self._allowed(poses), widths, self.scaled)
        if len(poses) > 1:
            promises = promise(weigh(rough, target, poses)) + _NEARBY / 2 * self._nearness(poses)
            poses = poses[np.argsort(-promises, kind="stable")]
            poses = poses[self._distinct(self._places(poses), 1.5 * target.size, _KEPT)]
        self.enter(settle(source, target, poses, (0.8, 0.5, 0.4, 0.4), self.scaled))

    def enter(self, poses: Array, exact: bool = False) -> None:
        """Enter poses as they are. `exact` ones may lay single points on each other."""
        poses = self._allowed(poses)
        scales = np.linalg.norm(poses[:, :-1, 0], axis=1)
        least, most = self.problem.model.scales
        pairings = [self.pairing(scale) if least <= scale <= most else None for scale in scales]
        for pairing in filter(None, dict.fromkeys(pairings)):
            group = poses[[other is pairing for other in pairings]]
            spatial = self.dimension <= 3 and not pairing.marks
            by_points = exact or not spatial or min(len(pairing.source), len(pairing.target)) < _SMALL
            found = fits(pairing, group) if spatial else [None] * len(group)
            for pose, places, fit, nearness in zip(
                group, self._places(group), found, self._nearness(group), strict=True
            ):
                self.candidates.append(candidate := Candidate(pose, pairing, places, fit, nearness))
                self._count_matches(candidate)
                if by_points:
                    candidate.coincide(self.probe.contact(pose))

    def keep(self, candidates: list[Candidate]) -> None:
        """Strike out all others, and take note of where these now lie."""
        for candidate in candidates:
            candidate.places = self._places(candidate.pose[None])[0]
        self.candidates, self._ranked = candidates, None

    def ranked(self) -> list[Candidate]:
        """Return the distinct candidates, the best first. Of near ties, that is the one that moves least."""
        if self._ranked is None:
            whole = any(c.fit and c.fit.whole > 0 for c in self.candidates)
            for candidate in self.candidates:
                candidate.rate(whole)
            ranked = sorted(self.candidates, key=lambda c: -c.merit - _NEARBY * c.nearness)
            if self.problem.landmarks is not None:
                ranked = self._by_landmarks(ranked)
            if len(ranked) > 1:
                places = np.array([candidate.places for candidate in ranked])
                ranked = [ranked[row] for row in self._distinct(places, self._apart(ranked[0]), 12)]
            self._ranked = ranked
        return self._ranked

    @property
    def best(self) -> Candidate | None:
        return next(iter(self.ranked()), None)

    @property
    def decided(self) -> bool:
        """Whether more candidates are unlikely to change the verdict."""
        best = self.best
        return best is not None and best.score >= DECISIVE and best.sharp and not self.rivals(best, 2 * TIE)

    def rivals(self, best: Candidate, margin: float = TIE) -> list[Candidate]:
        return [other for other in self.ranked() if other is not best and other.merit > best.merit - margin]

    def _apart(self, best: Candidate) -> float:
        radius = min(self.problem.source.radius * best.pairing.scale, self.problem.target.radius)
        return min(_DISTINCT * best.pairing.size(COARSE), 0.3 * radius) if best.fit else 0.1 * radius

    def _by_landmarks(self, ranked: list[Candidate]) -> list[Candidate]:
        """Keep the candidates that bring the landmarks about as close together as any does."""
        assert self.problem.landmarks is not None
        source, target = self.problem.landmarks.source, self.problem.landmarks.target
        gaps = [np.median(np.linalg.norm(Linear(c.pose).apply(source) - target, axis=1)) for c in ranked]
        return [c for c, gap in zip(ranked, gaps, strict=True) if gap <= 2 * min(gaps) + self._apart(c)]

    def _count_matches(self, candidate: Candidate) -> None:
        self._ranked = None
        for (pairing, _), matched in self._matched.items():
            if abs(math.log(pairing.scale / candidate.pairing.scale, _SCALE_STEP)) < 1.5:
                pose = candidate.pose.copy()
                pose[:-1, :-1] /= pairing.scale
                candidate.matches = max(candidate.matches, len(matched.agreeing(pose)))

    def _allowed(self, poses: Array) -> Array:
        model = self.problem.model
        return (
            np.array([model.allowed(Linear(p)).matrix for p in poses])
            if model.locks and len(poses)
            else poses
        )

    def _places(self, poses: Array) -> Array:
        return self._markers @ poses[:, :-1, :-1].transpose(0, 2, 1) + poses[:, None, :-1, -1]

    def _nearness(self, poses: Array) -> Array:
        gaps = poses - self.problem.given.matrix
        turns = np.linalg.norm(gaps[:, :-1, :-1], axis=(1, 2)) / np.linalg.norm(poses[:, :-1, 0], axis=1)
        shifts = np.linalg.norm(gaps[:, :-1, -1], axis=1) / self.problem.target.radius
        return 0.7 * (1 - turns / 2.4).clip(0) + 0.3 / (1 + 2 * shifts)  # no credit beyond a turn of 116°

    @staticmethod
    def _distinct(places: Array, apart: float, most: int) -> list[int]:
        """Return the rows of `places` (P, K, D) that are `apart` from every earlier one kept."""
        flat = places.reshape(len(places), -1)
        squares = np.einsum("ij,ij->i", flat, flat)
        same = squares + squares[:, None] - 2 * flat @ flat.T < apart**2 * places.shape[1]
        kept: list[int] = []
        spent = np.zeros(len(places), bool)
        for row in range(len(places)):
            if not spent[row] and len(kept) < most:
                kept.append(row)
                spent |= same[row]
        return kept
