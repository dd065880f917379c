"""Closed outlines with equally many, evenly spaced points.

Each cyclic shift of their order is a perfect fit, so only the bending that it takes tells them apart.
"""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.pyramid import Pyramid
from ....kernels.fitting import procrustes
from ....kernels.radial import gaussians
from ....matching.assigned import Given
from ....models.elastic import Deformation, Elastic
from ....protocols import Matches
from ....schedules import Estimated
from ....transforms import Linear
from ...scene import Scene
from ...verification.warps.coincidence import NEARLY_ALL, snapped
from ...warp import CURVE, Ranked

_FEWEST, _MOST = 20, 20_000  # points
_SHIFTS = 0.08  # of the way round: further than this, the shape itself decides
_SAMPLE = 150  # points at which the bending is measured
# The priors that are tried: the width of a bend, in radii; and the noise's variance over the bend's.
_WIDTHS, _NOISES = (0.3, 0.6, 1.2), 10.0 ** np.arange(-10, 0)


def shift_cyclically(scene: Scene, ranked: Ranked) -> Ranked:
    """Replace the best warp by the least bent of those that take each point to its own partner."""
    warp, model = ranked[0], ranked[0].model
    source, target = warp.problem.source.pyramid, warp.problem.target.pyramid
    if not (isinstance(model, Elastic) and isinstance(warp.pose, Deformation)):
        return ranked
    if (
        len(source) != len(target)
        or not _FEWEST <= len(source) <= _MOST
        or source.spread > CURVE
        or warp.problem.landmarks
    ):
        return ranked
    if (own := _cycle(source)) is None or (other := _cycle(target)) is None:
        return ranked
    cells, goals, count = source.cells(0.0), target.cells(0.0).points[other], len(own)
    steps = np.linspace(0, count, min(count, _SAMPLE), endpoint=False).astype(int)
    points = cells.points[own[steps]]
    landed = ((warp.pose.apply(points)[:, None] - goals) ** 2).sum(axis=2).argmin(axis=1)
    phases = {way: np.exp(2j * np.pi * (landed - way * steps) / count).mean() for way in (1, -1)}
    way = max(phases, key=lambda way: abs(phases[way]))
    shifts = round(np.angle(phases[way]) * count / (2 * np.pi)) + np.arange(
        -(n := round(_SHIFTS * count)), n + 1
    )

    ones, hand = np.ones(len(points)), Linear.from_parts(warp.pose.rest, 0 * points[0])
    partners = goals[(way * steps + shifts[:, None]) % count]
    best = _roughness(points / warp.problem.source.radius, partners).argmin()
    pose = Linear(procrustes(points, partners[best], ones, hand.matrix, True))
    partners = np.empty_like(goals)
    partners[own] = goals[(way * np.arange(count) + shifts[best]) % count]
    again = warp.posed(model.lifted(pose)).after(
        Given(Matches(cells.weights, partners)),
        Estimated(8, relaxation=1, cooling=1),
        0.05 * warp.problem.target.radius,
        source=cells,
        target=target.cells(0.0),
        model=replace(model, momentum=0.0),
    )
    return (found,) if (found := snapped(again, NEARLY_ALL)) else ranked


def _roughness(points: Array, partners: Array) -> Array:
    """Return how unlikely each of (S, N, D) partners is under the Gaussian process that suits it best."""
    affine = np.linalg.svd(np.column_stack([points, np.ones(len(points))]))[0][:, points.shape[1] + 1 :]
    scores = []
    for width in _WIDTHS:
        variances, modes = np.linalg.eigh(
            affine.T @ gaussians(points, points, np.full(len(points), width)) @ affine
        )
        squares, variances = (
            (((affine @ modes).T @ partners) ** 2).sum(axis=2),
            abs(variances) + _NOISES[:, None],
        )
        scores.append(np.log(squares @ (1 / variances).T + 1e-300) + np.log(variances).mean(axis=1))
    return np.hstack(scores).min(axis=1)


def _cycle(cloud: Pyramid) -> Array | None:
    """Return the rows in their order round a loop, if stepping to the nearest new point visits them all."""
    from scipy.spatial import KDTree

    points = cloud.cells(0.0).points
    near = KDTree(points).query(points, min(4, len(points)))[1].tolist()
    order, seen = [0], {0}
    while step := [row for row in near[order[-1]] if row not in seen][:1]:
        order += step
        seen.update(step)
    return np.array(order) if len(order) == len(points) and 0 in near[order[-1]] else None
