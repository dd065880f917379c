"""Place a flat part by its edges and holes, where its surface leaves it free to slide."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..cloud import Array
from ..geometry.pyramid import Pyramid
from ..geometry.scan import Scan
from ..kernels.backend import CPU
from ..recipes.base import Problem
from ..transforms import Linear
from .contest import TIE, Candidate, Contest
from .covariance import surface_covariance
from .freedom import freedom
from .gathering import freedom_of, gather
from .outcome import Outcome
from .pairing import COARSE, FEW, FINEST
from .planar import KEPT
from .sliding import along_free_motions
from .surfaces import weigh
from .verdict import conclude, rivalry

_THIN = 0.06  # the thickness of a flat part over its width, as standard deviations
_FULL = 4  # points in a cell. With fewer, chance gaps look like holes
_SIGMA, _OFF_CENTRE = 1.2, 0.4  # in cells and in σ: an edge cell lies off its neighbours' centre
_SHARED = 0.7  # of one outline must lie on the other
_DEEP, _HOLLOW = 3.0, 0.1  # in a plain footprint, under this share of the edge lies so many cells inside
_NEAR = 0.75  # between the matrices of turns 30° apart
_PRECISION = 1.5  # in cells, of one edge cell's place


def by_outline(contest: Contest, best: Candidate) -> Outcome | None:
    """Return the outcome that the outlines give, or None if they say nothing.

    A plain rectangle or disc says nothing: it may be only where the scan was cut.
    """
    problem, pairing = contest.problem, best.pairing
    if contest.dimension != 3 or problem.model.locks or problem.landmarks:
        return None
    clouds = pairing.source, pairing.target
    frames = [frame for view in pairing.views(COARSE) if (frame := _frame(view.points)) is not None]
    if len(frames) < 2:
        return None
    own, other = (cloud.size_for(len(cloud) / _FULL) for cloud in clouds)
    size = max(pairing.size(FINEST), pairing.scale * own, other)
    edges = _edges(clouds[0], size / pairing.scale, frames[0]), _edges(clouds[1], size, frames[1])
    if min(map(len, edges)) < FEW:
        return None
    found = _rivals(problem, edges, (frames[1] @ best.pose @ np.linalg.inv(frames[0]))[KEPT])
    if not found or (len(found) > 1 and not _hollow(edges[1], size)):
        return None
    poses = [_lifted(pose, frames, contest.mirror) for pose in found]
    poses.sort(key=lambda pose: np.linalg.norm(pose.linear - problem.given.linear))
    if problem.guessed:
        del poses[1:]
        if np.linalg.norm(poses[0].linear - problem.given.linear) > _NEAR * problem.given.scale:
            return None
    placed = replace(problem, given=poses[0], guessed=True)
    free = freedom(
        problem, pairing, poses[0].matrix, weigh(*pairing.views(COARSE), poses[0].matrix[None]).equations[0]
    )
    solution = along_free_motions(placed, pairing, poses[0].matrix, free)
    outcome = conclude(contest, best, solution, contest.probe.contact(solution.pose.matrix), free)
    spread = _PRECISION * size / np.sqrt(len(edges[0]))
    return replace(
        outcome,
        verdict="ambiguous" if poses[1:] else "good",
        reasons=rivalry(len(poses) - 1),
        alternatives=tuple(poses[1:]),
        weak_directions=(),
        covariance=partial(surface_covariance, problem, pairing, solution.pose, free, spread),
    )


def _frame(points: Array) -> Array | None:
    """Return the rigid matrix that lays a flat cloud on z = 0, or None if it is not flat."""
    centre = points.mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(points.T, bias=True))
    if spreads[0] > _THIN**2 * spreads[1]:
        return None
    turn = axes.T[::-1] * np.linalg.det(axes[:, ::-1])
    return Linear.from_parts(turn, -turn @ centre).matrix


def _edges(cloud: Pyramid, size: float, frame: Array) -> Array:
    """Return the cells at the edges, in the plane."""
    cells = Pyramid(Linear(frame).apply(cloud.cells(size / 2).points)[:, :2].copy()).cells(size)
    sigma = _SIGMA * size
    means = CPU.moments(cells.tiles, cells.tiles, cells.presence, sigma, 3 * sigma)[1]
    return cells.points[np.linalg.norm(means - cells.points, axis=1) > _OFF_CENTRE * sigma]


def _rivals(problem: Problem, edges: tuple[Array, Array], start: Array) -> list[Array]:
    """Return the best poses of one outline on the other, either way up, if they hold it in place."""
    scans = [
        Scan(points, None, None, len(points), 0, np.zeros(2), 1.0, float(np.sqrt(points.var(axis=0).sum())))
        for points in edges
    ]
    left, scales, right = np.linalg.svd(start[:2, :2])
    given = Linear.from_parts(left @ right * (scales.mean() if problem.kind != "rigid" else 1), start[:2, 2])
    flat = replace(problem, source=scans[0], target=scans[1], given=given, progress=None)
    contests = (upright := Contest(flat)), Contest(flat, mirror=True, like=upright)
    for contest in contests:
        gather(contest, 2)
    ranked = sorted((c for contest in contests for c in contest.ranked()), key=lambda c: -c.merit)
    if not (ranked and ranked[0].fit and ranked[0].score > 0 and ranked[0].fit.cover > _SHARED):
        return []
    free = freedom_of(flat, ranked[0])
    if free is None or free.free.size:
        return []
    return [c.pose for c in ranked if c.merit > ranked[0].merit - TIE]


def _hollow(edges: Array, size: float) -> bool:
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    reaches = edges @ [np.cos(angles), np.sin(angles)]
    return np.mean((reaches.max(axis=0) - reaches).min(axis=1) > _DEEP * size) > _HOLLOW


def _lifted(pose: Array, frames: list[Array], mirror: bool) -> Linear:
    """A mirror image within the plane is the part turned over."""
    matrix, area = np.eye(4), np.linalg.det(pose)
    matrix[KEPT], matrix[2, 2] = pose, np.copysign(np.sqrt(abs(area)), -area if mirror else area)
    return Linear(np.linalg.inv(frames[1]) @ matrix @ frames[0])
