"""Fit a transform to rows that are already paired."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from .api import result_of
from .cloud import Array, Cloud, as_array
from .errors import InputError, RegistrationWarning
from .geometry.scan import Scan, checked_points, checked_weights
from .inputs import as_cloud
from .io.frames import check_crs
from .io.labels import in_rows, partners
from .kernels.pool import thread_limit
from .pipeline.assessment.paired import solve_pairs
from .pipeline.refinement.warps.paired import warp_pairs
from .problem import state_problem
from .recipes import IRLS, SDP, Method, paired_method_for
from .recipes.base import WARPS, Problem
from .recipes.options import check_positive
from .recipes.paired import Fit, Paired, Robust
from .result import Result
from .solvers.pairs import Pairs

_LIGHTEST = 1e-100  # of the largest weight: pairs are fitted in float64, and inverse variances range widely
_BOUNDS = 1e-15, 1e15  # in radii: beyond them, a noise bound acts as 0 or as none
_FLAT = 1e-13  # a variance this much smaller than the largest is rounding


def fit(
    source: Any,
    target: Any,
    method: str | Method = "least-squares",
    *,
    model: Any = "rigid",
    weights: Any = None,
    noise_bound: float | None = None,
    normals: Any = None,
    directions: Any = None,
    init: Any = None,
    lock: Iterable[str] = (),
    allow_mirror: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Find the transform that takes each row of `source` to the same row of `target`.

    Args:
        source, target: (N, D) points, in any form that `register` takes; a mesh counts by its vertices.
            Files, `Cloud`s and data frames that have labels in common are paired by those instead.
            A pair with a value that is not finite is dropped.
        method: "least-squares" or "sdp"; or, if some pairs may be false, "ransac", "teaser", "gnc" or
            "irls". A method object sets further options.
        weights: One number for each pair, such as its inverse variance. A weight of 0 deletes the pair.
        noise_bound: For a robust method, the largest residual of a true pair, in the target's unit. By
            default it is estimated.
        normals, directions: For "sdp", (N, 3). A row that is not 0 makes that target a plane with this
            normal, or a line in this direction, through the target point.
        init: Where "irls" starts, and from where locks are counted.
        model, lock, allow_mirror, seed, threads: As for `register`.

    Returns:
        A result whose `overlap` is the share of the pairs that are `inliers`, and whose `rmse` is theirs.

    Raises:
        InputError: The data or the options cannot be used, as with too few or collinear points.

    Warns:
        RegistrationWarning: The verdict is not "good".
    """
    with thread_limit(threads):
        clouds = as_cloud(source, "source"), as_cloud(target, "target")
        rows = partners(*clouds)
        moving, fixed = _scans(clouds, rows, weights)
        problem = state_problem(moving, fixed, model=model, init=init, lock=lock, seed=seed)
        chosen = paired_method_for(method, problem.kind, fixed.dimension)
        _check_options(chosen, problem, noise_bound, normals is not None or directions is not None)
        pairs = _pairs(problem, _projections(normals, directions, fixed, rows, len(clouds[1])))
        bound = (
            None if noise_bound is None else min(max(float(noise_bound) / fixed.unit, _BOUNDS[0]), _BOUNDS[1])
        )
        if problem.kind in WARPS:
            found, outcome = Fit(pairs.start), warp_pairs(problem, pairs, allow_mirror)
        else:
            found, outcome = solve_pairs(pairs, chosen, bound, allow_mirror)
    inliers = np.zeros(fixed.count, bool)
    used = pairs.squares(found.pose) < found.bound**2 if found.bound < math.inf else True
    inliers[slice(None) if fixed.rows is None else fixed.rows] = used
    proof, area = (
        found.certificate,
        fixed.unit**2 * (1.0 if weights is None else as_array(weights, "weights").max()),
    )
    result = replace(
        result_of(problem, outcome),
        paired=True,
        _inliers=inliers.copy,
        noise_bound=(noise_bound or found.bound * fixed.unit) if isinstance(chosen, Robust) else None,
        certificate=proof and proof._replace(cost=proof.cost * area, lower_bound=proof.lower_bound * area),
    )
    if result.verdict != "good":
        warnings.warn(f"{result.verdict}: {'; '.join(result.reasons)}", RegistrationWarning, stacklevel=2)
    return result


