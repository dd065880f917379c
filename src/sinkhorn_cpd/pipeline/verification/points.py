"""Weigh poses of clouds that can share only single points."""

from collections.abc import Sequence

from ...cloud import Array
from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked
from ..refinement.coincident import fit_coincident
from ..scene import Scene
from .coincidence import coincidence
from .ranking import merged


def verify_points(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    """Fit the first pose, and any other that chance does not explain."""
    found: list[Hypothesis] = []
    clouds = scene.problem.source.pyramid, scene.problem.target.pyramid
    for pose in proposals:
        if found and coincidence(*clouds, pose, scene.scaled).log_nfa > 0:
            continue
        problem = scene.problem_for(pose)
        fit, evidence = fit_coincident(problem, problem.model.allowed(Linear(pose)))
        found.append(Hypothesis(fit.pose.matrix, evidence.log_odds, fit=fit, exact=True))
    return merged(scene, ranked, found)
