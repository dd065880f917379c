"""Closed outlines with equally many, evenly spaced points.

Each cyclic shift of their order is a perfect fit, so only the bending that it takes tells them apart.
"""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.pyramid import Pyramid
from ....kernels.fitting import move, procrustes
from ....matching.assigned import Given
from ....models.elastic import Deformation, Elastic
from ....protocols import Matches
from ....schedules import Estimated
from ....transforms import Linear
from ...scene import Scene
from ...verification.warps.coincidence import NEARLY_ALL, snapped
from ...warp import CURVE, Ranked

_MOST = 20_000  # points
_SHIFTS = 0.08  # of the way round: further than this, the shape itself decides
_SAMPLE = 400  # points at which the bending is measured
_NOISE = 1e-3  # in radii: a misfit of this size costs as much as a likely bend


def shift_cyclically(scene: Scene, ranked: Ranked) -> Ranked:
    """Replace the best warp by the least bent of those that take each point to its own partner."""
    warp, model = ranked[0], ranked[0].model
    source, target = warp.problem.source.pyramid, warp.problem.target.pyramid
    if not (isinstance(model, Elastic) and isinstance(warp.pose, Deformation)):
        return ranked
    if len(source) != len(target) or len(source) > _MOST or source.spread > CURVE or warp.problem.landmarks:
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

    basis, ones, hand = model.basis, np.ones(len(points)), Linear.from_parts(warp.pose.rest, 0 * points[0])
    features = basis.features(points, basis.stops[-1]).T * np.sqrt(basis.variances)[basis.bands]
    axes, sizes, _ = np.linalg.svd(features)
    whitening = (axes / np.hypot(np.pad(sizes, (0, len(axes) - len(sizes))), _NOISE * basis.radius)).T

    def pose_and_bending(shift: int) -> tuple[Array, float]:
        partners = goals[(way * steps + shift) % count]
        matrix = procrustes(points, partners, ones, hand.matrix, True)
        return matrix, float(((whitening @ (partners - move(points, matrix))) ** 2).sum())

    shift, partners = min(shifts, key=lambda shift: pose_and_bending(shift)[1]), np.empty_like(goals)
    partners[own] = goals[(way * np.arange(count) + shift) % count]
    again = warp.posed(model.lifted(Linear(pose_and_bending(shift)[0]))).after(
        Given(Matches(cells.weights, partners)),
        Estimated(8, relaxation=1, cooling=1),
        0.05 * warp.problem.target.radius,
        source=cells,
        target=target.cells(0.0),
        model=replace(model, momentum=0.0),
    )
    return (found,) if (found := snapped(again, NEARLY_ALL)) else ranked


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
