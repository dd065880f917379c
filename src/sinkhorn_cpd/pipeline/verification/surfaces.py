"""Fit statistics and point-to-plane steps for many poses at once, on coarse cells."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.features import View
from ...kernels.agreement import TALLIES, weigh_poses
from ...kernels.pool import over_rows
from ...models.motion import IN_SPACE, generators

_NEARBY = 3.0  # in cells: surface within this distance of the other cloud has a say
ON_SURFACE = 0.4  # in cells: the distance along the normal at which a pair counts a quarter
_DAMPING = 2e-3  # directions that the surfaces resist less than this hardly move


class Tallies(NamedTuple):
    """Sums (P,), normal equations (P, 8, 8) and distances (P, N); see `kernels.agreement.weigh_poses`."""

    touching: Array
    tight: Array
    rough: Array
    clashing: Array
    equations: Array
    distances: Array
    gain: float

    @property
    def firmness(self) -> Array:
        """(P,) the weight of surface that faces the least supported direction."""
        axes = 3 if self.equations[:, 2, 2].any() else 2
        return np.linalg.eigvalsh(self.equations[:, :axes, :axes])[:, 0].clip(0) * self.gain**2


def tally(
    source: View, target: View, poses: Array, width: float = ON_SURFACE, reach: float = _NEARBY
) -> Tallies:
    """Weigh poses (P, D + 1, D + 1). `width` and `reach` are in the target's cells."""
    equations, tallies, size = np.empty((len(poses), 8, 8)), np.empty((len(poses), TALLIES)), target.size
    clouds = source.points, source.traits, target.points, target.traits, *target.tiles[1:]
    distances = np.empty((len(poses), len(source)), np.float32)
    work = 200.0 * len(poses) * len(source)
    poses = np.ascontiguousarray(poses)
    lengths = size, reach * size, width * size, target.gain
    over_rows(weigh_poses, len(poses), work, poses, *clouds, *lengths, equations, tallies, distances)
    return Tallies(
        tallies[:, 0], tallies[:, 1], tallies[:, 2], tallies[:, 3], equations, distances, target.gain
    )


def point_to_plane_steps(
    source: View, target: View, poses: Array, widths: tuple[float, ...], scaled: bool = False
) -> Array:
    """Give each pose one robust point-to-plane step for each width."""
    dimension = source.points.shape[1]
    columns = np.array(IN_SPACE[dimension] + [6] * scaled)
    basis = generators(dimension).reshape(len(columns) - scaled, -1)
    for width in widths:
        equations = tally(source, target, poses, width, 1.5 + 1.5 * width).equations[:, columns]
        mass = equations[:, 0, 0] + equations[:, 1, 1] + equations[:, 2, 2] * (dimension == 3)
        normal = equations[:, :, columns]
        damping = _DAMPING / target.gain**2 * mass + 1e-9 * (1 + np.trace(normal, axis1=1, axis2=2))
        damped = normal + damping[:, None, None] * np.eye(len(columns))
        steps = np.linalg.solve(damped, equations[:, :, 7:])[:, :, 0]
        half = np.zeros_like(poses)
        half[:, :-1] = (steps[:, : len(basis)] @ basis).reshape(len(poses), dimension, -1) / 2
        # The Cayley map of a small turn is an exact rotation.
        poses = np.linalg.solve(np.eye(dimension + 1) - half, poses + half @ poses)
        if scaled:
            poses[:, :-1] *= np.exp(steps[:, -1].clip(-0.1, 0.1))[:, None, None]
    return poses
