"""Lay dominant planes together, then try every remaining rotation, with translation by correlation.

Only marks vote: the surfels that hold a motion in the plane, such as walls, rims and the steeper slopes.
A mark meets those of its own height that face its own way, so each rotation costs few votes.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import Pyramid
from ...geometry.surfels import Surfels
from ...kernels.pool import over_rows
from ...kernels.voting import AZIMUTHS, correlate, dilate, tabulate
from .laying import Laying, layings
from .relief import relief_poses
from .shortlist import MOST, Near, distinct, drawn, frames_along, shortlist, turns_about_z

_CELLS = {2: 300, 3: 4000}  # surfels of the smaller cloud: enough to show a bolt hole
_STEP = 2.0  # in surfels: the bins of translations
_LAYERS = 1.5  # bins of height in a step
_ANGLES, _BINS = 240, 4e7  # the most rotations, and the most bins of all of them together
_VOTERS = 200  # marks of the smaller cloud; more find no more poses
_VOTES = 1e4  # shared among them, to fit 16 bits
_POWER = 0.75  # of its leverage gives a voter's votes: at 0 a corridor's walls hide its doors
_APART = 1.5  # in surfels: poses of two layings that are this far apart may lie on the two faces of a plate
_PEAKS = 8  # of each rotation
_LONGEST = 5.0  # in mean distances from the centre: marks further out move too far between rotations
_RIM = 0.5  # what a rim is worth against a wall, since it may be only the limit of a view
_FLOOR, _RIMMED = 0.97, 0.7  # a normal with a higher z has no azimuth; a surface with a higher one has rims
_WALL = 0.85  # a normal with a lower z faces both ways, so that a rim meets the rounded edge of a solid
_WEAK = 0.2  # of the mean leverage: surfels with less are no marks


class _Marks(NamedTuple):
    """(N,) each: x and y as a complex number, the height, the upward normal's azimuth and z, and a weight."""

    places: Array
    heights: Array
    azimuths: Array
    levels: Array
    weights: Array


class _Grid(NamedTuple):
    """A table of marks by layer and azimuth; see `kernels.voting.correlate`."""

    starts: Array
    entries: Array
    width: int
    corner: complex
    bottom: float
    step: float


def by_correlation(
    source: Pyramid, target: Pyramid, mirror: bool = False, scale: float = 1.0, near: Near | None = None
) -> Array:
    """Return (P, D + 1, D + 1) poses of the source on the target; see `shortlist.shortlist`."""
    if source.dimension not in _CELLS:
        return np.empty((0, source.dimension + 1, source.dimension + 1))
    return shortlist(_find, _CELLS[source.dimension], _APART, source, target, mirror, scale, near)


def _find(small: Surfels, large: Surfels, near: Near | None) -> Array:
    dimension = small.points.shape[1]
    arms = np.sqrt(np.einsum("ij,ij->i", small.points, small.points))
    arm, longest = arms.mean(), min(arms.max(), _LONGEST * arms.mean())
    step = max(_STEP * small.size, 2 * math.pi * arm / _ANGLES)

    @cache
    def frame(up: tuple[float, ...]) -> Array:
        return frames_along(np.array([up]))[0] if up else np.eye(3)

    @cache
    def voters_along(up: tuple[float, ...]) -> _Marks:
        marks = _marks(small.moved(frame(up)))
        rows = drawn(marks.weights * (abs(marks.places) <= longest), _VOTERS)
        return _Marks(*(column[rows] for column in marks))

    @cache
    def grid_along(up: tuple[float, ...]) -> _Grid:
        return _grid(_marks(large.moved(frame(up))), step, arm, longest)

    poses, tallies = [np.empty((0, dimension + 1, dimension + 1))], [np.empty(0)]
    for laying in layings(small, large, near) if dimension == 3 else [Laying((), 1, 0.0, ())]:
        voters, grid = voters_along(laying.own), grid_along(laying.other)
        own, other = frame(laying.own).copy(), frame(laying.other)
        if laying.sign < 0:  # half a turn about x
            own[1:3] *= -1
            voters = _Marks(voters.places.conj(), -voters.heights, math.pi - voters.azimuths, *voters[3:])
        own[2, -1] += laying.lift
        voters = voters._replace(heights=voters.heights + laying.lift)
        found, votes = _peaks(voters, grid, arm, near and (other @ near[0] @ np.linalg.inv(own), *near[1:]))
        motions = turns_about_z(found[:, 2], dimension)
        motions[:, :2, -1] = found[:, :2]
        motions, rows = other.T @ motions @ own, np.argsort(-votes, kind="stable")
        rows = rows[distinct(motions[rows], small.points, 2 * step, MOST)]
        poses.append(motions[rows])
        tallies.append(votes[rows] * laying.share**2)
    ranked = np.concatenate(poses)[np.argsort(-np.concatenate(tallies), kind="stable")]
    relief = relief_poses(small, large, near) if dimension == 3 else ranked[:0]
    return np.insert(ranked, np.minimum(np.arange(len(relief)), len(ranked)), relief, axis=0)


