"""The stages for clouds that fill an area or a volume with different points, and so share only a boundary."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..cloud import Array
from ..geometry.boundary import Boundary, boundary_of
from ..geometry.correspondence import correspond
from ..geometry.lattice import lattice_of
from ..geometry.pyramid import Pyramid, sample_rows
from ..geometry.scan import Scan
from ..transforms import Linear
from .adapters import Adapted, projected
from .assessment.verdict import Outcome
from .hypotheses.multistart import rotations
from .hypothesis import Hypothesis, Ranked, poses_of
from .refinement.last_fit import QUICK, last_fit
from .resolution import COARSE, ROUGH
from .scene import Kind, Scene
from .verification.boundaries import NOISE_ALONE, agreement, log_odds, plain_misfit
from .verification.ranking import apart, merged
from .verification.surfaces import point_to_plane_steps, tally

_WIDTHS = 4.0, 3.0, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5  # in cells, of successive steps from a rough start
_WEIGHED, _BEHIND = (
    10,
    1.8,
)  # the poses weighed, and how many times the least misfit one may have to be fitted
_PLAIN = 1.15 * NOISE_ALONE  # random points whose boundary is this near to a box or a ball have no shape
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
    flat = projected(
        scene, _flattened(problem.source, own), _flattened(problem.target, other), own, other, True
    )
    outlined = by_boundaries(flat.scene)
    return outlined and Adapted(outlined.scene, lambda outcome: flat.back(outlined.back(outcome)))


def all_rotations(scene: Scene, ranked: Ranked) -> Array:
    """Lay the centres together in evenly spread rotations, and as mirror images: sections get turned over."""
    problem, dimension = scene.problem, scene.dimension
    own, other = (scan.points.mean(axis=0) for scan in (problem.source, problem.target))
    scale = scene.clouds.scale / problem.given.scale if scene.scaled and not problem.guessed else 1.0
    starts = [scene.upright(mirror)[:-1, :-1] for mirror in (False, True)[: 2 - problem.guessed]]
    linear = scale * np.concatenate([rotations(dimension) @ start for start in starts])
    poses = np.tile(np.eye(dimension + 1), (len(linear), 1, 1))
    poses[:, :-1, :-1], poses[:, :-1, -1] = linear, other - linear @ own
    return poses


def verify_boundaries(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    """Settle the poses, fit the likeliest, and weigh them together with those so far."""
    if not len(proposals):
        return ranked
    boundaries, views = scene.derived[Boundary], scene.clouds.views(ROUGH)
    poses = scene.allowed(point_to_plane_steps(*views, np.asarray(proposals), _WIDTHS, scene.scaled))
    if not len(poses):
        return ranked
    merits = np.log1p(tally(*views, poses).tight) + scene.plausible(poses) + 0.1 * ~scene.mirrored(poses)
    poses = np.array([*poses_of(ranked), *poses[np.argsort(-merits, kind="stable")]])
    rows = scene.distinct(poses, apart(scene, Hypothesis(poses[0], 0.0)), len(ranked) + _WEIGHED)
    misfits = np.array([agreement(*boundaries, Linear(poses[row])).misfit for row in rows])
    eligible = scene.plausible(poses[rows]) & ~scene.mirrored(poses[rows])
    bar = _BEHIND * misfits[eligible].min(initial=np.inf)
    fits = [hypothesis.fit for hypothesis in ranked if hypothesis.fit]
    for row, misfit in zip(rows, misfits, strict=True):
        if row >= len(ranked) and misfit <= bar:
            pose = Linear(poses[row])
            fits.append(
                last_fit(scene.problem_for(poses[row]), pose, scene.at(pose.scale).size(COARSE), QUICK)
            )
    fitted = [fit.pose for fit in fits]
    odds = log_odds(*boundaries, fitted, [agreement(*boundaries, pose) for pose in fitted]).tolist()
    return merged(
        scene, (), [Hypothesis(f.pose.matrix, one, fit=f) for f, one in zip(fits, odds, strict=True)]
    )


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
