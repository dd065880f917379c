"""Warps of clouds with features start from the similarity that the features give."""

from collections.abc import Callable
from dataclasses import replace

from ..models.rigid import Rigid
from ..recipes.base import Problem
from .appearance import features_alone
from .assessment.verdict import Doubt, Outcome
from .assessment.warps.findings import confidence_of
from .run import follow
from .scene import Kind, Scene

_SETTLED = Doubt.DEGENERATE, Doubt.RIVALS  # doubts about the shapes that agreeing features remove
_NEAR = 0.25  # in radii: a warp that ends further from the features' pose does not rest on them


def warp_by_features(problem: Problem, solve: Callable[[Problem], Outcome], search: bool) -> Outcome:
    """Run `solve`, from the features' pose if they have one and the method may `search` for its start."""
    scene = Scene(replace(problem, kind="rigid", model=Rigid(), progress=None))
    if scene.kind is Kind.MARKS:
        return solve(problem)
    found = follow(scene, features_alone(scene))
    if found.verdict != "good":
        return solve(problem)
    pose = found.solution.pose
    outcome = solve(replace(problem, given=pose, guessed=True) if search else problem)
    points = problem.source.pyramid.sample
    gaps = outcome.solution.pose.apply(points) - pose.apply(points)
    if (gaps * gaps).sum(axis=1).mean() > (_NEAR * problem.source.radius) ** 2:
        return outcome
    findings = tuple(finding for finding in outcome.findings if finding.doubt not in _SETTLED)
    if findings == outcome.findings:
        return outcome
    confidence = confidence_of(findings)
    return replace(outcome, findings=findings, confidence=confidence, alternatives=(), weak_directions=())
