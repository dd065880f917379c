"""Settle, fit and weigh poses between the boundaries of filled clouds."""

import math
from collections.abc import Sequence

import numpy as np

from ...cloud import Array
from ...geometry.boundary import Boundary
from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked, poses_of
from ..refinement.last_fit import QUICK, last_fit
from ..resolution import COARSE, ROUGH
from ..scene import Scene
from .boundaries import agreement, log_odds
from .ranking import merged
from .surfaces import point_to_plane_steps, tally

_APART = 0.15  # in radii: fits of rough boundaries from one basin end up to this far apart
_WIDTHS = 4.0, 3.0, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5  # in cells, of successive steps from a rough start
_WEIGHED = 10  # of each generator's poses
_BEHIND = 1.8  # a pose with more than this many times the least misfit is not fitted


def verify_boundaries(scene: Scene, ranked: Ranked, proposals: Sequence[Array] | Array) -> Ranked:
    """Settle the poses, fit the likeliest, and weigh them together with those so far."""
    if not len(proposals):
        return ranked
    (own, other), views = scene.derived[Boundary], scene.clouds.views(ROUGH)
    poses = scene.allowed(point_to_plane_steps(*views, np.asarray(proposals), _WIDTHS, scene.scaled))
    if not len(poses):
        return ranked
    merits = np.log1p(tally(*views, poses).tight) + scene.plausible(poses) + 0.1 * ~scene.mirrored(poses)
    poses = np.array([*poses_of(ranked), *poses[np.argsort(-merits, kind="stable")]])
    distance = _APART * scene.radius * math.hypot(*poses[0, :-1, 0])
    rows = scene.distinct(poses, distance, len(ranked) + _WEIGHED)
    misfits = np.array([agreement(own, other, Linear(poses[row])).misfit for row in rows])
    eligible = scene.plausible(poses[rows]) & ~scene.mirrored(poses[rows])
    bar = _BEHIND * misfits[eligible].min(initial=np.inf)
    fits = [hypothesis.fit for hypothesis in ranked if hypothesis.fit]
    for row, misfit in zip(rows, misfits, strict=True):
        if row >= len(ranked) and misfit <= bar:
            pose = Linear(poses[row])
            fits.append(
                last_fit(scene.problem_for(poses[row]), pose, scene.at(pose.scale).size(COARSE), QUICK)
            )
    found = sorted(((agreement(own, other, fit.pose), fit) for fit in fits), key=lambda pair: pair[0].misfit)
    found = [
        found[row]
        for row in scene.distinct(np.array([fit.pose.matrix for _, fit in found]), distance, len(found))
    ]
    odds = log_odds(own, other, [fit.pose for _, fit in found], [one for one, _ in found]).tolist()
    weighed = [Hypothesis(fit.pose.matrix, one, fit=fit) for (_, fit), one in zip(found, odds, strict=True)]
    return merged(scene, (), weighed)
