"""Which points of which cloud to fit."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.cells import Cells
from ...geometry.facets import Facets
from ...geometry.pyramid import BASE_CELLS
from ...geometry.scan import Scan
from ...geometry.surface import Quadrics, Surface, quantile
from ...kernels.voxels import voxelize
from ...recipes.base import Problem
from ...transforms import Linear

QUICK, FULL = 1200, 6000  # points in a sample, or in the part of it that overlaps
SPARSER = 2.5  # points this many times as far apart as the other cloud's say nothing of the surface's shape
CORNER = 3.0  # times the usual noise: a quadric that fits worse lies over a corner
_SMALLER = 1.5  # a cloud with this many times fewer cells is the one to sample
_LARGER, _MARGIN = (
    2.0,
    0.1,
)  # in the other cloud's radii: a cloud is far larger, and a point is round the other
_FEWEST = 16
_HUGE = 400_000  # points
_SEARCHED = 30_000  # points among which to look for corners


class Sample(NamedTuple):
    """Quadrics of the source, or of the target if `swapped`, in spatial order.

    Attributes:
        share: If they are spread evenly over the cloud or a part of it, that part's share; else 0.
    """

    quadrics: Quadrics
    swapped: bool
    share: float = 0.0


def sides(problem: Problem, swapped: bool) -> tuple[Scan, Scan]:
    """Return the sampled cloud and the other."""
    return (problem.target, problem.source) if swapped else (problem.source, problem.target)


def swaps(problem: Problem, pose: Linear, reach: float) -> bool:
    """Say whether to sample the target: it is a scan of a mesh, or the smaller cloud, or the far sparser."""
    source, target = problem.source, problem.target
    if (source.triangles is None) != (target.triangles is None):
        return source.triangles is not None
    own, other = source.pyramid.count_at(reach / pose.scale), target.pyramid.count_at(reach)
    if max(own, other) > _SMALLER * min(own, other) or source.triangles is not None:
        return _SMALLER * other < own
    own, other = (
        quantile(surface.usual.spacing) for surface in Surface.of_both(source.pyramid, target.pyramid)
    )
    return other > SPARSER * pose.scale * own


def own_surface(problem: Problem, swapped: bool) -> Surface | Facets:
    """Return the surface to sample. Of two meshes that is the points', since one must tell of the noise."""
    own, other = sides(problem, swapped)
    return (
        Facets.of(own) if own.triangles is not None and other.triangles is None else Surface.of(own.pyramid)
    )


def sampled(problem: Problem, count: int, swapped: bool, pose: Linear | None = None) -> Sample:
    """Return about `count` points spread evenly by area.

    They are the same every time, unless a `pose` lays a far smaller cloud on this one, to lie round.
    """
    surface, derived = own_surface(problem, swapped), sides(problem, swapped)[0].pyramid.derived
    if pose is not None and (among := _round_the_other(problem, pose, swapped)) is not None:
        return Sample(surface.at(surface.sample(count, among)), swapped, len(among) / len(surface))
    key = Sample, type(surface), count
    if key not in derived:
        derived[key] = surface.at(surface.sample(count))
    return Sample(derived[key], swapped, 1.0)


def _round_the_other(problem: Problem, pose: Linear, swapped: bool) -> Array | None:
    """Return the rows in the box round the other cloud, if that is far smaller and they are not few."""
    (own, other), onto = sides(problem, swapped), pose.inverse() if swapped else pose
    if onto.scale * own.radius < _LARGER * other.radius:
        return None
    if _round_the_other not in other.pyramid.derived:
        low, high = np.quantile(other.pyramid.sample, (0.001, 0.999), axis=0)
        other.pyramid.derived[_round_the_other] = (low + high) / 2, (high - low) / 2 + _MARGIN * other.radius
    centre, half = other.pyramid.derived[_round_the_other]
    moved = onto.apply(own_surface(problem, swapped).points)
    rows = np.flatnonzero(abs(moved[:, 0] - centre[0]) < half[0])
    rows = rows[(abs(moved[rows] - centre) < half).all(axis=1)]
    return rows if len(rows) >= _FEWEST else None


def overlapping(
    problem: Problem, count: int, pose: Linear, swapped: bool, over: Array, by_area: bool
) -> Sample:
    """Return about `count` points beside those of the quick sample that lie `over` the other surface.

    Noise averages out over points, and errors that neighbours share only `by_area`.
    """
    surface = Surface.of(sides(problem, swapped)[0].pyramid)
    among, known = _round_the_other(problem, pose, swapped), surface.sample(QUICK)
    if among is None and len(known) == len(over) and 0 < over.mean() < 1:
        beside = over | np.r_[over[1:], False]
        among = np.flatnonzero(np.repeat(np.r_[over[0], beside], np.diff(np.r_[0, known, len(surface)])))
    return Sample(surface.at(surface.sample(count, among, by_area)), swapped)


def with_corners(problem: Problem, count: int, pose: Linear, swapped: bool) -> Sample:
    """Return about `count` points spread evenly, and as many on corners. A sheet has few on its rims."""
    surface, among = Surface.of(sides(problem, swapped)[0].pyramid), _round_the_other(problem, pose, swapped)
    rows = surface.sample(_SEARCHED, among)
    noise = surface.at(rows).noise
    corners = np.flatnonzero(noise > CORNER * quantile(noise))
    worst = rows[corners[np.argsort(-noise[corners], kind="stable")[:count]]]
    return Sample(surface.at(np.union1d(surface.sample(count, among), worst)), swapped)


def on_one_grid(problem: Problem, pose: Linear, swapped: bool) -> Sample | None:
    """Of two huge clouds, return one's means in the voxels of the other, to compare like with like.

    They borrow the other's quadrics, so they cannot tell which motions are open.
    """
    own, other = sides(problem, swapped)
    if (
        own.triangles is not None
        or other.triangles is not None
        or min(len(own.points), len(other.points)) < _HUGE
    ):
        return None
    onto, sizes = (
        pose.inverse() if swapped else pose,
        [Surface.of(scan.pyramid).size for scan in (own, other)],
    )
    if (
        Surface.of(other.pyramid).crowding > 1
        or not sizes[1] / SPARSER < onto.scale * sizes[0] < sizes[1] * SPARSER
    ):
        return None
    means = voxelize(onto.apply(own.pyramid.points), own.pyramid.weights, sizes[1], 2 * BASE_CELLS)
    cells = Cells(means[:, :-2], means[:, -2], sizes[1])
    quadrics, found = Surface.of(other.pyramid).nearest(cells.points, sizes[1])
    quadrics = quadrics._replace(points=cells.points, weights=cells.weights / means[cells.rows, -1])
    return (
        Sample(quadrics.take(np.flatnonzero(found)).moved(onto.inverse().matrix), swapped)
        if found.any()
        else None
    )
