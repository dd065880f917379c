"""The table of plans: which generators and refiners a scene and a model get."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..cloud import Array
from .adapters import Adapter, cropped, in_plane
from .appearance import features_alone, with_features
from .assessment.findings import assess
from .assessment.warps import findings as warp_findings
from .hypotheses.constellations import mirrored_triangles, some_triangles, triangles
from .hypotheses.correlation import by_correlation
from .hypotheses.features import (
    coarse_features,
    fine_features,
    finest_features,
    mirrored_features,
    scaled_features,
)
from .hypotheses.given import annealed, as_given
from .hypotheses.multistart import centred_rotations
from .hypotheses.point_pairs import by_point_pairs
from .hypotheses.symmetry import symmetries
from .hypotheses.warps import starts
from .hypotheses.warps.neighbourhoods import shared_neighbourhood
from .hypothesis import Hypothesis, Ranked, found
from .refinement.detail import by_detail, rivals_by_detail
from .refinement.finalists import fit_the_winner, refine_finalists
from .refinement.open_motions import undo_open_motions
from .refinement.warps.articulation import articulate
from .refinement.warps.finishing import anneal_finalists, fit_finely
from .refinement.warps.lattices import assign_one_to_one
from .refinement.warps.outlines import shift_cyclically
from .refinement.warps.unfolding import unfold
from .regions import by_boundaries, by_outlines
from .resolution import FINE, FINEST, ROUGH
from .scene import Kind, Scene
from .stages import Plan
from .verification.points import verify_points
from .verification.ranking import decided
from .verification.regions import verify_boundaries
from .verification.screening import verify_surfaces
from .verification.warps import ranking as warp_ranking
from .warp import Start, WarpHypothesis


def correlation(scene: Scene, ranked: Ranked) -> Array:
    return scene.voted(by_correlation)


def point_pairs(scene: Scene, ranked: Ranked) -> Array:
    return np.empty(0) if found(ranked) else scene.voted(by_point_pairs)


_FINER = (scaled_features, fine_features), (finest_features,)
SURFACES: Plan[Array, Hypothesis] = Plan(
    rounds=(
        (coarse_features, as_given),
        (correlation, mirrored_features),
        (point_pairs,),
        *_FINER,
    ),
    verify=verify_surfaces,
    challengers=(symmetries,),
    shortlist=refine_finalists,
    decided=decided,
    refiners=(rivals_by_detail, undo_open_motions, fit_the_winner, by_detail),
    assess=assess,
)
CURVES = replace(
    SURFACES,
    rounds=(
        (coarse_features, as_given, correlation, mirrored_features),
        *_FINER,
    ),
)
RELIEF = replace(SURFACES, rounds=((as_given, correlation), (coarse_features, mirrored_features), *_FINER))
PART_OF_SCENE = replace(
    SURFACES,
    rounds=(
        (coarse_features, as_given, point_pairs),
        (correlation, mirrored_features),
        *_FINER,
    ),
)
POINTS: Plan[Array, Hypothesis] = Plan(
    rounds=((as_given, triangles), (mirrored_triangles,)),
    verify=verify_points,
    decided=decided,
    refiners=(),
    assess=assess,
)
BOUNDARIES: Plan[Array, Hypothesis] = Plan(
    rounds=((as_given, centred_rotations), (coarse_features, correlation, symmetries)),
    verify=verify_boundaries,
    decided=decided,
    refiners=(fit_the_winner,),
    assess=assess,
)
COMMON_POINTS = replace(POINTS, rounds=((some_triangles,),))
ABSTRACT = replace(POINTS, rounds=((as_given,), (annealed,)))

# What each kind of scene gets, in order, until the verdict is good.
ADAPTERS: list[Adapter] = [in_plane, cropped]
TABLE: dict[Kind, tuple[Plan | Adapter, ...]] = {
    Kind.SURFACES: (SURFACES,),
    Kind.RELIEF: (RELIEF, by_outlines),
    Kind.PART_OF_SCENE: (PART_OF_SCENE,),
    Kind.CURVES: (CURVES,),
    Kind.LATTICE: (by_boundaries, POINTS),
    Kind.FILLED: (POINTS, by_boundaries),
    Kind.PATTERN: (COMMON_POINTS, SURFACES, replace(POINTS, last_resort=True)),
    Kind.BOUNDARIES: (BOUNDARIES,),
    Kind.MARKS: (POINTS,),
    Kind.ABSTRACT: (ABSTRACT,),
}

WARP: Plan[list[Start], WarpHypothesis] = Plan(
    rounds=(
        (shared_neighbourhood, starts.upright),
        (starts.rotated,),
        (starts.partial,),
        (starts.cluttered, starts.evenly_weighted),
    ),
    verify=warp_ranking.verify,
    decided=warp_ranking.decided,
    refiners=(anneal_finalists, fit_finely, shift_cyclically, assign_one_to_one, unfold, articulate),
    assess=warp_findings.assess,
)
GUIDED_WARP = replace(
    WARP,
    rounds=((shared_neighbourhood, starts.at_the_guess), (starts.near_the_guess,), (starts.evenly_weighted,)),
)


def _row(scene: Scene) -> tuple[Plan | Adapter, ...]:
    """A few points on a surface or a curve may be the other cloud's own, as stems on the ground are."""
    row = TABLE[scene.kind]
    fewer, more = sorted((len(scene.problem.source.pyramid), len(scene.problem.target.pyramid)))
    if (
        POINTS in row
        or COMMON_POINTS in row
        or scene.kind in (Kind.BOUNDARIES, Kind.ABSTRACT)
        or fewer > FINE
    ):
        return row
    return (COMMON_POINTS, *row) if fewer < ROUGH / 2 and more < FINEST else (*row, COMMON_POINTS)


def attempts(scene: Scene) -> Iterator[Plan | Adapter]:
    """Yield what to try on a scene. A guess is tried by itself before any search."""
    problem = scene.problem
    if problem.kind not in ("rigid", "similarity"):
        yield GUIDED_WARP if starts.is_guided(problem) else WARP
        return
    yield from ADAPTERS
    if problem.features and scene.kind in (Kind.LATTICE, Kind.FILLED, Kind.PATTERN):
        yield features_alone(scene)
    for attempt in _row(scene):
        if isinstance(attempt, Plan) and problem.guessed:
            rounds = (
                tuple(one for one in generators if one is not as_given) for generators in attempt.rounds
            )
            attempt = replace(attempt, rounds=((as_given,), *rounds))
        if problem.features and isinstance(attempt, Plan) and attempt.verify is verify_surfaces:
            attempt = with_features(scene, attempt)
        yield attempt
