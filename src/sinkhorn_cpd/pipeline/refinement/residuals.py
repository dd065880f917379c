"""A fixed sample of one cloud, measured against the other's surface."""

from dataclasses import dataclass

import numpy as np

from ...cloud import Array
from ...geometry.facets import Facets
from ...geometry.pyramid import Pyramid
from ...geometry.scan import Scan
from ...geometry.surface import Quadrics, Surface, quantile
from ...kernels.surface_fit import measure
from ...recipes.base import Problem
from ...transforms import Linear
from .samples import SPARSER, Sample, sampled, sides

_SMALLER = 4.0  # against a cloud with a radius this many times less, a huge one is described only near it
_CROP = 4.0  # in that cloud's radii, to each side


@dataclass(frozen=True, eq=False)
class Residuals:
    """Points spread evenly over one cloud, in spatial order and in the target's frame. Arrays are (N,).

    Where the other surface is out of reach, `distances` and `along` are inf, and nothing about it is valid.

    Attributes:
        own, partners: The sample and the nearest pieces of the other surface, whose normals agree in sign.
        directions: (N, D) unit vectors between the two normals.
        distances: Of each point from the other's fitted surface, along those.
        along: The distance along the surface to the nearest point, in `spacings`. It is under 1.5 over that
            surface, and more past its edge.
        spacings: The other cloud's local spacing; against a mesh, the sample's own.
        drift: The variance that the normals' errors add to a distance, over that way.
        swapped: Whether the sample is the target's.
        exact: Whether the other surface is a mesh.
        crowded: Whether its points are denser than their noise.
    """

    own: Quadrics
    partners: Quadrics
    directions: Array
    distances: Array
    along: Array
    spacings: Array
    drift: Array
    swapped: bool
    exact: bool
    crowded: bool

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
    def areas(self) -> Array:
        """Each point's share of the sampled surface."""
        return np.full(len(self.along), 1 / len(self.along))

    @property
    def sigmas(self) -> Array:
        """The standard deviation of each distance, as the two clouds' own noise and roughness predict it."""
        return np.sqrt(self.own.noise + self.partners.blur + self.drift)


def residuals(
    problem: Problem, pose: Linear, reach: float, samples: int, swapped: bool = False, fixed: bool = False
) -> Residuals:
    """Measure about `samples` points of the source, or if `swapped` the target.

    Of a far larger cloud they lie round the other, unless they are to be `fixed`: the same for every pose.
    """
    return measured(problem, pose, reach, sampled(problem, samples, swapped, None if fixed else pose))


def measured(
    problem: Problem, pose: Linear, reach: float, sample: Sample, facing: Array | None = None
) -> Residuals:
    """Measure a sample against the other cloud. For a mesh, `facing` (N, 5) is in the sample's own frame."""
    own, onto = sample.quadrics, pose.inverse() if sample.swapped else pose
    surface = _other_surface(*sides(problem, sample.swapped), onto)
    queries = own.moved(onto.matrix)
    other, found = _partners(surface, queries, reach * (onto.scale if sample.swapped else 1), facing, onto)
    own, other = (own, other.moved(pose.matrix)) if sample.swapped else (queries, other)
    exact, directions, out = (
        isinstance(surface, Facets),
        np.empty(own.points.shape),
        np.empty((3, len(found))),
    )
    measure(tuple(own), tuple(other), found, float(reach), exact, SPARSER, directions, out)
    spacings, crowded = (
        (own if exact else other).spacing,
        isinstance(surface, Surface) and surface.crowding > 1,
    )
    return Residuals(own, other, directions, out[0], out[1], spacings, out[2], sample.swapped, exact, crowded)


def dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _partners(
    surface: Surface | Facets, own: Quadrics, reach: float, facing: Array | None, pose: Linear
) -> tuple[Quadrics, Array]:
    """Return the nearest piece of a surface to each point, and whether it may be within reach."""
    if isinstance(surface, Facets):
        if facing is not None:
            facing = np.hstack([facing[:, :3] @ (pose.linear.T / pose.scale), facing[:, 3:]])
        return surface.nearest(own.points, reach, facing)
    return surface.nearest(own.points, max(reach, quantile(own.spacing, 0.99)))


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
