"""A fixed sample of one cloud, measured against the other's surface."""

from dataclasses import dataclass

import numpy as np

from ...cloud import Array
from ...geometry.scan import Scan
from ...geometry.surface import Quadrics, Surface
from ...kernels.bvh import pack
from ...kernels.closest import closest
from ...kernels.distances import ShapeTree
from ...recipes.base import Problem
from ...transforms import Linear

SPARSER = 2.5  # points this many times as far apart as the other cloud's say nothing of the surface's shape


@dataclass(frozen=True, eq=False)
class Residuals:
    """Points spread evenly over one cloud, in spatial order and in the target's frame. Arrays are (N,).

    Attributes:
        points, normals: (N, D) the sample, and its own unit normals, of either sign.
        areas: Each point's share of its cloud's surface. They sum to 1.
        partner_normals: (N, D) of the other surface, with the sign that agrees.
        distances: Of each point from the other surface, along the normals; inf if that is out of reach.
        sigmas: The standard deviation of that distance, as the two clouds' own noise and roughness predict.
        along: The distance along the surface to the nearest point, in the other cloud's local spacings. It
            is under 1.5 over that surface, more past its edge, and inf if that is out of reach.
        spacings: Those spacings; against a mesh, the sample's own.
        tilts, partner_tilts: The variances of the two normals' slopes: near 0 on a clean surface, and 1 if
            there is no normal to speak of.
        gaps, variances: Like `distances` and `sigmas` squared, but between the two fitted surfaces.
        directions: (N, D) the unit vectors along which both are measured.
        swapped: Whether the sample is the target's.
    """

    points: Array
    normals: Array
    areas: Array
    partner_normals: Array
    distances: Array
    sigmas: Array
    along: Array
    spacings: Array
    tilts: Array
    partner_tilts: Array
    gaps: Array
    variances: Array
    directions: Array
    swapped: bool

    @property
    def cosines(self) -> Array:
        """Between the two normals, from 0 to 1."""
        return dot(self.normals, self.partner_normals)


def residuals(problem: Problem, pose: Linear, reach: float, samples: int, swapped: bool = False) -> Residuals:
    """Measure about `samples` points of the source, or if `swapped` the target: the same for every pose."""
    sample = Surface.of((problem.target if swapped else problem.source).pyramid).sample(samples)
    return measured(problem, pose, reach, sample.quadrics, sample.areas, swapped)


def measured(
    problem: Problem,
    pose: Linear,
    reach: float,
    own: Quadrics,
    areas: Array,
    swapped: bool,
    facing: Array | None = None,
) -> Residuals:
    """Measure some quadrics of one cloud against the other. `facing` (N, 3) is as in `ShapeTree.nearest`."""
    if swapped:
        back = pose.inverse()
        other, found = _partners(problem.source, back.apply(own.points), reach * back.scale, facing, back)
        other = _moved(other, pose)
    else:
        own = _moved(own, pose)
        other, found = _partners(problem.target, own.points, reach, facing, None)
    exact = (problem.source if swapped else problem.target).triangles is not None
    signs = np.where(dot(own.normals, other.normals) < 0, -1.0, 1.0)
    partner_normals, offsets = other.normals * signs[:, None], own.points - other.points
    # Along the mean of both normals, two points of one quadric have no gap (Rusinkiewicz 2019).
    ratios = other.spacing / own.spacing
    share = 0.0 * ratios if exact else np.minimum(ratios * ratios * SPARSER, 1.0) / 2
    share *= np.where(own.tilt < 1, np.where(other.tilt < 1, 1.0, 2.0), 0.0)
    directions = partner_normals + share[:, None] * (own.normals - partner_normals)
    directions /= np.sqrt(dot(directions, directions))[:, None]
    across = dot(offsets, directions)
    aside = np.maximum(dot(offsets, offsets) - across * across, 0.0)
    spacings = own.spacing if exact else other.spacing
    distances = np.where(found, across - other.heights * signs, np.inf)
    slopes = aside * (share * share * own.tilt + (1 - share) ** 2 * other.tilt) * 2
    smooth = ratios * SPARSER > 1
    return Residuals(
        points=own.points,
        normals=own.normals,
        areas=areas,
        partner_normals=partner_normals,
        distances=distances,
        sigmas=np.sqrt(own.noise + other.blur + slopes),
        along=np.where(found, np.sqrt(aside) / spacings, np.inf),
        spacings=spacings,
        tilts=own.tilt,
        partner_tilts=other.tilt,
        gaps=distances + smooth * own.heights,
        variances=np.where(smooth, own.blur + other.blur, other.noise) + slopes,
        directions=directions,
        swapped=swapped,
    )


def dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def triangle_tree(scan: Scan) -> tuple[ShapeTree, Array]:
    """Return a mesh's tree and its triangles' outward normals, which its pyramid remembers."""
    derived = scan.pyramid.derived
    if ShapeTree not in derived:
        assert scan.triangles is not None
        tree = ShapeTree(scan.triangles)
        normals = np.cross(tree.shapes[:, 1] - tree.shapes[:, 0], tree.shapes[:, 2] - tree.shapes[:, 0])
        derived[ShapeTree] = tree, normals / np.sqrt(dot(normals, normals))[:, None]
    return derived[ShapeTree]


def _partners(
    scan: Scan, queries: Array, reach: float, facing: Array | None, back: Linear | None
) -> tuple[Quadrics, Array]:
    """Return the quadric of `scan` nearest to each query, and whether that is within reach."""
    if scan.triangles is None:
        surface = Surface.of(scan.pyramid)
        rows = closest(pack(queries), surface.cells.tiles, reach, None)[0]
        return surface.at(np.maximum(rows, 0)), rows >= 0
    tree, normals = triangle_tree(scan)
    rows, distances = tree.nearest(queries, reach) if facing is None else tree.nearest(queries, reach, facing)
    normals, zeros = normals.take(rows, axis=0), np.zeros(len(rows))
    heights = dot(queries - tree.shapes[rows, 0], normals)
    aside = np.sqrt(np.maximum(np.where(rows < 0, 0.0, distances) ** 2 - heights**2, 0.0))
    # Any point of the plane at the right distance will do.
    edges = tree.shapes[rows, 1] - tree.shapes[rows, 0]
    points = queries - heights[:, None] * normals + edges * (aside / np.sqrt(dot(edges, edges)))[:, None]
    return Quadrics(points, normals, zeros, zeros, zeros, zeros, zeros), rows >= 0


def _moved(quadrics: Quadrics, pose: Linear) -> Quadrics:
    points, normals, heights, noise, blur, tilt, spacing = quadrics
    scale = pose.scale
    return Quadrics(
        pose.apply(points),
        normals @ (pose.linear.T / scale),
        scale * heights,
        scale**2 * noise,
        scale**2 * blur,
        tilt,
        scale * spacing,
    )
