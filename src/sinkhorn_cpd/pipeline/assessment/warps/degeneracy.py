"""What the data leave open about an affine map or a warp."""

from functools import partial

import numpy as np

from ....cloud import Array
from ....kernels.backend import CPU
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ....matching.slack import seen_directions
from ....models.motion import generators, normal_equations
from ....recipes.base import Problem
from ....transforms import Transform
from ...verification.warps.coincidence import COINCIDENT, is_lattice
from ...warp import CURVE, is_surface, probes
from ..degeneracy import in_words
from ..verdict import Doubt, Finding

_FREE = 0.012  # a rigid motion is free if so little of it is across the shape
_CELLS = 1500
_FLAT = 2e-3  # in radii: points that spread less along some axis do not show what a linear map does there
_COLLAPSED = 0.25  # of the smaller of its own size and the target's: a source that shrank more is a dot
_SLIPPED = 0.004  # the share of each lattice that has no partner when rows have slipped


def free_motions(problem: Problem, transform: Transform, scale: float) -> tuple[str, ...]:
    """Name the rigid motions that slide the warped source within itself, where the target sees it."""
    source, target = problem.source.pyramid, problem.target.pyramid
    if source.dimension > 3:
        return ()
    cells = source.cells(size := source.size_for(_CELLS))
    moved, basis = transform.apply(cells.points), generators(source.dimension)
    seen, radius = seen_directions(moved, 1.2 * scale * size, CPU), max(scale * size, target.dense_spacing)
    weights = cells.presence * (1e-6 + (nearest(pack(moved), target.at(radius).tiles, 1.5 * radius)[0] >= 0))
    weights /= weights.sum()
    equations = partial(normal_equations, moved, moved, weights, centre=weights @ moved, basis=basis)
    metric = equations(precision=None)[0] + 1e-9 * np.eye(len(basis))
    unit = np.linalg.inv(np.linalg.cholesky(metric)).T
    shares, motions = np.linalg.eigh(unit.T @ equations(precision=seen)[0] @ unit)
    if is_surface(source):  # walls closer than a cell hide each other, and only the others count
        shares /= min(weights @ np.trace(seen, axis1=1, axis2=2) + 1e-9, 1)
    free = unit @ motions[:, shares < _FREE]
    return in_words(free, metric, source.dimension) if free.size else ()


def flat_source(problem: Problem) -> list[Finding]:
    """Return the finding, if an affine map is asked of points on a line or a plane."""
    points = probes(problem.source.pyramid).points
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / len(points) ** 0.5
    rank = int((spreads > _FLAT * problem.source.radius).sum())
    shape = {1: "line", 2: "plane"}.get(rank, "subspace")
    reason = f"the source's points lie in a {shape}, so the affine map is arbitrary away from it"
    return [Finding(Doubt.DEGENERATE, reason)] * (problem.kind == "affine" and rank < points.shape[1])


def collapsed(problem: Problem, scale: float) -> list[Finding]:
    """Return the finding, if the source has shrunk so far that it would fit into any dense part."""
    share = scale / min(problem.given.scale, problem.target.radius / problem.source.radius)
    reason = f"the source shrank to {share:.0%} of its size, at which anything fits: give init or landmarks"
    return [Finding(Doubt.NO_EVIDENCE, reason)] * bool(share < _COLLAPSED)


def slipped(problem: Problem, moved: Array, scale: float) -> list[Finding]:
    """Return the finding, if two lattices seem to be copies, but some points of each are left over.

    `moved` are the source's `probes`.
    """
    source, target = problem.source.pyramid, problem.target.pyramid
    radius = 2 * COINCIDENT * min(target.dense_spacing, scale * source.dense_spacing)
    rows = nearest(pack(moved), target.cells(0.0).tiles, radius)[0]
    found = len(np.unique(rows[rows >= 0])) / len(rows)
    left_over = 1 - found * max(len(source) / len(target), 1)
    reason = "the points are evenly spaced and some of each cloud have no partner, so rows may have slipped"
    copies = left_over < 0.5 or (len(source) == len(target) and source.spread > CURVE)
    return [Finding(Doubt.RIVALS, reason)] * bool(copies and left_over > _SLIPPED and is_lattice(source))
