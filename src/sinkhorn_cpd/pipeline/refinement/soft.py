"""Sinkhorn-CPD at a small σ, for clouds whose noise is nearly as large as their spacing."""

from dataclasses import replace

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...geometry.clutter import without_clutter
from ...geometry.surface import Surface
from ...matching.surface import SurfaceSinkhorn
from ...models.motion import generators
from ...recipes.base import Problem
from ...schedules import Annealed
from ...solvers.loop import Solution, alternate
from ...transforms import Linear
from ..assessment.covariance import few
from ..assessment.degeneracy import NullSpace
from .patches import Patches
from .samples import SPARSER

_MOST = 10_000  # points. A larger cloud that stays rough when they are averaged is rough, and not noisy
_NOISY = 0.2  # noise over spacing: with more, soft matches end nearer the truth than quadrics do
_SIGMA = 0.55  # in spacings
_GAPS = {2: 1.8, 3: 1.0}  # in spacings: random points leave longer gaps on a curve than on a surface
_LANDMARK_SHARE = 1e-4  # picked points are rough, so they only decide what the surfaces leave open
_SETTLED = 0.01  # in σ: shorter steps only follow the noise
_NUDGE = 0.1  # in σ
_BORDERS = {2: 2.0, 3: 1.3}  # for the errors that neighbouring patches share, as measured on simulated noise
_MATCHER = SurfaceSinkhorn(True)


def small(problem: Problem) -> bool:
    """Say whether both clouds are small and of like density, so that single points can be matched softly."""
    source, target = problem.source.pyramid, problem.target.pyramid
    return (
        max(len(source), len(target)) <= _MOST
        and 1 / SPARSER < source.dense_spacing / target.dense_spacing < SPARSER
    )


def noisy(problem: Problem) -> bool:
    """Say whether they are, and one is too noisy for its normals to be of use."""
    scans = problem.source, problem.target
    return small(problem) and max(Surface.of(scan.pyramid).roughness for scan in scans) > _NOISY


def soft_cells(problem: Problem, pose: Linear) -> tuple[Cells, Cells, float]:
    """Return the source and the target to match, and the σ that suits them."""
    source, target = (without_clutter(scan.pyramid) for scan in (problem.source, problem.target))
    spacing = _GAPS[pose.dimension] * max(pose.scale * source.dense_spacing, target.dense_spacing)
    return source.at(spacing / pose.scale).evened, target.at(spacing).evened, _SIGMA * spacing


def soft_fit(problem: Problem, pose: Linear, narrowing: float = 1.0) -> Solution:
    """Fit all the points by soft matches, at this share of the usual σ."""
    source, target, sigma = soft_cells(problem, pose)
    model, marks, sigma = problem.model, problem.model.landmarks, narrowing * sigma
    model = replace(model, landmarks=replace(marks, share=_LANDMARK_SHARE)) if marks else model
    schedule = Annealed(sigma, 1.0, 25, stretch=4.0, tolerance=_SETTLED)
    return alternate(source, target, _MATCHER, model, schedule, pose, sigma, problem.backend)


def soft_sandwich(solution: Solution, space: NullSpace) -> Array:
    """Return the (K, K) covariance of a soft fit's firm motions, about the centre of `space`.

    Soft matches follow a point part of the way, so the response to a nudge along each axis is measured.
    """
    state, last, firm = solution.state, solution.matches, space.firm
    assert state and last
    count, dimension = state.moved.shape

    def forces(shift: Array) -> Array:
        moved = state.moved + shift
        matches = _MATCHER.match(state._replace(moved=moved), last)
        assert matches.precision is not None
        return matches.weights[:, None] * np.einsum("nij,nj->ni", matches.precision, matches.goals - moved)

    basis = np.tensordot(firm.T, generators(dimension, len(firm) > len(generators(dimension))), 1)
    motions = np.tensordot(basis, np.column_stack([state.moved - space.centre, np.ones(count)]), (2, 1))
    here, nudge = forces(np.zeros(dimension)), _NUDGE * state.sigma
    yielding = sum(
        motions[:, k, None] * (here - forces(nudge * axis)).T for k, axis in enumerate(np.eye(dimension))
    )
    response = np.tensordot(motions, yielding, ((1, 2), (1, 2))) / nudge
    patches = Patches.of(state.moved, last.weights * (last.weights.sum() / (last.weights @ last.weights)))
    spread = firm @ np.linalg.pinv(response) @ patches.sums((motions * here.T).sum(axis=1)).T
    spare = max(len(patches.masses) - len(response), len(response))
    return _BORDERS[dimension] * few(spare, len(response)) * spread @ spread.T
