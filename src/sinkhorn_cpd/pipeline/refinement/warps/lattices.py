"""Copies whose samples are regular, such as grids and evenly spaced outlines.

Their pattern repeats, so a warp can settle one step off over whole regions. Only counting shows that: when
every point must have a partner of its own, the slip has nowhere to end.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....matching.assigned import Given, OneToOne
from ....models.elastic import Elastic
from ....protocols import State
from ....schedules import SMALLEST_SIGMA, Estimated
from ....transforms import Linear
from ...scene import Scene
from ...verification.warps.coincidence import COINCIDENT, coinciding, is_lattice, snapped
from ...verification.warps.growing import grown
from ...warp import CURVE, Ranked, WarpHypothesis, probes
from .finishing import along_normals

_FEW, _MOST = 1000, 12_000  # points: fewer are tried whatever their pattern, and more take too long
_REGULAR = 0.6  # the evenness of a pattern that may repeat
_COOLED = 2  # the σ, in spacings, at which soft matches hand over. Lower, they lock on the wrong step.
# More points than this are tried only if the share that coincide is like that of a slipped lattice.
_COSTLY, _SLIPPED = 5000, (0.3, 0.96)
_CORNERS, _AROUND = 4, 16  # the corners from which to grow, and the neighbours that show one
_CAUTION = 3.0  # on a lattice a wrong step finds partners too, and is never found out
_ALL = 0.998
_BANDS = 1, 1, 2, 2, 3, 3, 3, 3, 3  # of the warp, in each round
_GAIN = 0.93  # rounds go on while each takes the residual down to this share


def assign_one_to_one(scene: Scene, ranked: Ranked) -> Ranked:
    """Replace the best warp by one that gives every point a partner of its own, if there is one."""
    warp, model = ranked[0], ranked[0].model
    problem, source, target = warp.problem, warp.problem.source.pyramid, warp.problem.target.pyramid
    if not isinstance(model, Elastic) or len(source) != len(target) or len(source) > _MOST:
        return ranked
    moved = warp.pose.apply(probes(source).points)
    if coinciding(problem, moved, warp.scale, COINCIDENT / 2) > _ALL:
        return ranked
    if len(source) >= _FEW and not is_lattice(source, _REGULAR):
        return ranked
    if len(source) > _COSTLY and not _SLIPPED[0] < coinciding(problem, moved, warp.scale) < _SLIPPED[1]:
        return ranked
    if source.spread > CURVE and is_lattice(source, _REGULAR):
        for pose, pairs in _corners(warp):
            seeded = replace(warp, start=warp.start._replace(pose=pose))
            if (found := grown(seeded, pairs, _CAUTION)) and (found := snapped(found, _ALL)):
                return (found,)
    start = warp.start._replace(assumed=warp.start.assumed._replace(cropped=False))
    cooled = WarpHypothesis.at(start, model.rough).annealed(min(_COOLED * warp.spacing, 0.7 * start.sigma))
    matcher = OneToOne(target.cells(0.0).points)
    # Where a surface has no rim, its relief must first show how it slides.
    for surface in (False, True)[: 1 + (len(source) >= _FEW / 4)]:
        assigned = _assigned(along_normals(cooled) if surface else cooled, model, matcher)
        if found := snapped(replace(warp, solution=assigned.solution), _ALL):
            return (found,)
    return ranked


def _corners(warp: WarpHypothesis) -> Iterator[tuple[Linear, Array]]:
    """Yield the local map and the (K, 2) pairs at a few corners, where a lattice cannot slip unseen."""
    from scipy.spatial import KDTree

    source, target = (scan.pyramid.cells(0.0).points for scan in (warp.problem.source, warp.problem.target))
    trees, transform = [KDTree(source), KDTree(target)], warp.pose.transform
    near = [tree.query(tree.data, min(_AROUND, tree.n)) for tree in trees]
    # How far each point lies from the middle of its neighbours, in their mean distance.
    own, other = (
        np.linalg.norm(points[rows].mean(axis=1) - points, axis=1) / gaps.mean(axis=1)
        for points, (gaps, rows) in zip((source, target), near, strict=True)
    )
    for _ in range(_CORNERS):
        rows = near[0][1][own.argmax()]
        own[rows], corner = 0, source[rows[:1]]
        candidates = trees[1].query(transform.apply(corner)[0], len(rows))[1]
        partner, linear = target[candidates[other[candidates].argmax()]], transform.jacobian(corner)[0]
        pose, rows = Linear.from_parts(linear, partner - linear @ corner[0]), rows[: 2 ** source.shape[1]]
        yield pose, np.column_stack([rows, trees[1].query(pose.apply(source[rows]))[1]])


def _assigned(warp: WarpHypothesis, model: Elastic, matcher: OneToOne) -> WarpHypothesis:
    """Alternate assignments and fits. The first fits are stiff, so that they cannot follow an eddy."""
    problem, last, rough = warp.problem, math.inf, replace(model.rough, momentum=0.0)
    source, target = problem.source.pyramid.cells(0.0), problem.target.pyramid.cells(0.0)
    for done, bands in enumerate(_BANDS):
        moved = warp.pose.apply(source.points)
        matches = matcher.match(State(source, target, warp.pose, moved, 0.0, 0, problem.backend), None)
        sigma = max(math.sqrt(matches.variance(moved)), SMALLEST_SIGMA)
        if sigma < COINCIDENT / 2 * warp.spacing or (sigma > _GAIN * last and bands == _BANDS[done - 2]):
            break
        if not done:
            warp = warp.posed(rough.lifted(warp.start.pose))
        stiff, schedule, last = rough.within(bands), Estimated(3, relaxation=1, cooling=1), sigma
        warp = warp.after(Given(matches), schedule, sigma, source=source, target=target, model=stiff)
    return warp
