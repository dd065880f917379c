"""Where a field over space does not explain both clouds, try a deformation that follows the surface."""

from dataclasses import replace

import numpy as np

from ....cloud import Array
from ....geometry.surface_graph import SurfaceGraph
from ....matching.dense import barycentres
from ....models.arap import AsRigidAsPossible, Posture
from ....solvers.loop import Solution
from ....transforms import Linear
from ....transforms.graph import GraphWarp
from ...hypotheses.warps.geodesic import Body, geodesic_plans
from ...posture import Fitting
from ...scene import Scene
from ...verification.warps.contact import FORKED, STRAINED, contact
from ...warp import Articulation, Ranked, WarpHypothesis, is_surface

_LOCAL_STRAIN = 0.15  # a field over space squeezes a limb at least this much to move it
_LIMB_LENGTH, _THIN = 0.3, 0.4  # in roots of the area; and the share of a disc's area that a limb has
_BENT = 0.05  # a shape without limbs follows its surface only if it needs less strain, as a sheet does
_BETTER = 0.1  # in total misfit. If the two fit alike, the smooth warp stays: it is regular in all of space.
_FEWEST = 1000  # points: fewer do not show limbs
_ONE_SIDED = 0.3  # the length of the mean normal: 0 for a closed surface, and about 0.6 for one view of it
# σ, and the residual that costs as much as a strain of 1, in roots of the area, at each level.
_COARSE = np.geomspace(0.07, 0.03, 12), np.geomspace(0.25, 0.125, 12)
_FINE = np.geomspace(0.03, 0.015, 7), np.geomspace(0.125, 0.08, 7)
_FIRST_STEPS, _KEPT = 3, 3  # after so many steps, so many starts go on
_LAST_STEPS, _LAST_TOLERANCE = 4, 0.03
_DISTINCT = 0.04  # in roots of the area: postures that differ by more are rivals
_MOST_NODES = 12_000  # of the transform


def articulate(scene: Scene, ranked: Ranked) -> Ranked:
    """Replace the best warp by a change of posture, if it leaves doubts and that fits better."""
    warp, problem = ranked[0], scene.problem
    if not _between_surfaces(warp):
        return ranked
    touch = contact(problem, smooth := warp.pose.transform)
    plain = touch.forked < FORKED / 10 and touch.worst_strain < _LOCAL_STRAIN
    if plain or ((warp.same_samples or warp.patterned) and touch.forked < FORKED):
        return ranked
    surface = SurfaceGraph.of(problem.source)
    if not (limbs := _has_limbs(surface)) and touch.forked < FORKED and touch.strain < STRAINED:
        return ranked
    source, target = Body(surface), Body(SurfaceGraph.of(problem.target))
    one_sided = target.surface.openness > _ONE_SIDED > source.surface.openness
    scale = target.length / source.length
    scale = scale if one_sided else (scale * target.surface.size / source.surface.size) ** 0.5
    options = one_sided, problem.landmarks, warp.model.evidence.smoothness
    coarse = Fitting(
        AsRigidAsPossible(source.coarse, scale),
        target.coarse,
        *options,
        (source.affinities, target.affinities),
    )
    fine = Fitting(AsRigidAsPossible(source.fine, scale), target.fine, *options)

    postures = [coarse.from_plan(plan, _COARSE[1][0]) for plan in geodesic_plans(source, target)]
    points, ones = smooth.apply(source.coarse.points), np.ones(len(source.coarse))
    postures.append(coarse.pulled(coarse.model.posture(points), points, ones, _COARSE[1][0], 6))
    for steps, kept in ((slice(_FIRST_STEPS), len(postures)), (slice(_FIRST_STEPS, None), _KEPT)):
        postures = [coarse.annealed(one, _COARSE[0][steps], _COARSE[1][steps]) for one in postures[:kept]]
        postures = _distinct(sorted(postures, key=lambda one: coarse.misfit(one).total), coarse)
    best, *others = postures
    posture = fine.model.posture(
        _carried(best, coarse.model, source.fine.points, source.coarse_patches).points
    )
    posture = fine.annealed(
        fine.pulled(posture, posture.points, np.ones(len(source.fine)), _FINE[1][0], 3), *_FINE
    )
    misfit, before = fine.misfit(posture), fine.misfit(fine.model.posture(smooth.apply(source.fine.points)))
    margin = min((coarse.misfit(other).total for other in others), default=np.inf) - coarse.misfit(best).total
    if before.total < misfit.total + _BETTER or not (limbs or source.fine.shares @ misfit.strains < _BENT):
        return ranked
    found = Articulation(misfit, scale, source.fine.shares, target.fine.shares, one_sided, margin)
    posture, sigmas, converged = _on_the_surface(posture, fine, target.surface)
    solution = Solution(_as_warp(posture, fine.model, source), warp.solution.sigmas + sigmas, converged)
    return (replace(warp, solution=solution, articulation=found),)


