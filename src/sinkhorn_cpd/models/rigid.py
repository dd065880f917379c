"""Rigid and similarity fits, with locks and landmarks."""

from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..kernels.fitting import move, procrustes
from ..protocols import Matches, State
from ..transforms import Linear
from .motion import generators, motion_matrix, motion_parameters, normal_equations, recentred

# A motion that the data resist this much less than the firmest one is left alone, so nothing drifts.
_UNSEEN = 1e-7
_LOCKED_STEPS = 30


@dataclass(frozen=True, eq=False)
class Locks:
    """Parameters held at zero in the motion that follows `start`.

    Attributes:
        free: (K,) which of `motion.NAMES`, and the scale if there is one, may change.
        start: The homogeneous matrix from which the motion is counted.
        centre: (D,) the source's centroid under `start`.
    """

    free: Array
    start: Array
    centre: Array

    def parameters(self, matrix: Array, scaled: bool) -> Array:
        return motion_parameters(matrix @ np.linalg.inv(self.start), self.centre, scaled) * self.free

    def matrix(self, parameters: Array) -> Array:
        return motion_matrix(parameters, self.centre) @ self.start

    def motions(self, parameters: Array, centre: Array) -> Array:
        """Return (K, F): the small motion about `centre` that a change of each free parameter causes."""
        dimension, motions = len(centre), np.eye(len(parameters))
        if dimension == 3:
            motions[3:6, 3:6] = _turn_jacobian(parameters[3:6])
        return (recentred(len(parameters), self.centre + parameters[:dimension], centre) @ motions)[
            :, self.free
        ]


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Known pairs, each (K, D), which together count `share` times as much as all the matches."""

    source: Array
    target: Array
    share: float = 0.1

    def pose(self, start: Linear, scaled: bool) -> Linear:
        """Return the pairs' least-squares pose, with the rotation of `start` where they leave it open."""
        return Linear(procrustes(self.source, self.target, np.ones(len(self.source)), start.matrix, scaled))

    def joined(self, points: Array, matches: Matches) -> tuple[Array, Matches]:
        """Return the points and their matches with the landmarks appended."""
        count, dimension = self.source.shape
        weights = np.full(count, self.share * matches.weights.sum() / count)
        precision = matches.precision
        if precision is not None:
            precision = np.concatenate([precision, np.tile(np.eye(dimension), (count, 1, 1))])
        return np.vstack([points, self.source]), matches._replace(
            weights=np.concatenate([matches.weights, weights]),
            goals=np.vstack([matches.goals, self.target]),
            precision=precision,
        )


@dataclass(frozen=True, eq=False)
class Rigid:
    """A rotation and a shift, and one scale if `scaled`. A mirrored pose stays mirrored.

    Attributes:
        scales: The least and the greatest scale. Shrinking always lowers the cost of a poor match, so
            without a bound a similarity could collapse the source.
    """

    scaled: bool = False
    locks: Locks | None = None
    landmarks: Landmarks | None = None
    scales: tuple[float, float] = (0.0, np.inf)

    def fit(self, state: State, matches: Matches) -> Linear:
        return self.solve(state.source.points, matches, state.pose)

    def solve(self, points: Array, matches: Matches, pose: Linear) -> Linear:
        """Fit from `pose`: exactly for an isotropic cost, and by one Gauss-Newton step for any other."""
        if self.landmarks is not None:
            points, matches = self.landmarks.joined(points, matches)
        if self.locks is not None:
            matrix = self._locked(points, matches, pose.matrix, self.locks)
        elif matches.precision is None:
            matrix = procrustes(points, matches.goals, matches.weights, pose.matrix, self.scaled)
        else:
            moved = move(points, pose.matrix)
            centre = matches.weights @ moved / matches.weights.sum()
            basis = generators(len(centre), self.scaled)
            matrix = motion_matrix(_step(moved, matches, centre, basis), centre) @ pose.matrix
        if self.scaled and not self.scales[0] <= np.linalg.norm(matrix[:-1, 0]) <= self.scales[1]:
            return pose
        return Linear(matrix)

    def allowed(self, pose: Linear) -> Linear:
        """Return `pose` with its locked parameters set to zero."""
        return (
            Linear(self.locks.matrix(self.locks.parameters(pose.matrix, self.scaled))) if self.locks else pose
        )

    def _locked(self, points: Array, matches: Matches, matrix: Array, locks: Locks) -> Array:
        dimension = points.shape[1]
        parameters = locks.parameters(matrix, self.scaled)
        for _ in range(_LOCKED_STEPS if locks.free.any() else 0):
            centre = locks.centre + parameters[:dimension]
            basis = np.tensordot(locks.motions(parameters, centre).T, generators(dimension, self.scaled), 1)
            step = _step(move(points, locks.matrix(parameters)), matches, centre, basis)
            parameters[locks.free] += step
            if matches.precision is not None or abs(step).max() < 1e-9:
                break
        return locks.matrix(parameters)


def _step(moved: Array, matches: Matches, centre: Array, basis: Array) -> Array:
    hessian, force = normal_equations(moved, matches.goals, matches.weights, matches.precision, centre, basis)
    stiffness, axes = np.linalg.eigh(hessian)
    seen = stiffness > _UNSEEN * max(stiffness[-1], 1e-3 * matches.weights.sum())
    return axes[:, seen] @ (force @ axes[:, seen] / stiffness[seen])


def _turn_jacobian(turn: Array) -> Array:
    """Return the matrix from a change of a rotation vector to the small turn that it causes."""
    angle = max(float(np.linalg.norm(turn)), 1e-4)
    cross = np.tensordot(turn, generators(3)[3:, :, :3], 1)
    return (
        np.eye(3)
        + (1 - np.cos(angle)) / angle**2 * cross
        + (angle - np.sin(angle)) / angle**3 * cross @ cross
    )
