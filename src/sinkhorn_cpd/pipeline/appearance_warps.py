"""Warps of clouds with features start from the similarity that the features give."""

from dataclasses import replace

from ..models.rigid import Rigid
from ..recipes.base import Problem
from ..solvers.loop import Solution
from .appearance import features_alone
from .run import follow
from .scene import Kind, Scene

_SCALES = 0.25, 4.0  # in the working frames, where the radii differ by a factor of 3 at most
_NEAR = 0.25  # in radii: a warp that ends further from the features' pose does not rest on them


def anchored(problem: Problem) -> Problem:
    """Return the problem with the features' pose as its guess, if they have a good one."""
    if not problem.features:
        return problem
    scene = Scene(replace(problem, kind="similarity", model=Rigid(True, scales=_SCALES), progress=None))
    if scene.kind is Kind.MARKS or (found := follow(scene, features_alone(scene))).verdict != "good":
        return problem
    return replace(problem, given=found.solution.pose, guessed=True, anchored=True)


def anchored_near(problem: Problem, solution: Solution) -> Problem:
    """Return the problem on which to judge a named method: anchored if it ended at the features' pose."""
    if (found := anchored(problem)) is problem:
        return problem
    points = problem.source.pyramid.sample
    gaps = getattr(solution.pose, "transform", solution.pose).apply(points) - found.given.apply(points)
    return found if (gaps * gaps).sum(axis=1).mean() < (_NEAR * problem.target.radius) ** 2 else problem
