"""The stages for clouds that can share only single points."""

from collections.abc import Sequence

import numpy as np

from ..cloud import Array
from ..transforms import Linear
from .hypotheses.constellations import constellations
from .hypothesis import Hypothesis, Ranked
from .refinement.coincident import fit_coincident
from .scene import Kind, Scene
from .verification.coincidence import coincidence
from .verification.ranking import merged


def triangles(scene: Scene, ranked: Ranked, mirror: bool = False) -> Array:
    clouds = scene.problem.source.pyramid, scene.problem.target.pyramid
    # On a lattice all triangles are alike, and only a copy or the way its points stray can show.
    effort = 1 if scene.kind is Kind.LATTICE else 3
    return constellations(
        *clouds, scene.scaled, np.linalg.det(scene.upright(mirror)) < 0, scene.neighbourhood, effort
    )


def mirrored_triangles(scene: Scene, ranked: Ranked) -> Array:
    return np.empty(0) if scene.problem.guessed else triangles(scene, ranked, True)


def verify_points(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    found = []
    clouds = scene.problem.source.pyramid, scene.problem.target.pyramid
    for pose in proposals:
        if found and coincidence(*clouds, pose, scene.scaled).log_nfa > 0:
            continue
        problem = scene.problem_for(pose)
        fit, evidence = fit_coincident(problem, problem.model.allowed(Linear(pose)))
        found.append(Hypothesis(fit.pose.matrix, evidence.log_odds, fit=fit, exact=True))
    return merged(scene, ranked, found)
