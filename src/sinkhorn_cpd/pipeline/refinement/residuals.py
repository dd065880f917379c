"""A fixed sample of one cloud, measured against the other's surface."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.facets import Facets
from ...geometry.pyramid import Pyramid
from ...geometry.scan import Scan
from ...geometry.surface import Quadrics, Surface
from ...recipes.base import Problem
from ...transforms import Linear

SPARSER = 2.5  # points this many times as far apart as the other cloud's say nothing of the surface's shape
_SMALLER = 4.0  # against a cloud with a radius this many times less, a huge one is described only near it
_CROP = 4.0  # in that cloud's radii, to each side


class Sample(NamedTuple):
    """Quadrics of the source, or of the target if `swapped`, that each stand for this share of its area."""

    quadrics: Quadrics
    area: float
    swapped: bool


@dataclass(frozen=True, eq=False)
class Residuals:
    """Points spread evenly over one cloud, in spatial order and in the target's frame. Arrays are (N,).

    Where the other surface is out of reach, `distances` and `along` are inf, and nothing about it is valid.

    Attributes:
        own, partners: The sample and the nearest pieces of the other surface, whose normals agree in sign.
        areas: Each point's share of its cloud's surface.
        directions: (N, D) unit vectors between the two normals.
        distances: Of each point from the other's fitted surface, along those.
        along: The distance along the surface to the nearest point, in `spacings`. It is under 1.5 over that
            surface, and more past its edge.
        spacings: The other cloud's local spacing; against a mesh, the sample's own.
        drift: The variance that the normals' errors add to a distance, over that way.
        swapped: Whether the sample is the target's.
        exact: Whether the other surface is a mesh.
    """

    own: Quadrics
    partners: Quadrics
    areas: Array
    directions: Array
    distances: Array
    along: Array
    spacings: Array
    drift: Array
    swapped: bool
    exact: bool

    @property
    def points(self) -> Array:
        return self.own.points

    @property
    def normals(self) -> Array:
        return self.own.normals

    @property
    def partner_normals(self) -> Array:
        return self.partners.normals

    @property
    def sigmas(self) -> Array:
        """The standard deviation of each distance, as the two clouds' own noise and roughness predict it."""
        return np.sqrt(self.own.noise + self.partners.blur + self.drift)


def residuals(problem: Problem, pose: Linear, reach: float, samples: int, swapped: bool = False) -> Residuals:
    """Measure about `samples` points of the source, or if `swapped` the target: the same for every pose."""
    return measured(problem, pose, reach, sampled(problem, samples, swapped))


def sampled(problem: Problem, count: int, swapped: bool) -> Sample:
    """Return about `count` quadrics of one cloud, which its pyramid remembers."""
    surface, derived = own_surface(problem, swapped), _sides(problem, swapped)[0].pyramid.derived
    key = Sample, type(surface), count
    if key not in derived:
        derived[key] = surface.at(surface.sample(count))
    return Sample(derived[key], 1 / len(derived[key].points), swapped)


def own_surface(problem: Problem, swapped: bool) -> Surface | Facets:
    """Return the surface to sample. Of two meshes that is the points', since one must tell of the noise."""
    own, other = _sides(problem, swapped)
    return (
        Facets.of(own) if own.triangles is not None and other.triangles is None else Surface.of(own.pyramid)
    )


def measured(
    problem: Problem, pose: Linear, reach: float, sample: Sample, facing: Array | None = None
) -> Residuals:
    """Measure a sample against the other cloud. For a mesh, `facing` (N, 3) is in the sample's own frame."""
    own, onto = sample.quadrics, pose.inverse() if sample.swapped else pose
    surface = _other_surface(*_sides(problem, sample.swapped), onto)
    facing = None if facing is None else facing @ (onto.linear.T / onto.scale)
    if sample.swapped:
        other, found = surface.nearest(onto.apply(own.points), reach * onto.scale, facing)
        other = _moved(other, pose)
    else:
        own = _moved(own, pose)
        other, found = surface.nearest(own.points, reach, facing)
    signs = np.copysign(1.0, dot(own.normals, other.normals))
    other = other._replace(normals=other.normals * signs[:, None], heights=other.heights * signs)
    exact, offsets = isinstance(surface, Facets), own.points - other.points
    if exact:
        directions, tilt, spacings = other.normals, other.tilt, own.spacing
    else:
        # Along the mean of both normals, two points of one quadric have no gap (Rusinkiewicz 2019).
        share = np.minimum(SPARSER * (other.spacing / own.spacing) ** 2, 1.0) / 2
        share *= (own.tilt < 1) * (1.0 + (other.tilt >= 1))
        directions = other.normals + share[:, None] * (own.normals - other.normals)
        directions /= np.sqrt(dot(directions, directions))[:, None]
        tilt, spacings = share * share * own.tilt + (1 - share) ** 2 * other.tilt, other.spacing
    across = dot(offsets, directions)
    aside = np.maximum(dot(offsets, offsets) - across * across, 0.0)
    distances = np.where(found, across - other.heights, np.inf)
    along = np.where(found, np.sqrt(aside) / spacings, np.inf)
    areas = np.full(len(along), sample.area)
    return Residuals(
        own, other, areas, directions, distances, along, spacings, 2 * aside * tilt, sample.swapped, exact
    )


def dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _sides(problem: Problem, swapped: bool) -> tuple[Scan, Scan]:
    return (problem.target, problem.source) if swapped else (problem.source, problem.target)


def _other_surface(own: Scan, other: Scan, pose: Linear) -> Surface | Facets:
    """Return what to measure against: of a map whose voxels would hide a small cloud, the part near it."""
    if other.triangles is not None:
        return Facets.of(other)
    pyramid, radius = other.pyramid, pose.scale * own.radius
    whole = Surface.of(pyramid)
    if not whole.size or _SMALLER * radius > other.radius:
        return whole
    radius = 2 ** (np.ceil(2 * np.log2(radius)) / 2)
    centre = np.round(pose.translation / radius) * radius
    key = _other_surface, radius, *centre
    if key not in pyramid.derived:
        rows = np.flatnonzero(abs(pyramid.points[:, 0] - centre[0]) < _CROP * radius)
        rows = rows[(abs(pyramid.points[rows] - centre) < _CROP * radius).all(axis=1)]
        weights = None if pyramid.weights is None else pyramid.weights[rows]
        pyramid.derived[key] = (
            Surface.of(Pyramid(pyramid.points[rows], weights)) if len(rows) > 100 else whole
        )
    return pyramid.derived[key]


def _moved(quadrics: Quadrics, pose: Linear) -> Quadrics:
    scale = pose.scale
    moved = quadrics._replace(
        points=pose.apply(quadrics.points), normals=quadrics.normals @ (pose.linear.T / scale)
    )
    if abs(scale - 1) < 1e-9:
        return moved
    _, _, heights, noise, blur, _, spacing, _ = quadrics
    return moved._replace(
        heights=scale * heights, noise=scale**2 * noise, blur=scale**2 * blur, spacing=scale * spacing
    )
