"""Grow a few pairs of points into a warp of all, by matching only where the warp so far is sure enough."""

import math
from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....models.elastic import Deformation, Elastic
from ....protocols import Matches, State
from ....schedules import SMALLEST_SIGMA
from ....solvers.loop import Solution
from ...warp import WarpHypothesis

NEIGHBOURS = 8  # over which the density of the points is measured
# Standard deviations in spacings: the widest prediction to act on, and the least error while growing.
_SURE, _ROUGH = 0.16, 0.05
_ODDS = 1.5  # a pair must be this many times as likely as a chance neighbour
_ROUNDS, _LAST_ROUNDS = 80, 3
_FOUND = 0.35  # the share of a pair's neighbours that must be paired too; chance gives about a tenth
# In the end the pairs must outnumber the warp's degrees of freedom this many times. Of the points that land
# within so many spacings of a target, at most this share may be in places with hardly any pairs.
_SUPPORT, _AMONG, _ASTRAY = 3.0, 0.6, 0.015


def room(distances: Array, dimension: int) -> Array:
    """Return the area or volume for each point, from (N, K) sorted distances to itself and its neighbours."""
    ball = math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1)
    return ball * distances[:, NEIGHBOURS] ** dimension / NEIGHBOURS


def grown(warp: WarpHypothesis, pairs: Array, caution: float = 1.0) -> WarpHypothesis | None:
    """Return the warp that (K, 2) rows of source and target grow into, if that is far beyond chance.

    While it grows, it expects bends `caution` times as large as usual, and so takes shorter steps.
    """
    from scipy.spatial import KDTree

    problem, model = warp.problem, warp.model
    if not isinstance(model, Elastic):
        return None
    source, target = problem.source.pyramid.cells(0.0), problem.target.pyramid.cells(0.0)
    tree, size = KDTree(target.points), problem.source.dimension
    rooms = room(tree.query(target.points, NEIGHBOURS + 1)[0], size)
    spacing = float(np.median(rooms)) ** (1 / size)
    around = KDTree(source.points).query(source.points, 2 * NEIGHBOURS)[1]
    partners, paired = np.zeros(len(source), int), np.zeros(len(source), bool)
    partners[pairs[:, 0]], paired[pairs[:, 0]] = pairs[:, 1], True
    pose: Deformation = model.lifted(warp.start.pose)
    loose = caution**2 * pose.variances
    moved, sigmas, most, finishing = pose.apply(source.points), [_ROUGH * spacing], 0, 0
    for done in range(_ROUNDS):
        count = int(paired.sum())
        if count <= size:
            return None
        finishing = finishing + 1 if count < 1.005 * most else 0
        most, evidence = max(most, count), replace(model.evidence, most=count)
        fitting = replace(model, evidence=evidence, momentum=0.0)
        pose = replace(pose, system=None, variances=pose.variances if finishing else loose)
        state = State(source, target, pose, moved, sigmas[-1], done, problem.backend)
        matches = Matches(paired * source.weights, target.points[partners])
        pose = replace(fitting, learns=finishing > 0).fit(state, matches)
        assert pose.system is not None
        moved, freedom = pose.apply(source.points), pose.system.decided.sum()
        noise = math.sqrt(matches.variance(moved) * count / max(count - freedom, count / 4))
        sigmas.append(max(noise, SMALLEST_SIGMA, _ROUGH * spacing / 3**finishing))
        gaps, partners = tree.query(moved)
        variances = pose.uncertainty(source.points) + sigmas[-1] ** 2
        odds = (
            rooms[partners] * np.exp(-(gaps**2) / (2 * variances)) / (2 * math.pi * variances) ** (size / 2)
        )
        sure = variances < (_SURE * spacing) ** 2
        hits = sure & (odds > _ODDS)
        # Where the warp has gone astray, hits are few. It forgets them, and comes back better informed.
        before, paired = paired, hits & (hits[around].sum(axis=1) > _FOUND * sure[around].sum(axis=1))
        if finishing >= _LAST_ROUNDS and paired.sum() < 1.005 * count:
            astray = paired[around].mean(axis=1)[gaps < _AMONG * spacing] < _FOUND / 2
            if count < _SUPPORT * freedom or astray.mean() > _ASTRAY:
                return None
            solution = Solution(pose, sigmas, bool((before == paired).all()), state, matches)
            return replace(warp, solution=solution, sigma=sigmas[-1], tested=True, coincident=True)
    return None
