"""Take the folds out of a warp, where the data let it.

Points on a surface say nothing about what a warp does across it, and there it may turn space inside out.
The points themselves then land well, but normals flip and the warp has no inverse.
"""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.pyramid import sample_rows
from ....kernels.fitting import mean_square_gap
from ....models.elastic import Braces, Deformation, Elastic
from ...scene import Scene
from ...warp import Ranked, WarpHypothesis, probes

_THIN, _WANTED = 0.25, 0.4  # a stretch below the first share of the usual one is pulled to the second
_STEP = 0.01  # half the length of a brace, in radii
_STRENGTHS = 1e2, 1e3, 1e3, 1e4, 1e4, 1e5  # the precision of a brace's stretch in each round
_TOLERATED = 0.1  # how far the fitted points may move for it, in spacings
_MARGIN = 0.3  # round the box, in radii. A fold just outside it would offer the inverse a second answer.
_CHECKED, _AROUND = 12_000, 4000  # points of the source that are watched, and points of its box


def unfold(scene: Scene, ranked: Ranked) -> Ranked:
    """Brace the warp where it is nearly flat and fit its last matches again. Keep that if the folds go."""
    return _unfolded(ranked[0]), *ranked[1:]


def _unfolded(warp: WarpHypothesis) -> WarpHypothesis:
    pose, elastic, state, matches = warp.pose, warp.model, warp.solution.state, warp.solution.matches
    if not (isinstance(elastic, Elastic) and isinstance(pose, Deformation) and state and matches):
        return warp
    source, scale, size = warp.problem.source, warp.scale, len(pose.rest)
    hand, points = np.sign(np.linalg.det(pose.rest)), probes(source.pyramid).points
    low, high = pose.basis.box + _MARGIN * source.radius * np.array([[-1], [1]])
    around = np.random.default_rng(0).uniform(low, high, (min(_AROUND, 3 * len(points)), size))
    if (hand * np.linalg.det(pose.transform.jacobian(np.vstack([points, around[::2]])))).min() > 0:
        return warp
    points = source.pyramid.points[sample_rows(len(source.pyramid), _CHECKED)]
    watched, step = np.vstack([points, around]), _STEP * source.radius
    pose, length = replace(pose, coefficients=pose.settled), 2 * step * scale
    before, parts = pose.apply(state.source.points), []
    slopes = pose.transform.jacobian(watched) / scale
    for strength in _STRENGTHS:
        parts.append(_braces(watched, slopes, hand))
        centres, along, toward = (np.vstack(part) for part in zip(*parts, strict=True))
        ends = centres - step * along, centres + step * along
        braces = Braces(*ends, _WANTED * length * toward, strength / length**2)
        model = replace(elastic, momentum=0.0, learns=False, braces=braces)
        pose = model.fit(state._replace(pose=pose, moved=pose.apply(state.source.points)), matches)
        gap = mean_square_gap(pose.apply(state.source.points), before, matches.weights) ** 0.5
        if gap > _TOLERATED * warp.spacing:
            break
        slopes = pose.transform.jacobian(watched) / scale
        volumes = hand * np.linalg.det(slopes)
        if volumes[: len(points)].min() > 0:
            warp = warp.posed(pose)
        if volumes.min() > _THIN / 4:
            break
    return warp


def _braces(points: Array, slopes: Array, hand: float) -> tuple[Array, Array, Array]:
    """Return the points at which some direction is squeezed or reversed, that direction and its due image."""
    volumes = hand * np.linalg.det(slopes)
    rows = np.flatnonzero(volumes < 2 * _THIN)
    left, stretches, right = np.linalg.svd(slopes[rows])
    signs = np.where(volumes[rows] < 0, -1, 1)
    thin = signs * stretches[:, -1] < _THIN
    return points[rows[thin]], right[thin, -1], (left[:, :, -1] * signs[:, None])[thin]
