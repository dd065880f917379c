"""Judge a small patch against its surroundings. Beside the whole of a large map, it is only a few cells."""

from dataclasses import replace

import numpy as np

from ..recipes.base import Problem
from ..transforms import Linear

_SMALLER = 8.0  # a patch has less than this part of its map's radius
_MARGIN = 3.5  # in the patch's radii
_FEWEST = 100  # points


def cropped(problem: Problem, pose: Linear) -> Problem | None:
    """Return the problem of refining `pose` on the part of the target round it, if the source is a patch."""
    target, radius = problem.target, pose.scale * problem.source.radius
    if target.radius < _SMALLER * radius or len(problem.source.points) < _FEWEST:
        return None
    rows = np.flatnonzero(abs(target.points[:, 0] - pose.translation[0]) < _MARGIN * radius)
    rows = rows[abs(target.points[rows] - pose.translation).max(axis=1) < _MARGIN * radius]
    if not _FEWEST <= len(rows) < len(target.points):
        return None
    part = replace(
        target, points=target.points[rows], weights=None if target.weights is None else target.weights[rows]
    )
    return replace(problem, target=part, given=pose, guessed=True)