def _leverage(places: Array, normals: Array) -> Array:
    """(N,) each surfel's share in holding a motion in the plane, from complex places and normals."""
    arms = places - places.mean()
    rows = np.array([normals.real, normals.imag, (arms.conj() * normals).imag / (abs(arms).mean() + 1e-30)])
    matrix = rows @ rows.T
    return np.einsum(
        "ij,ij->j", np.linalg.inv(matrix + (1e-3 * matrix.trace() + 1e-30) * np.eye(3)) @ rows, rows
    )


def _marks(cloud: Surfels) -> _Marks:
    """Return the walls and slopes of an upright cloud, and the rims of its floors as further walls."""
    places, normals, rims = (a[:, 0] + 1j * a[:, 1] for a in (cloud.points, cloud.normals, cloud.rims))
    heights, levels = (
        a[:, 2] if a.shape[1] == 3 else np.zeros(len(a)) for a in (cloud.points, cloud.normals)
    )
    normals *= np.copysign(cloud.flatness, levels)
    edge = np.flatnonzero((rims != 0) & (abs(levels) > _RIMMED))
    rows = np.concatenate([np.arange(len(cloud)), edge])
    normals, levels = (
        np.concatenate([normals, _RIM * rims[edge]]),
        np.concatenate([abs(levels), np.zeros(len(edge))]),
    )
    weights = _leverage(places[rows], normals) * (levels < _FLOOR)
    kept = np.flatnonzero(weights > _WEAK * weights.mean())
    return _Marks(
        places[rows[kept]], heights[rows[kept]], np.angle(normals[kept]), levels[kept], weights[kept]
    )


def _grid(marks: _Marks, step: float, arm: float, longest: float) -> _Grid:
    """Enter each mark in the bins within about a step of it, and in two azimuths. A wall faces both ways."""
    points = np.array([marks.places.real, marks.places.imag, marks.heights])
    low, high = (points.min(axis=1), points.max(axis=1)) if points.size else np.zeros((2, 3))
    span = (high - low).max() + 2 * longest
    step = max(step, (2 * math.pi * arm * span**2 / _BINS) ** (1 / 3), span * math.sqrt(AZIMUTHS / _BINS))
    margin = int(longest / step) + 2
    low[:2] -= margin * step
    width, layers = (
        int((high - low)[:2].max() / step) + margin + 3,
        int((high[2] - low[2]) / step * _LAYERS) + 3,
    )
    x, y, layer = ((points - low[:, None]) / step * [[1], [1], [_LAYERS]]).astype(int)
    azimuth = np.floor(marks.azimuths * (AZIMUTHS / (2 * math.pi))).astype(int)
    rows = np.concatenate([np.arange(len(x)), np.flatnonzero(marks.levels < _WALL)])
    azimuth = azimuth[rows] + (np.arange(len(rows)) >= len(x)) * (AZIMUTHS // 2)
    keys = (
        (layer[rows] + [[[0]], [[1]], [[2]]]) * AZIMUTHS + (azimuth + np.array([[0], [1]])) % AZIMUTHS
    ).ravel()
    cells = np.tile((y * width + x)[rows].astype(np.int32), 6)
    table = tabulate(keys.astype(np.int32), cells, layers * AZIMUTHS, len(cells))
    starts, entries = dilate(*table, width)
    return _Grid(starts, entries, width, complex(*low[:2]), low[2], step)


def _peaks(voters: _Marks, grid: _Grid, arm: float, near: Near | None) -> tuple[Array, Array]:
    """Return rows of x, y and angle at the peaks of the correlation, and the votes for each."""
    places, votes = voters.places / grid.step, voters.weights**_POWER
    layers = np.floor((voters.heights - grid.bottom) / grid.step * _LAYERS) + 1
    rows = np.column_stack(
        [places.real, places.imag, voters.azimuths, layers, np.ceil(_VOTES * votes / votes.sum())]
    )
    rows = rows[(layers >= 0) & (layers < len(grid.starts) // AZIMUTHS)]
    count = max(int(2 * math.pi * arm / grid.step), AZIMUTHS)
    angles, window = np.arange(count) * (2 * math.pi / count), np.array([1, grid.width - 1] * 2)
    if near:
        (xx, xy), (yx, yy), reach = *near[0][:2, :2], near[1] / grid.step + 1
        angles = angles[np.cos(angles) >= math.cos(min(near[2] + math.pi / count, math.pi))]
        angles += math.atan2(yx - xy, xx + yy)
        centre = (near[0][:2, -1] - [grid.corner.real, grid.corner.imag]) / grid.step
        window = (centre[:, None] + [-reach, reach + 1]).clip(1, grid.width - 1).astype(int).ravel()
    peaks = np.zeros((len(angles), _PEAKS, 3))
    if window[0] < window[1]:
        work = 5.0 * len(angles) * len(rows) * len(grid.entries) / len(grid.starts)
        over_rows(correlate, len(angles), work, angles, rows, *grid[:3], window, peaks)
    turn, rank = np.nonzero(peaks[:, :, 0])
    shifts = grid.step * peaks[turn, rank, 1:] + [grid.corner.real, grid.corner.imag]
    return np.column_stack([shifts, angles[turn]]), peaks[turn, rank, 0]