def _scans(clouds: tuple[Cloud, Cloud], rows: Array | None, weights: Any) -> tuple[Scan, Scan]:
    """Prepare both sets with the same usable rows; `rows` are the target's for those of the source."""
    check_crs(*clouds, aligning=True)
    moving = checked_points(clouds[0].valid_points(), "source")
    fixed = checked_points(in_rows(clouds[1].valid_points(), rows), "target")
    if moving.shape != fixed.shape:
        raise InputError(
            f"paired rows need one shape, but source has {moving.shape} and target {fixed.shape}; "
            "register finds its own pairs"
        )
    if weights is not None:
        weights = checked_weights(weights, len(fixed), "each set")
    if not math.isfinite(moving.sum() + fixed.sum()):
        finite = np.isfinite(moving).all(axis=1) & np.isfinite(fixed).all(axis=1)
        weights = finite * (1.0 if weights is None else weights)
    fixed_scan = Scan.of(fixed, weights, "target", fewest=2, lightest=_LIGHTEST)
    moving_scan = Scan.of(moving, weights, "source", fixed_scan.unit, fewest=2, lightest=_LIGHTEST)
    bare = [replace(cloud, faces=None) for cloud in clouds]  # a mesh counts by its vertices
    return replace(moving_scan, cloud=bare[0]), replace(fixed_scan, cloud=bare[1])


def _check_options(method: Paired, problem: Problem, noise_bound: float | None, features: bool) -> None:
    if noise_bound is not None:
        check_positive("noise_bound", noise_bound)
        if not isinstance(method, Robust):
            raise InputError(
                f"{method.name} uses every pair: noise_bound is for ransac, teaser, gnc and irls"
            )
    if features and not isinstance(method, SDP):
        raise InputError(f'{method.name} fits points to points: lines and planes need the method "sdp"')
    if problem.guessed and not isinstance(method, IRLS) and not problem.model.locks:
        raise InputError(f"{method.name} does not start from a pose: init is for irls, and for locks")


def _projections(normals: Any, directions: Any, scan: Scan, rows: Array | None, count: int) -> Array | None:
    """Return (N, 3, 3): the part of each residual that counts. That is I, I - v vᵀ or n nᵀ."""
    if normals is None and directions is None:
        return None
    outers, given = [], []
    for data, name in ((normals, "normals"), (directions, "directions")):
        vectors = np.zeros((count, 3)) if data is None else as_array(data, name)
        if vectors.shape != (count, 3):
            raise InputError(f"{name} must have the shape {(count, 3)}, not {vectors.shape}")
        vectors = in_rows(vectors, rows)
        vectors = vectors if scan.rows is None else vectors[scan.rows]
        if not np.isfinite(vectors).all():
            raise InputError(f"{name} must be finite; a row of zeros stands for none")
        lengths = np.linalg.norm(vectors, axis=1)
        vectors = vectors / np.where(lengths > 0, lengths, 1)[:, None]
        outers.append(vectors[:, :, None] * vectors[:, None])
        given.append(lengths > 0)
    if (given[0] & given[1]).any():
        raise InputError("a row has both a normal and a direction: a target is a plane or a line, not both")
    return np.where(given[0][:, None, None], outers[0], np.eye(3) - outers[1])


def _pairs(problem: Problem, precision: Array | None) -> Pairs:
    """State the problem as pairs, or refuse it if they cannot fix the pose."""
    source, target, model = problem.source, problem.target, problem.model
    if problem.kind == "similarity":
        model = replace(model, scales=(1e-6, 1e6))  # outliers make the ratio of the radii meaningless
    weights = np.ones(len(source.points)) if source.weights is None else source.weights
    radius = target.radius if problem.kind != "rigid" else min(source.radius, target.radius)
    radius = radius if precision is None else source.radius
    pairs = Pairs(
        source.points,
        target.points,
        weights,
        problem.kind,
        model,
        problem.start,
        problem.seed,
        precision,
        radius,
        problem.guessed,
    )
    if model.locks:
        return pairs
    if len(pairs) < pairs.fewest:
        raise InputError(f"too few pairs: the {pairs.kind} model needs {pairs.fewest}, not {len(pairs)}")
    for name, points in (("source", pairs.source), ("target", pairs.target))[: 2 if precision is None else 1]:
        if (rank := _rank(points, pairs.fewest - 1)) < pairs.fewest - 1:
            shape = {1: "collinear", 2: "coplanar"}.get(rank, f"in a space of {rank} dimensions")
            raise InputError(f"the points of {name} are {shape}, so they do not fix the {pairs.kind} model")
    return pairs


def _rank(points: Array, enough: int) -> int:
    """Return in how many directions the points spread; in a sample, if that shows `enough`."""
    for some in (points[:: len(points) // 64 + 1], points):
        offsets = some - some[np.einsum("ij,ij->i", some, some).argmin()]
        offsets /= np.maximum(abs(offsets).max(axis=1), 1)[:, None]  # a far stray would dwarf the rest
        variances = np.linalg.eigvalsh(offsets.T @ offsets)
        if (rank := int(np.count_nonzero(variances > _FLAT * variances[-1]))) >= enough:
            break
    return rank
