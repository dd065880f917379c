"""Sinkhorn-CPD at a small σ, for clouds whose noise is as large as their spacing."""

from dataclasses import replace

from ...geometry.clutter import without_clutter
from ...geometry.surface import ROUGH, Surface
from ...matching.surface import SurfaceSinkhorn
from ...recipes.base import Problem
from ...schedules import Annealed
from ...solvers.loop import Solution, alternate
from ...transforms import Linear
from .samples import SPARSER

_MOST = 10_000  # points. A larger cloud that stays rough when they are averaged is rough, and not noisy
_SIGMA = 0.55  # in spacings
_GAPS = {2: 1.8, 3: 1.0}  # in spacings: random points leave longer gaps on a curve than on a surface
_LANDMARK_SHARE = 1e-4  # picked points are rough, so they only decide what the surfaces leave open


def noisy(problem: Problem) -> bool:
    """Say whether both clouds are small, of like density, and one too noisy for its normals to be of use."""
    source, target = problem.source.pyramid, problem.target.pyramid
    return (
        max(len(source), len(target)) <= _MOST
        and 1 / SPARSER < source.dense_spacing / target.dense_spacing < SPARSER
        and max(Surface.of(source).roughness, Surface.of(target).roughness) > ROUGH
    )


def soft_fit(problem: Problem, pose: Linear) -> Solution:
    """Fit all the points by soft matches."""
    source, target = (without_clutter(scan.pyramid) for scan in (problem.source, problem.target))
    spacing = _GAPS[pose.dimension] * max(pose.scale * source.dense_spacing, target.dense_spacing)
    sigma = _SIGMA * spacing
    model, marks = problem.model, problem.model.landmarks
    model = replace(model, landmarks=replace(marks, share=_LANDMARK_SHARE)) if marks else model
    schedule = Annealed(sigma, 1.0, 25, stretch=4.0, tolerance=2e-3)
    cells = source.at(spacing / pose.scale).evened, target.at(spacing).evened
    return alternate(*cells, SurfaceSinkhorn(True), model, schedule, pose, sigma, problem.backend)
