"""Along a motion that the data leave open, the source stays where it came."""

from dataclasses import replace

import numpy as np

from ...cloud import Array
from ...kernels.fitting import move
from ...models.motion import generators, motion_matrix, normal_equations
from ...transforms import Linear
from ..assessment.degeneracy import NullSpace
from ..hypothesis import Hypothesis, Ranked
from ..resolution import COARSE
from ..scene import Scene
from ..verification.fine import AGREEING, SEEN_THROUGH
from .finalists import finalist, with_a_finalist

_KEPT, _WORSE = 0.5, 1.0  # a slide keeps this share of the overlap; its flaws may grow by this logarithm
_PIECES = 4096  # a long motion is made of so many short ones, which stay on a curved surface


def undo_open_motions(scene: Scene, ranked: Ranked) -> Ranked:
    """Slide the best pose through its null space toward the landmarks, or else toward the given pose."""
    ranked = with_a_finalist(scene, ranked)
    best = ranked[0] if ranked else None
    if not (best and best.fit and best.fit.degenerate) or best.exact:
        return ranked
    slid = best
    for _ in range(2):  # the open motions are known only roughly, so a long slide leaves the surface
        if not (slid.fit and slid.fit.null_space and slid.fit.null_space.free.size):
            break
        pose = scene.problem_for(slid.pose).model.allowed(
            Linear(slid_back(scene, slid.pose, slid.fit.null_space))
        )
        if scene.distances(pose.matrix[None], slid.pose[None])[0, 0] < 0.01 * scene.at(best.scale).size(
            COARSE
        ):
            break
        slid = finalist(scene, replace(slid, pose=pose.matrix))
    return (slid, *ranked[1:]) if scene.problem.landmarks or _no_worse(slid, best) else ranked


def _no_worse(slid: Hypothesis, best: Hypothesis) -> bool:
    """A motion can be open for a short way only."""
    assert slid.fit and best.fit and slid.evidence is not None and best.evidence is not None
    gain = slid.evidence - best.evidence
    return slid.fit.overlap > _KEPT * best.fit.overlap and min(gain[AGREEING], -gain[SEEN_THROUGH]) > -_WORSE


def slid_back(scene: Scene, pose: Array, space: NullSpace) -> Array:
    problem, marks = scene.problem, scene.problem.landmarks
    basis = np.tensordot(space.free.T, generators(scene.dimension, scene.scaled), 1)
    points = marks.source if marks else problem.source.pyramid.sample
    goals = marks.target if marks else problem.given.apply(points)
    for _ in range(20):
        moved = move(points, pose)
        hessian, force = normal_equations(moved, goals, np.ones(len(moved)), None, space.centre, basis)
        amounts = np.linalg.lstsq(hessian, force, rcond=1e-6)[0]
        motion, (least, most) = space.free @ amounts, problem.model.scales
        if scene.scaled and not least <= np.linalg.norm(pose[:-1, 0]) * np.exp(min(motion[-1], 9)) <= most:
            break
        piece = motion_matrix(motion / _PIECES, space.centre)
        pose = np.linalg.matrix_power(piece, _PIECES) @ pose
        if abs(amounts).max() < 1e-5 * scene.radius:
            break
    return pose
