"""The uncertainty of a pose, from the scatter of the data round it."""

from collections.abc import Callable

import numpy as np

from ..cloud import Array
from ..matching.surface import SurfaceSinkhorn
from ..models.motion import generators, motion_matrix, normal_equations
from ..protocols import Matches, State
from ..recipes.base import Problem
from ..transforms import Linear
from .freedom import Freedom, open_parameters
from .pairing import Pairing
from .probe import Contact, Probe
from .refine import SAME_POINT, fine_levels

Covariance = Callable[[], Array]  # few callers ask for it, so it is computed on demand

_PATCHES, _PATCH_WIDTH = 64, 5.5  # the most patches, and the least width of one in cells
_BORDERS = {2: 2.0, 3: 1.5}  # for the errors that neighbouring patches share, as measured on simulated noise
_ROBUST = 1.7  # weights that fall with the residual make the fit respond less than its equations say
_NUDGE = 0.1  # in σ
_ROUNDING = 1e-7  # in radii


def point_covariance(problem: Problem, probe: Probe, pose: Linear, contact: Contact) -> Array:
    """Return the least-squares covariance of the points that coincide."""
    weights = probe.sample.weights * (contact.distances <= SAME_POINT * max(contact.noise, _ROUNDING))
    basis, moved = _basis(problem), pose.apply(probe.sample.points)
    hessian, force = normal_equations(moved, contact.partners, weights, None, pose.translation, basis)
    spare = max(int(np.count_nonzero(weights)) * pose.dimension - len(basis), 1)
    variance = weights @ ((contact.partners - moved) ** 2).sum(axis=1) / spare
    inverse = np.linalg.pinv(hessian, hermitian=True)
    step = inverse @ force
    return _padded(
        problem, _few(spare, len(basis)) * max(variance, _ROUNDING**2) * inverse + np.outer(step, step)
    )


def plane_covariance(problem: Problem, pose: Linear, state: State, matches: Matches, swapped: bool) -> Array:
    """Return the sandwich covariance of single points on tangent planes. If `swapped`, the target's moved."""
    assert matches.precision is not None
    moved, goals, precision = state.moved, matches.goals, matches.precision
    if swapped:
        turn = pose.linear / pose.scale
        moved, goals, precision = pose.apply(goals), pose.apply(moved), turn @ precision @ turn.T
    basis, matches = _basis(problem), matches._replace(goals=goals, precision=precision)
    inverse = np.linalg.pinv(
        normal_equations(moved, goals, matches.weights, precision, pose.translation, basis)[0]
    )
    spread = _forces(moved, matches, basis, pose.translation) @ inverse
    spare = max(int(np.count_nonzero(matches.weights)) - len(basis), 1)
    covariance = _ROBUST * _few(spare / 2, len(basis)) * spread.T @ spread
    return _padded(problem, covariance + _ROUNDING**2 * np.eye(len(basis)))


def surface_covariance(
    problem: Problem, pairing: Pairing, pose: Linear, freedom: Freedom, slack: float | None = None
) -> Array:
    """Return the sandwich covariance of the refinement.

    Free motions are uncertain by `slack`, by default as much as the cloud is wide.
    Soft matches share target points, so errors count as independent only between patches. The response to a
    motion is measured, because soft matches follow the source part of the way. The step that the refinement
    would still take is added, which covers the bias of any other method.
    """
    source, target, matcher, sigma = fine_levels(pairing)
    basis, rows, centre = _basis(problem), open_parameters(problem), pose.translation
    state = State(source, target, pose, pose.apply(source.points), sigma, 0, problem.backend)
    matches = matcher.match(state, matcher.match(state, None))
    pulls = _pulls(matcher, state, matches, basis, centre)
    response = np.empty((len(basis), len(basis)))
    for k, row in enumerate(rows):
        nudge = np.zeros(len(freedom.metric))
        nudge[row] = _NUDGE * sigma / np.sqrt(freedom.metric[row, row])
        ends = [Linear(motion_matrix(side * nudge, centre)).apply(state.moved) for side in (-1, 1)]
        before, after = (
            _pulls(matcher, state._replace(moved=end), matches, basis, centre).sum(0) for end in ends
        )
        response[:, k] = (before - after) / (2 * nudge[row])
    mass = np.cumsum(matches.weights)
    cells = np.count_nonzero(matches.weights)
    patches = int(np.clip(cells / _PATCH_WIDTH ** (pose.dimension - 1), 3 * len(freedom.metric), _PATCHES))
    patch = np.minimum(mass * (patches / (mass[-1] or 1.0)), patches - 1).astype(np.intp)
    sums = np.array([np.bincount(patch, column, patches) for column in pulls.T]).reshape(len(basis), patches)
    inverse = np.linalg.pinv(response)
    step, spread = inverse @ sums.sum(axis=1), inverse @ (sums - sums.mean(axis=1, keepdims=True))
    free = freedom.free.copy()
    free[: pose.dimension] += (
        np.tensordot(free.T, generators(pose.dimension, problem.kind != "rigid"), 1)[:, :, :-1]
        .dot(centre - freedom.centre)
        .T
    )
    wide = (slack or problem.target.radius) * free[rows]
    scatter = _BORDERS[pose.dimension] * _few(patches - len(basis), len(basis)) * spread @ spread.T
    covariance = scatter + np.outer(step, step) + wide @ wide.T
    return _padded(problem, covariance + _ROUNDING**2 * np.eye(len(rows)))


def _pulls(matcher: SurfaceSinkhorn, state: State, previous: Matches, basis: Array, centre: Array) -> Array:
    return _forces(state.moved, matcher.match(state, previous), basis, centre)


def _forces(moved: Array, matches: Matches, basis: Array, centre: Array) -> Array:
    """Return (M, K): the force of each cell on each parameter."""
    assert matches.precision is not None
    forces = np.einsum("i,ijk,ik->ij", matches.weights, matches.precision, matches.goals - moved)
    arms = np.column_stack([moved - centre, np.ones(len(forces))])
    return np.tensordot(forces[:, :, None] * arms[:, None], basis, ((1, 2), (1, 2)))


def _few(degrees: float, parameters: int) -> float:
    """Scatter estimated from few residuals widens the 95 % region by about this factor (Hotelling's T²)."""
    return 1 + (1.4 * parameters + 2) / degrees


def _basis(problem: Problem) -> Array:
    return generators(problem.source.dimension, problem.kind != "rigid")[open_parameters(problem)]


def _padded(problem: Problem, covariance: Array) -> Array:
    """Return the block of the rigid motions, with zeros for the locked ones."""
    rows, count = open_parameters(problem), len(generators(problem.source.dimension))
    full = np.zeros((count + 1, count + 1))
    full[np.ix_(rows, rows)] = covariance
    return full[:count, :count]
