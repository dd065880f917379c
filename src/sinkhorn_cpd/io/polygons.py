"""Rows of unequal length, and polygons cut into triangles."""

from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..errors import InputError

_LARGEST_CONCAVE = 2000  # corners; cutting ears takes the square of their number, or longer


class Ragged(NamedTuple):
    """Rows laid end to end in `values`, with the length of each in `lengths`."""

    lengths: Array
    values: Array

    @property
    def starts(self) -> Array:
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths.astype(np.int64)


def runs(starts: Array, lengths: Array, step: int = 1) -> Array:
    """Return start, start + step, ... for `lengths` terms from each start, end to end."""
    lengths = lengths.astype(np.int64)
    before = np.cumsum(lengths) - lengths
    return np.repeat(starts - before * step, lengths) + np.arange(lengths.sum()) * step


def triangulate(polygons: Ragged, points: Array) -> Array | None:
    """Return the (F, 3) triangles that cover polygons of rows of `points`, or None if there are none."""
    lengths, corners = polygons
    known = (corners >= 0) & (corners < len(points))
    if corners.dtype.kind == "f":
        known &= corners == np.rint(corners)
    if not known.all():
        face = np.searchsorted(polygons.starts, known.argmin(), side="right")
        raise InputError(f"face {face} refers to a vertex that is not among the {len(points)} there are")
    corners = corners.astype(np.int64)
    if (lengths == 3).all():
        return corners.reshape(-1, 3) if corners.size else None
    counts = np.maximum(lengths.astype(np.int64) - 2, 0)
    starts = polygons.starts
    second = runs(starts + 1, counts)
    fans = corners[np.column_stack([np.repeat(starts, counts), second, second + 1])]
    if not len(fans):
        return None
    # A fan covers a polygon only if all its triangles face the same way; cut the others ear by ear.
    owner = np.repeat(np.arange(len(counts)), counts)
    with np.errstate(all="ignore"):
        space = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        areas = np.cross(space[fans[:, 1]] - space[fans[:, 0]], space[fans[:, 2]] - space[fans[:, 0]])
        normals = np.column_stack([np.bincount(owner, area, len(counts)) for area in areas.T])
        against = np.einsum("ij,ij->i", areas, normals[owner]) < -1e-9 * (normals**2).sum(axis=1)[owner]
        first = np.cumsum(counts) - counts
        for face in np.unique(owner[against]):
            if lengths[face] > _LARGEST_CONCAVE:
                raise InputError(f"face {face + 1} is concave and has more than {_LARGEST_CONCAVE} corners")
            ring = corners[starts[face] : starts[face] + int(lengths[face])]
            fans[first[face] : first[face] + counts[face]] = ring[_ears(space[ring], normals[face])]
    return fans


def unstripped(strips: Ragged) -> Array:
    """Return the (F, 3) triangles of strips, in which -1 starts a new one."""
    corners = np.insert(strips.values.astype(np.result_type(strips.values, np.int32)), strips.starts, -1)
    if len(corners) < 3:
        return np.empty((0, 3), corners.dtype)
    places = np.arange(len(corners))
    odd = (places - np.maximum.accumulate(np.where(corners == -1, places, 0)))[:-2] % 2 == 0
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3).copy()
    triangles[odd] = triangles[odd][:, [1, 0, 2]]  # every other one is wound backwards
    return triangles[((triangles != -1) & (triangles != np.roll(triangles, 1, axis=1))).all(axis=1)]


def _ears(ring: Array, normal: Array) -> Array:
    """Triangulate one concave polygon by cutting off convex corners that hold no other corner."""
    across = np.abs(normal).argmax()
    flat = ring[:, (across + 1) % 3] + 1j * np.sign(normal[across]) * ring[:, (across + 2) % 3]
    left, triangles = list(range(len(ring))), []
    at = misses = 0
    while len(left) > 2:
        at %= len(left)
        ear = [left[at - 1], left[at], left[(at + 1) % len(left)]]
        a, b, c = flat[ear]
        # A polygon that crosses itself may have no ear: after a whole round without one, cut anyway.
        if misses > len(left) or (
            ((b - a).conjugate() * (c - b)).imag >= 0 and not _covers(a, b, c, flat[left])
        ):
            triangles.append(ear)
            del left[at]
            misses *= misses > len(left)
        else:
            misses += 1
        at += 1
    return np.array(triangles)


def _covers(a: complex, b: complex, c: complex, others: Array) -> bool:
    sides = [((q - p).conjugate() * (others - p)).imag >= 0 for p, q in ((a, b), (b, c), (c, a))]
    return bool((np.all(sides, axis=0) & (others != a) & (others != b) & (others != c)).any())
