"""Adapters for clouds that fill an area or a volume with different points, and so share only a boundary."""

import math
from dataclasses import replace

import numpy as np

from ..cloud import Array
from ..geometry.boundary import Boundary, boundary_of
from ..geometry.correspondence import correspond
from ..geometry.features import View
from ..geometry.lattice import lattice_of
from ..geometry.pyramid import Pyramid, sample_rows
from ..geometry.scan import Scan
from ..transforms import Linear
from .adapters import Adapted, projected
from .assessment.verdict import Doubt, Finding, Outcome
from .resolution import ROUGH
from .scene import Kind, Scene
from .verification.boundaries import NOISE_ALONE, plain_misfit
from .verification.coincidence import RESOLUTION

_PLAIN = 1.15 * NOISE_ALONE  # random points whose boundary is this near to a box or a ball have no shape
_DEEP, _NOTCHED = 3.0, 0.1  # in a convex outline, under this share of the points lie so many steps inside
_CONVEX = Finding(Doubt.WEAK_EVIDENCE, "only the outline holds the pose, and it may be the edge of the view")
_EITHER_FACE = Finding(Doubt.RIVALS, "the scan of one face fits either face of the part")
_LAYERED = 1.6  # kurtosis less squared skewness of the heights: 1 for two layers, and 3 for noise
_UNEVEN = 5.0  # times the usual count of a cell; chance, and views that overlap, give about 3
_THIN = 0.06  # the thickness of a flat part over its width, as standard deviations
_LEVEL = 0.5  # neighbours on a flat part differ in height by at least this share of what any two points do


def by_boundaries(scene: Scene) -> Adapted | None:
    """Register two filled clouds by their boundaries."""
    problem = scene.problem
    scans = problem.source, problem.target
    own = boundary_of(problem.source.pyramid)
    if not own or not (other := boundary_of(problem.target.pyramid)):
        return None
    lattices = all(lattice_of(scan.pyramid) for scan in scans)
    if not lattices and min(plain_misfit(one, math.sqrt(2) * one.noise) for one in (own, other)) < _PLAIN:
        return None
    source, target = (
        replace(scan, points=boundary.points, weights=None, rows=None, cloud=None)
        for scan, boundary in zip(scans, (own, other), strict=True)
    )
    outlined = Scene(replace(problem, source=source, target=target), Kind.BOUNDARIES, scene.two_sided)
    outlined.derived[Boundary] = own, other

    def back(outcome: Outcome) -> Outcome:
        pose, cloud = outcome.solution.pose, problem.target.pyramid

        def within(points: Array) -> Array:
            return correspond(pose.apply(points), cloud.points, other.step, False).rows >= 0

        distances = cloud.tree.query(pose.apply(scans[0].points[sample_rows(len(scans[0].points), 1024)]))[0]
        near = distances[distances <= other.step]
        return replace(
            outcome,
            overlap=len(near) / len(distances),
            rmse=math.sqrt(near @ near / len(near)) if len(near) else math.nan,
            tolerance=other.step,
            inliers=lambda: within(scans[0].points),
        )

    return Adapted(outlined, back)


def by_outlines(scene: Scene) -> Adapted | None:
    """Place a flat part by its edges and holes, where its surface leaves it free to slide."""
    problem = scene.problem
    if scene.dimension != 3 or problem.model.locks or problem.source.triangles is not None:
        return None
    own = _plane(problem.source.pyramid)
    if own is None or (other := _plane(problem.target.pyramid)) is None:
        return None
    if not all(map(_evenly_sampled, scene.clouds.views(ROUGH))):
        return None
    flat = projected(
        scene, _flattened(problem.source, own), _flattened(problem.target, other), own, other, True
    )
    outlined = by_boundaries(flat.scene)
    if outlined is None:
        return None
    doubts = () if all(map(_notched, outlined.scene.derived[Boundary])) else (_CONVEX,)
    if doubts and problem.guessed:
        return None

    def back(outcome: Outcome) -> Outcome:
        confidence = min(outcome.confidence, 0.5) if doubts else outcome.confidence
        outcome = replace(outcome, findings=outcome.findings + doubts, confidence=confidence)
        return _on_a_face(
            flat.back(outlined.back(outcome)), _faces(problem.source, own), _faces(problem.target, other)
        )

    return Adapted(outlined.scene, back)


def _faces(scan: Scan, axes: Array) -> Array:
    """Return the offsets (2, 3) of a thin solid's two faces from its middle, or one of zero for a sheet."""
    heights = scan.pyramid.sample @ axes[2]
    middle, spread = heights.mean(), heights.std()
    skewness, kurtosis = (np.mean(((heights - middle) / (spread or 1)) ** power) for power in (3, 4))
    if spread < RESOLUTION or kurtosis - skewness**2 > _LAYERED:
        return np.zeros((1, 3))
    return np.outer(middle + spread * (skewness + np.array([-1, 1]) * math.hypot(2, skewness)) / 2, axes[2])


def _on_a_face(outcome: Outcome, own: Array, other: Array) -> Outcome:
    """Lay a sheet on a face of a solid, and not between the two. Its outline does not say on which."""
    if len(own) == len(other):
        return outcome
    pose = outcome.solution.pose
    first, second = (
        Linear.from_parts(pose.linear, pose.translation + gap) for gap in other - own @ pose.linear.T
    )
    return replace(
        outcome,
        solution=outcome.solution._replace(pose=first),
        alternatives=(second, *outcome.alternatives),
        findings=(*outcome.findings, _EITHER_FACE),
        confidence=outcome.confidence / 2,
    )


def _evenly_sampled(view: View) -> bool:
    """Where a cloud thins out with range, as a lidar's floor does, its edges and holes are the sensor's."""
    usual, dense = np.quantile(view.counts, [0.4, 0.97])
    return bool(dense < _UNEVEN * usual)


def _notched(outline: Boundary) -> bool:
    """Whether a 2-D boundary has holes or notches, which the edge of a view does not."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    heights = outline.points @ [np.cos(angles), np.sin(angles)]
    return bool(np.mean((heights.max(axis=0) - heights).min(axis=1) > _DEEP * outline.step) > _NOTCHED)


def _plane(cloud: Pyramid) -> Array | None:
    """Return the rotation that lays a cloud on z = 0, or None if it has any relief beyond its noise."""
    points = cloud.sample
    variances, axes = np.linalg.eigh(np.cov(points.T, bias=True))
    if variances[0] > _THIN**2 * variances[1]:
        return None
    seen = Pyramid(np.ascontiguousarray(points @ axes[:, 1:]))
    heights = points @ axes[:, 0]
    steps = heights - heights[seen.tree.query(seen.points, [2])[1][:, 0]]
    return (
        axes.T[::-1] * np.linalg.det(axes[:, ::-1])
        if steps.var() + 1e-12 > 2 * _LEVEL * variances[0]
        else None
    )


def _flattened(scan: Scan, axes: Array) -> Scan:
    return replace(scan, points=scan.points @ axes[:2].T, centre=axes[:2] @ scan.centre, cloud=None)
