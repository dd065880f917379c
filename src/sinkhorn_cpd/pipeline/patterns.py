"""The stages for clouds that can share only single points."""

from collections.abc import Sequence

import numpy as np

from ..cloud import Array
from ..transforms import Linear
from .hypotheses.constellations import constellations
from .hypothesis import Hypothesis, Ranked
from .refinement.coincident import fit_coincident
from .scene import Scene
from .verification.ranking import merged

_FITTED = 6  # of one generator's poses


def triangles(scene: Scene, ranked: Ranked, mirror: bool = False) -> Array:
    clouds = scene.problem.source.pyramid, scene.problem.target.pyramid
    return constellations(
        *clouds, scene.scaled, np.linalg.det(scene.upright(mirror)) < 0, scene.neighbourhood
    )


def mirrored_triangles(scene: Scene, ranked: Ranked) -> Array:
    return np.empty(0) if scene.problem.guessed else triangles(scene, ranked, True)


def verify_points(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    found = []
    for pose in proposals[:_FITTED]:
        problem = scene.problem_for(pose)
        fit, evidence = fit_coincident(problem, problem.model.allowed(Linear(pose)))
        found.append(Hypothesis(fit.pose.matrix, evidence.log_odds, fit=fit, exact=True))
    return merged(scene, ranked, found)
