"""Least squares on the points that two clouds have in common: where Sinkhorn-CPD ends as σ shrinks."""

import math
from dataclasses import replace

import numpy as np

from ...cloud import Array
from ...geometry.correspondence import correspond
from ...models.motion import generators, normal_equations
from ...protocols import Matches
from ...recipes.base import Problem
from ...transforms import Linear
from ..assessment.covariance import few, reported
from ..assessment.degeneracy import NullSpace
from ..verification.coincidence import RESOLUTION, SAME_POINT, Coincidence, coincidence
from .fitted import Fitted

_PAIRS = 4096  # the most points to fit
_STEPS, _HOPEFUL = 12, 3  # at most, and while chance still explains the pairs
_SETTLED = 0.3  # in standard deviations of the pose: a shorter step ends the fit
_LANDMARK_SHARE = 1e-4  # picked points are rough, so they only decide what the pairs leave open
_LEVER = 4.0  # in root mean square gaps: points nearer than this to one line hold no turn about it
_SHAPED = 20  # pairs that show the shape of the noise half-way; with fewer it is taken for a ball


def fit_coincident(problem: Problem, pose: Linear, steps: int = _STEPS) -> tuple[Fitted, Coincidence]:
    """Pair the points that coincide under `pose` and fit them, in turn. With no `steps`, only pair them."""
    model = replace(problem.model, scales=(0.0, math.inf))  # pairs cannot collapse a cloud
    if model.landmarks:
        model = replace(model, landmarks=replace(model.landmarks, share=_LANDMARK_SHARE))
    source, target = problem.source.pyramid, problem.target.pyramid
    history: tuple[float, ...] = ()
    found, converged = coincidence(source, target, pose.matrix, model.scaled, _PAIRS), not steps
    while len(history) < steps and len(found.points) and not converged:
        sigma, before = (
            max(found.noise, RESOLUTION / 10) / math.sqrt(pose.dimension),
            pose.apply(found.points),
        )
        pose = model.solve(found.points, Matches(found.weights, found.partners), pose)
        converged = bool(np.linalg.norm(pose.apply(found.points) - before) < _SETTLED * sigma)
        history += (sigma,)
        found = coincidence(source, target, pose.matrix, model.scaled, _PAIRS)
        if len(history) >= _HOPEFUL and found.log_nfa > 0:
            break
    count, spatial = len(found.points), pose.dimension <= 3
    gaps = found.partners - pose.apply(found.points)
    rmse = math.sqrt(np.vdot(gaps, gaps) / count) if count else math.nan
    tolerance = SAME_POINT * max(rmse, RESOLUTION) if count else 0.0
    space = _null_space(problem, pose, found, tolerance / SAME_POINT) if count and spatial else None

    def covariance() -> Array:
        if space is None:
            return problem.target.radius**2 * np.eye(pose.dimension * (pose.dimension + 1) // 2)
        return reported(
            _sandwich(found, gaps, space, model.scaled), space, problem.target.radius, pose.translation
        )

    def inliers() -> Array:
        return correspond(pose.apply(problem.source.points), target.points, tolerance, False).rows >= 0

    overlap = found.share * min(len(target) / len(source), 1)
    return Fitted(pose, converged, history, covariance, inliers, overlap, rmse, tolerance, space), found


def _null_space(problem: Problem, pose: Linear, found: Coincidence, noise: float) -> NullSpace:
    """Split the motions that no lock holds. Only pairs on one line leave any open."""
    model, points, shares = problem.model, found.partners, found.weights / found.weights.sum()
    centre, basis = shares @ points, generators(pose.dimension, model.scaled)
    radius = max(math.sqrt(shares @ ((points - centre) ** 2).sum(axis=1)), noise)
    metric = np.diag([1.0] * pose.dimension + [radius**2] * (len(basis) - pose.dimension))
    locks = model.locks
    allowed = (
        locks.motions(locks.parameters(pose.matrix, model.scaled), centre) if locks else np.eye(len(basis))
    )
    unit = allowed @ np.linalg.inv(np.linalg.cholesky(allowed.T @ metric @ allowed)).T
    stiffness, axes = np.linalg.eigh(
        unit.T @ normal_equations(points, points, shares, None, centre, basis)[0] @ unit
    )
    held = stiffness > min((_LEVER * noise / radius) ** 2, 0.01)
    return NullSpace(unit @ axes[:, ~held], unit @ axes[:, held], stiffness[held], centre, metric)


def _sandwich(found: Coincidence, gaps: Array, space: NullSpace, scaled: bool) -> Array:
    """Return the firm motions' covariance. The noise may differ between the axes, as a microscope's does."""
    (count, dimension), firm = gaps.shape, space.firm
    spare, trust = max(gaps.size - firm.shape[1], 1), count / (count + _SHAPED)
    scatter = gaps.T @ gaps * dimension / spare
    noise = trust * scatter + (1 - trust) * np.trace(scatter) / dimension * np.eye(dimension)
    points, shares = found.partners, found.weights / found.weights.sum()
    frame = space.centre, generators(dimension, scaled)
    force = normal_equations(points, points + gaps, shares, None, *frame)[1]
    forces = normal_equations(points, points, shares**2, np.tile(noise, (count, 1, 1)), *frame)[0]
    inverse = firm / space.stiffness @ firm.T
    step = inverse @ force  # which covers the bias of any other method
    return few(spare, firm.shape[1]) * inverse @ forces @ inverse + np.outer(step, step)
