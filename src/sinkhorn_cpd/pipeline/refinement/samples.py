"""Which points of which cloud to fit."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.facets import Facets
from ...geometry.pyramid import Pyramid
from ...geometry.scan import Scan
from ...geometry.surface import Quadrics, Surface, quantile
from ...recipes.base import Problem
from ...transforms import Linear

QUICK, FULL = 1200, 6000  # points in a sample, or in the part of it that overlaps
SPARSER = 2.5  # points this many times as far apart as the other cloud's say nothing of the surface's shape
CORNER = 3.0  # times the usual noise: a quadric that fits worse lies over a corner
_SMALLER = 1.5  # a cloud with this many times fewer cells is the one to sample
_EVENNESS = (
    0.25  # dense parts are mostly the more exact, so a full sample follows the points more than the area
)
_SEARCHED = 30_000  # points among which to look for corners


class Sample(NamedTuple):
    """Quadrics of the source, or of the target if `swapped`, in spatial order."""

    quadrics: Quadrics
    swapped: bool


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


def sampled(problem: Problem, count: int, swapped: bool) -> Sample:
    """Return about `count` points spread evenly by area, which the cloud's pyramid remembers."""
    surface, derived = own_surface(problem, swapped), sides(problem, swapped)[0].pyramid.derived
    key = Sample, type(surface), count
    if key not in derived:
        derived[key] = surface.at(surface.sample(count))
    return Sample(derived[key], swapped)


def overlapping(problem: Problem, count: int, swapped: bool, over: Array) -> Sample:
    """Return about `count` points beside those of the quick sample that lie `over` the other surface."""
    surface = Surface.of(sides(problem, swapped)[0].pyramid)
    known = surface.sample(QUICK)
    if len(known) != len(over) or not over.any():
        return sampled(problem, count, swapped)
    rows = surface.sample(int(count / max(over.mean(), 0.05)), _EVENNESS)
    after = np.searchsorted(known, rows)
    near = over[np.maximum(after - 1, 0)] | over[np.minimum(after, len(known) - 1)]
    return Sample(surface.at(rows[near] if near.any() else rows), swapped)


def with_corners(problem: Problem, count: int, swapped: bool) -> Sample:
    """Return about `count` points spread evenly, and as many on corners. A sheet has few on its rims."""
    pyramid = sides(problem, swapped)[0].pyramid
    if (with_corners, count) not in pyramid.derived:
        surface = Surface.of(pyramid)
        rows = surface.sample(_SEARCHED)
        noise = surface.at(rows).noise
        worst = np.argsort(-noise, kind="stable")[
            : min(count, np.count_nonzero(noise > CORNER * quantile(noise)))
        ]
        pyramid.derived[with_corners, count] = surface.at(np.union1d(surface.sample(count), rows[worst]))
    return Sample(pyramid.derived[with_corners, count], swapped)


def on_one_grid(problem: Problem, pose: Linear, swapped: bool) -> Sample | None:
    """Of two huge clouds, return one's means in the voxels of the other, to compare like with like."""
    own, other = sides(problem, swapped)
    if own.triangles is not None or other.triangles is not None:
        return None
    onto, sizes = (
        pose.inverse() if swapped else pose,
        [Surface.of(scan.pyramid).size for scan in (own, other)],
    )
    if not sizes[1] / SPARSER < onto.scale * sizes[0] < sizes[1] * SPARSER:
        return None
    surface = Surface(Pyramid(onto.apply(own.pyramid.points), own.pyramid.weights), sizes[1], fresh=True)
    return Sample(surface.at(np.arange(len(surface))).moved(onto.inverse().matrix), swapped)