def _between_surfaces(warp: WarpHypothesis) -> bool:
    problem = warp.problem
    clouds = problem.source.pyramid, problem.target.pyramid
    if problem.kind != "nonrigid" or problem.source.dimension != 3:
        return False
    return all(len(cloud) >= _FEWEST and is_surface(cloud) for cloud in clouds)


def _has_limbs(surface: SurfaceGraph) -> bool:
    """Whether there is much less area near one of three remote points than there would be on a plane."""
    distances, shares = surface.geodesics(np.array([0]))[0], []
    for _ in range(3):
        from_tip = surface.geodesics(np.array([distances.argmax()]))[0]
        distances = np.minimum(distances, from_tip)
        shares.append(surface.shares @ (from_tip < _LIMB_LENGTH * surface.size))
    return bool(min(shares) < _THIN * np.pi * _LIMB_LENGTH**2)


def _distinct(postures: list[Posture], fitting: Fitting) -> list[Posture]:
    kept: list[Posture] = []
    for one in postures:
        squares = [
            fitting.model.graph.shares @ ((one.points - other.points) ** 2).sum(axis=1) for other in kept
        ]
        if min(squares, default=np.inf) > (_DISTINCT * fitting.unit) ** 2:
            kept.append(one)
    return kept


def _carried(posture: Posture, model: AsRigidAsPossible, points: Array, nodes: Array) -> Posture:
    """Move each point rigidly with its node."""
    own = Posture(posture.points[nodes], posture.rotations[nodes])
    return own._replace(points=own.points + model.scale * own.turned(points - model.graph.points[nodes]))


def _on_the_surface(
    posture: Posture, fitting: Fitting, target: SurfaceGraph
) -> tuple[Posture, list[float], bool]:
    """Pull each node along its normal to the nearest patch of the target that faces the same way."""
    from scipy.spatial import KDTree

    width, sigmas = fitting.unit / len(posture.points) ** 0.5, []
    tree = KDTree(np.hstack([target.points / width, target.normals]))
    for _ in range(_LAST_STEPS):
        normals = posture.turned(fitting.model.graph.normals)
        gaps, rows = tree.query(np.hstack([posture.points / width, normals]), 4)
        heights = np.einsum("ni,ni->n", target.points[rows].mean(axis=1) - posture.points, normals)
        weights, before = 1 / (1 + gaps[:, 0] ** 4), posture.points
        posture = fitting.pulled(posture, before + heights[:, None] * normals, weights, _LAST_TOLERANCE, 2)
        sigmas.append(float(np.sqrt(np.average(heights**2, weights=weights))))
    return posture, sigmas, bool(np.linalg.norm(posture.points - before, axis=1).mean() < 0.02 * width)


def _as_warp(posture: Posture, model: AsRigidAsPossible, source: Body) -> GraphWarp:
    """Give each point of the surface the blend of the nodes' motions that are near it along the surface."""
    from scipy import sparse

    points, patches = source.surface.points, source.patches
    if len(points) > _MOST_NODES:
        rows = source.surface.coarsened(_MOST_NODES)[1]
        points, patches = points[rows], patches[rows]
    rows, nodes = (source.fine.links + sparse.eye_array(len(source.fine))).tocsr()[patches].nonzero()
    squares = ((points[rows] - source.fine.points[nodes]) ** 2).sum(axis=1)
    weights = np.exp(-3 * squares / (np.bincount(rows, squares) / np.bincount(rows) + 1e-30)[rows])
    blend = sparse.csr_array((weights, (rows, np.arange(len(rows)))))
    moved = _carried(posture, model, points[rows], nodes)
    slopes = barycentres(blend, model.scale * moved.rotations.reshape(-1, 9))[0].reshape(-1, 3, 3)
    return GraphWarp(Linear.identity(3), points, barycentres(blend, moved.points)[0], slopes)
