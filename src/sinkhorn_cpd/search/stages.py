"""Where candidates come from, the cheapest and likeliest first."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..cloud import Array
from ..models.motion import motion_matrix
from ..recipes import SinkhornCPD
from .consensus import Matched
from .contest import Contest
from .matches import constellation_matches, mark_matches, mark_scales
from .pairing import COARSE, FINE, FINEST, ROUGH, Pairing
from .sweep import sweep

Stage = Callable[[Contest], None]

_POSES = {COARSE: 30, FINE: 50, FINEST: 50}  # fitted to the matches of each level
_ALL_PAIRS = 6000  # the most pairs of marks to try
_MARK_TOLERANCES = 0.002, 0.01, 0.05  # in radii
_MOST_POINTS = 300_000  # whose constellations are compared
_OTHER_SCALES = [1.2**step for step in (1, -1, 2, -2, 3, -3, 4, -4, 5, -5)]  # about the ratio of the radii


def stages(contest: Contest) -> Iterator[tuple[Stage, ...]]:
    """Yield rounds of stages. The search stops after any round that decides it."""
    problem = contest.problem
    ratio = problem.target.radius / problem.source.radius if contest.scaled else 1.0
    pairing = contest.pairing(ratio)
    few = len(problem.source.pyramid) * len(problem.target.pyramid) <= _ALL_PAIRS
    by_points: Stage = by_marks if few else partial(by_constellations, ratio)
    if pairing.marks:
        yield as_given, by_points
        return
    coarse, swept = partial(by_features, pairing, COARSE), partial(by_sweep, pairing)
    if pairing.surfaces:
        yield as_given, coarse, by_symmetry
        yield swept, by_symmetry
    else:
        yield as_given, by_points
        yield coarse, swept, by_symmetry
    if contest.best and contest.best.fit and contest.best.fit.whole > 0.5:
        return  # finer matches would only find the same poses again
    if contest.scaled:
        for scale in (1.0, *(ratio * factor for factor in _OTHER_SCALES)):
            yield (partial(by_features, contest.pairing(scale), COARSE),)
        pairing = contest.best.pairing if contest.best else pairing
    for coarser, count in ((COARSE, FINE), (FINE, FINEST)):
        if pairing.size(count) < 0.9 * pairing.size(coarser):
            yield partial(by_features, pairing, count), by_symmetry
    if pairing.surfaces and max(len(pairing.source), len(pairing.target)) < FINE:
        yield (by_points,)


def as_given(contest: Contest) -> None:
    """The pose in which the clouds came, and the same with their centres or their landmarks together."""
    problem = contest.problem
    if np.linalg.det(problem.given.matrix) * np.linalg.det(contest.upright) < 0:
        return
    poses = np.array([problem.given.matrix] + [problem.start.matrix] * (not problem.guessed))
    pairing = contest.pairing(problem.given.scale)
    if not pairing.surfaces or problem.landmarks is not None:
        contest.enter(poses, exact=True)
    if not pairing.marks:
        contest.enter_rough(pairing, poses, (2.0, 1.5, 1.0, 0.6))


def by_annealing(share: float, contest: Contest) -> None:
    """Sinkhorn-CPD from the start pose, with this share of the paper's first σ."""
    problem = contest.problem
    solution = SinkhornCPD(sigma=share * problem.wide_sigma * problem.target.unit, iterations=60).run(problem)
    poses, pairing = solution.pose.matrix[None], contest.pairing(solution.pose.scale)
    if contest.dimension <= 3 and pairing.surfaces:
        contest.enter_rough(pairing, poses)
    else:
        contest.enter(poses, exact=True)


def by_features(pairing: Pairing, count: int, contest: Contest) -> None:
    poses = contest.matched(pairing, count).poses(_POSES[count], contest.upright, contest.scaled)
    contest.enter_rough(pairing, _scaled(poses, pairing.scale))


def by_sweep(pairing: Pairing, contest: Contest) -> None:
    start = contest.problem.given.matrix
    start = start if np.linalg.det(start) * np.linalg.det(contest.upright) > 0 else contest.upright
    poses = sweep(pairing.source, pairing.target, start, contest.problem.backend, contest.scaled)
    contest.enter_rough(pairing, poses)


def by_symmetry(contest: Contest) -> None:
    """The best pose turned about the principal axes of either cloud: its likeliest rivals."""
    best = contest.best
    if best is None or best.fit is None or best.fit.whole < -1:
        return
    source, target = best.pairing.views(ROUGH)
    poses = [best.pose @ turn for turn in _own_turns(source.points, source.weights)]
    poses += [turn @ best.pose for turn in _own_turns(target.points, target.weights)]
    contest.enter_rough(best.pairing, np.array(poses))


def by_constellations(scale: float, contest: Contest) -> None:
    source, target = contest.probe.source, contest.probe.target
    if max(len(source), len(target)) <= _MOST_POINTS:
        _enter_exact(contest, constellation_matches(source, target, scale), scale, 4)


def by_marks(contest: Contest) -> None:
    source, target = contest.probe.source.points, contest.probe.target.points
    for scale in mark_scales(source, target) if contest.scaled else [1.0]:
        radius = min(scale * contest.problem.source.radius, contest.problem.target.radius)
        for tolerance in _MARK_TOLERANCES:
            _enter_exact(contest, mark_matches(scale * source, target, tolerance * radius), scale, 12)


def _enter_exact(contest: Contest, matched: Matched, scale: float, most: int) -> None:
    contest.enter(_scaled(matched.poses(most, contest.upright, contest.scaled), scale), exact=True)


def _scaled(poses: Array, scale: float) -> Array:
    poses[:, :-1, :-1] *= scale
    return poses


def _own_turns(points: Array, weights: Array) -> list[Array]:
    """Return half turns about the principal axes, and smaller ones where two spreads are alike."""
    centre = weights @ points / weights.sum()
    spreads, axes = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    dimension = len(centre)
    turns = []
    for k in range(3 if dimension == 3 else 1):
        axis, (low, high) = (axes[:, k], np.delete(spreads, k)) if dimension == 3 else (np.ones(1), spreads)
        for angle in np.linspace(0, 2 * math.pi, 12 if low > 0.6 * high else 2, endpoint=False)[1:]:
            turns.append(motion_matrix(np.concatenate([np.zeros(dimension), angle * axis]), centre))
    return turns
