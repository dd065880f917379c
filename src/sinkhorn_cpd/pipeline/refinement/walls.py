"""Lay a scan on the right side of a mesh's thin walls.

A scan of one face of a sheet fits the other face as well, but for the few points on the rims. And those are
nearer to either face than to their rim, until the pose is almost right.
"""

from collections.abc import Iterator

import numpy as np

from ...cloud import Array
from ...geometry.facets import Facets
from ...geometry.surface import quantile
from ...recipes.base import Problem
from ...transforms import Linear
from .descent import State, descend
from .equations import CUTOFF
from .residuals import dot
from .samples import Sample, sides

_WALLS = 3  # the most directions tried
_PARALLEL = 0.85  # the cosine within which normals are of one wall
_LARGE = 0.04  # a wall has this share of the points
_MISFITS = 0.002  # if no more than this share of the points lie off the mesh, no other side can do better
_NEAR = 0.03  # of the reach: no point further off lies on the mesh, whatever sparse points take for noise
_SOUND = 0.75  # a fit with this share of its points on the mesh
_QUARTILE = 0.32  # of a normal variable's magnitude
_CLEAR = 2  # points that another side must gain
_PROBES = 48
_ROUNDS = 6
_FRONT, _RIM, _ANY = (0.5, 2.0), (-0.5, 0.5), (-2.0, 2.0)  # cosines between a triangle's normal and a wall's


def on_the_right_side(problem: Problem, reach: float, pose: Linear, state: State) -> State:
    """Restart from either face of each large wall that is thinner than `reach`, and keep the best fit.

    `state` was fitted from `pose`, and on the wrong face it may have slid far.
    """
    sample, start = state.sample, state
    misfit = quantile(abs(state.residuals.distances[state.equations.rows[state.equations.trusted]]), 0.25)
    limit = min(
        CUTOFF * max(np.sqrt(quantile(sample.quadrics.noise, 0.25)), misfit / _QUARTILE), _NEAR * reach
    )
    facing = np.tile([0.0, 0.0, 0.0, *_ANY], (len(sample.quadrics.points), 1))
    for axis, wall in _walls(state):
        if _on(state, limit).sum() >= (1 - _MISFITS) * len(state.equations.rows):
            break
        before, known, pose = state, facing, pose if state is start else state.pose
        for outward, gap in _faces(problem, reach, before, axis, wall, limit):
            if gap >= limit and _hopeless(before, axis, wall, gap, limit):
                continue
            tried = np.where(wall[:, None], [*outward, *_FRONT], known)
            side = (
                before
                if gap < limit
                else descend(problem, pose, reach, sample, max(gap, reach / 3), _ROUNDS, tried)
            )
            if side is None:
                continue
            fits: list[State | None] = [side]
            if side.space.weak > 1 or side.space.weak > side.space.free.shape[1]:
                rims = np.where(_on(side, limit)[:, None], tried, [*outward, *_RIM])
                slid = descend(problem, side.pose, reach, sample, reach / 3, _ROUNDS, rims)
                fits.append(slid and descend(problem, slid.pose, reach, sample, 0.0, _ROUNDS))
            for fit in fits:
                if fit and _on(fit, limit).sum() > _on(state, limit).sum() + _CLEAR:
                    state, facing = fit, tried
    if _on(state, limit).sum() < _SOUND * state.equations.trust.sum() and misfit < limit / CUTOFF:
        state = _by_the_rest(problem, reach, state, limit)
    return state if state is start else start.then(state)


def _by_the_rest(problem: Problem, reach: float, state: State, limit: float) -> State:
    """Where one part of a scan lies on the mesh and another does not, restart from the fit of that other."""
    sample, on = state.sample, _on(state, limit)
    rest = Sample(sample.quadrics.take(np.flatnonzero(~on)), sample.swapped)
    other = descend(problem, state.pose, reach, rest, reach / 3, _ROUNDS)
    other = other and descend(problem, other.pose, reach, sample, limit, _ROUNDS)
    return other if other and _on(other, limit).sum() > on.sum() + _CLEAR else state


def _walls(state: State) -> Iterator[tuple[Array, Array]]:
    """Yield the normal of each large wall in the sample's own frame, and which points share it."""
    normals = state.sample.quadrics.normals
    left = state.equations.rows[state.equations.trusted]
    least = _LARGE * len(left)
    for _ in range(_WALLS):
        if len(left) <= least:
            return
        probes = normals[left[:: len(left) // _PROBES + 1]]
        axis = probes[(abs(probes @ probes.T) > _PARALLEL).sum(axis=1).argmax()]
        alike = probes[abs(probes @ axis) > _PARALLEL]
        axis = np.linalg.eigh(alike.T @ alike)[1][:, -1]
        wall = abs(normals @ axis) > _PARALLEL
        if np.count_nonzero(wall[left]) > least:
            yield axis, wall
        left = left[~wall[left]]


def _faces(
    problem: Problem, reach: float, state: State, axis: Array, wall: Array, limit: float
) -> list[tuple[Array, float]]:
    """Return the outward normals of a thin wall's two faces, and the points' gap from each.

    There are none if no motion could bring the points within `limit` of a face.
    """
    swapped, rows = state.sample.swapped, state.equations.rows[state.equations.trusted]
    rows, onto = rows[wall[rows]], state.pose.inverse() if swapped else state.pose
    points = onto.apply(state.sample.quadrics.points[rows[:: len(rows) // _PROBES + 1]])
    mesh, scale, faces = Facets.of(sides(problem, swapped)[1]), onto.scale if swapped else 1.0, []
    for outward in (axis, -axis) if len(rows) else ():
        facing = np.tile([*onto.linear @ outward / onto.scale, *_FRONT], (len(points), 1))
        face, found = mesh.nearest(points, scale * reach, facing)
        if (
            found.mean() < 0.5
            or _unevenness(points[found], dot(points - face.points, face.normals)[found]) > scale * limit / 2
        ):
            continue
        faces.append((outward, quantile(np.linalg.norm(points - face.points, axis=1)[found], 0.75) / scale))
    return faces if len(faces) > 1 else [face for face in faces if face[1] >= limit]


def _unevenness(points: Array, gaps: Array) -> float:
    """Return how far gaps usually stray from a linear function of the points, which a motion could undo."""
    terms, kept = np.column_stack([points, np.ones(len(points))]), np.ones(len(points), bool)
    for _ in range(3):
        misfits = abs(gaps - terms @ np.linalg.lstsq(terms[kept], gaps[kept], rcond=1e-3)[0])
        kept = misfits <= quantile(misfits, 0.7)
    return quantile(misfits)


def _hopeless(state: State, axis: Array, wall: Array, gap: float, limit: float) -> bool:
    """Say whether a sound fit has no motion that takes a wall to a face `gap` off, and leaves the rest."""
    rows = state.equations.rows
    on = _on(state, limit)[rows]
    if on.sum() < _SOUND * len(rows):
        return False
    goals = (gap * wall * np.sign(state.sample.quadrics.normals @ axis))[rows[on]]
    jacobian = state.equations.jacobian[:, on].T
    misfits = jacobian @ np.linalg.lstsq(jacobian, goals, rcond=1e-6)[0] - goals
    return bool(misfits @ misfits > (1 - _SOUND) * (goals @ goals))


def _on(state: State, limit: float) -> Array:
    """Say which points lie on the mesh."""
    found = state.residuals
    return np.hypot(found.distances, found.along * found.spacings) < limit
