"""Fit a linear shape model and a similarity pose together."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..cloud import Array
from ..protocols import Matches, State
from ..transforms import Linear
from ..transforms.shape import Scattered, ShapeWarp
from .evidence import Evidence
from .motion import generators, motion_matrix

_SCALE_DOUBT = 0.2  # the change of log scale that is expected; with no prior, a poor match would shrink to 0
_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Modes:
    """A shape model in the source's working frame.

    Attributes:
        nodes: (N, D) the mean.
        vectors: (N, D, K) the modes, each one standard deviation long.
        deviations: (K,) those standard deviations, as the caller gave them.
    """

    nodes: Array
    vectors: Array
    deviations: Array
    _between: Scattered
    _tables: dict[int, tuple[Array, Array]] = field(default_factory=dict)

    def at(self, points: Array) -> Array:
        """Return (M, D, K) the modes at any points. The tables of the last few arrays are kept."""
        if id(points) not in self._tables:
            if len(self._tables) > 5:
                del self._tables[next(iter(self._tables))]
            self._tables[id(points)] = points, self._between(self.vectors, points)
        return self._tables[id(points)][1]


@dataclass(frozen=True, eq=False)
class Instance:
    """A shape while it is being fitted: `amounts` of each mode, in standard deviations, and then `pose`.

    Attributes:
        scale: That of the pose from which the fit began.
        settled: The last fit, which this one runs ahead of by its momentum.
    """

    modes: Modes
    amounts: Array
    pose: Linear
    scale: float
    settled: "Instance | None" = None
    velocity: Array | float = 0.0

    def apply(self, points: Array) -> Array:
        return self.pose.apply(points + self.modes.at(points) @ self.amounts)

    @property
    def transform(self) -> ShapeWarp:
        fit, modes = self.settled or self, self.modes
        frame = Linear.identity(self.pose.dimension)
        return ShapeWarp(
            frame, fit.pose, modes.nodes, modes.vectors @ fit.amounts, fit.amounts * modes.deviations
        )

    @property
    def energy(self) -> float:
        """How unlikely the shape was before the data were seen."""
        return 0.5 * float(
            self.amounts @ self.amounts + (np.log(self.pose.scale / self.scale) / _SCALE_DOUBT) ** 2
        )

    def stepped(self, step: Array, centre: Array) -> "Instance":
        count = len(step) - len(self.amounts)
        pose = Linear(motion_matrix(step[:count], centre)) @ self.pose
        return Instance(self.modes, self.amounts + step[count:], pose, self.scale)


@dataclass(frozen=True, eq=False)
class Statistical:
    """The `Model` of a shape model: one Gauss-Newton step on the pose and the amounts, with momentum."""

    modes: Modes
    evidence: Evidence
    momentum: float = 0.6
    locks: None = None

    @property
    def rough(self) -> "Statistical":
        return self

    @property
    def for_parts(self) -> "Statistical":
        return self

    def lifted(self, pose: Linear) -> Instance:
        return Instance(self.modes, np.zeros(len(self.modes.deviations)), pose, pose.scale)

    def fit(self, state: State, matches: Matches) -> Instance:
        now = self.lifted(state.pose) if isinstance(state.pose, Linear) else state.pose
        weights = matches.weights / matches.weights.sum()
        centre = weights @ state.moved
        weights = weights * self.evidence.strength(state.sigma)
        matrix, force = self._equations(now, state.source.points, matches._replace(weights=weights), centre)
        if (marks := self.evidence.landmarks) is not None:
            known = Matches(np.full(len(marks.source), self.evidence.landmark_strength), marks.target)
            more = self._equations(now, marks.source, known, centre)
            matrix, force = matrix + more[0], force + more[1]
        count = len(force) - len(now.amounts)
        stiffness = np.concatenate([np.full(count - 1, 1e-2), [_SCALE_DOUBT**-2], np.ones(len(now.amounts))])
        strain = np.concatenate([np.zeros(count - 1), [np.log(now.pose.scale / now.scale)], now.amounts])
        step = np.linalg.solve(
            matrix + np.diag(stiffness + 1e-12 * matrix.diagonal()), force - stiffness * strain
        )
        moving = now.settled is not None and matches.precision is None
        velocity = self.momentum * (now.velocity + step) * moving
        return replace(
            now.stepped(step + velocity, centre), settled=now.stepped(step, centre), velocity=velocity
        )

    def _equations(
        self, now: Instance, points: Array, matches: Matches, centre: Array
    ) -> tuple[Array, Array]:
        moved, modes, motions = now.apply(points), self.modes.at(points), generators(len(centre), True)
        size = len(motions) + len(now.amounts)
        matrix, force = np.zeros((size, size)), np.zeros(size)
        for start in range(0, len(points), _BLOCK):
            rows = slice(start, start + _BLOCK)
            turned = np.tensordot(moved[rows] - centre, motions[:, :, :-1].T, 1) + motions[:, :, -1].T
            slopes = np.concatenate([turned, now.pose.linear @ modes[rows]], axis=2)
            pulled = slopes if matches.precision is None else matches.precision[rows] @ slopes
            pulled = (pulled * matches.weights[rows, None, None]).reshape(-1, size)
            matrix += pulled.T @ slopes.reshape(-1, size)
            force += (matches.goals[rows] - moved[rows]).ravel() @ pulled
        return matrix, force
