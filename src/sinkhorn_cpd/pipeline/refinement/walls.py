"""Lay a scan on the right side of a mesh's thin walls.

A scan of one face of a sheet fits the other face as well, but for the few points on the rims.
"""

import numpy as np

from ...geometry.facets import Facets
from ...geometry.surface import quantile
from ...recipes.base import Problem
from .descent import State, descend
from .equations import CUTOFF
from .residuals import dot
from .samples import sides

_WALLS = 3  # the most directions tried
_PARALLEL = 0.85  # the cosine within which normals are of one wall
_LARGE = 0.12  # a wall has this share of the points
_MISFITS = 0.002  # if no more than this share of the points lie off the mesh, no other side can do better
_NEAR = 0.03  # of the reach: no point further off lies on the mesh, whatever sparse points take for noise
_PROBES = 48


def on_the_right_side(problem: Problem, reach: float, state: State) -> State:
    """Restart from either face of each large wall that is thinner than `reach`, and keep the best fit."""
    sample = state.sample
    mesh, normals = Facets.of(sides(problem, sample.swapped)[1]), sample.quadrics.normals
    limit = min(CUTOFF * np.sqrt(quantile(sample.quadrics.noise, 0.25)), _NEAR * reach)
    left = np.zeros(len(normals), bool)
    left[state.equations.rows[state.equations.trusted]] = True
    counted, facing = left.sum(), np.zeros_like(normals)
    for _ in range(_WALLS):
        if (
            _within(state, limit) >= (1 - _MISFITS) * state.equations.trust.sum()
            and not state.space.free.size
        ):
            break
        if left.sum() <= _LARGE * counted:
            break
        probes = normals[left][:: left.sum() // _PROBES + 1]
        axis = probes[(abs(probes @ probes.T) > _PARALLEL).sum(axis=1).argmax()]
        wall = abs(normals @ axis) > _PARALLEL
        rows = np.flatnonzero(wall & left)
        left &= ~wall
        if len(rows) <= _LARGE * counted:
            break
        rows = rows[:: len(rows) // _PROBES + 1]
        onto = state.pose.inverse() if sample.swapped else state.pose
        points, outward = onto.apply(sample.quadrics.points[rows]), onto.linear @ axis / onto.scale
        faces = [mesh.nearest(points, reach, np.tile(sign * outward, (len(rows), 1))) for sign in (1, -1)]
        if np.mean(faces[0][1] & faces[1][1]) < 0.5:
            continue
        for sign, (face, found) in zip((1, -1), faces, strict=True):
            gaps = abs(dot(points - face.points, face.normals))[found] / (onto.scale if sample.swapped else 1)
            if quantile(gaps, 0.8) > limit:
                tried = np.where(wall[:, None], sign * axis, facing)
                other = descend(problem, state.pose, reach, sample, float(gaps.max()), facing=tried)
                if other and _within(other, limit) > _within(state, limit) + 2:
                    state, facing = state.then(other), tried
    return state


def _within(state: State, limit: float) -> float:
    """Count the points that lie on the mesh."""
    found = state.residuals
    return np.count_nonzero(np.hypot(found.distances, found.along * found.spacings) < limit)
