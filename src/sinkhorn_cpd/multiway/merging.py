"""`register_many`."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError, RegistrationWarning
from ..features import feature_names
from ..io.formats import choices_for, read
from ..jobs import open_workers
from ..jobs.keeping import forget
from ..pipeline.assessment.verdict import Finding, verdict_of
from ..problem import check_progress
from ..recipes.base import Progress
from .findings import assess, why_unplaced
from .init import poses_for
from .joining import stations_in
from .loop_closure import close_loops
from .odometry import run_odometry
from .overlap import Overlaps
from .pair_selection import join_groups, search_unconfirmed
from .pairwise import QUICK, THOROUGH
from .placement import Link
from .pose_graph import inverted, residuals
from .result import ManyResult
from .starts import anchor, link_from_starts
from .submaps import Submaps
from .verification import verify_poses
from .view_graph import Pair, ViewGraph

_QUICK_TRIES, _THOROUGH_TRIES = 8, 2  # of its likeliest partners, for a scan that is still apart


def register_many(
    scans: Iterable[Any],
    *,
    init: Any = None,
    ordered: bool = False,
    columns: Any = None,
    features: Any = "auto",
    seed: int = 0,
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> ManyResult:
    """Bring scans of one scene, in any order and any pose, into one frame by rigid motions.

    A scan that fits nowhere is left unplaced, never forced in.

    Args:
        scans: Anything that `register` takes, all 2-D or all 3-D and in one unit. Files are read when needed,
            so paths take less memory than arrays. One E57 or PTX file alone stands for its stations.
        init: Poses to start from, each from its scan to a common frame, in which the result then lies: a
            matrix or None for each scan; one matrix for all, such as the identity; or a file of poses.
        ordered: Whether they are a sequence. Without `init`, each is then tracked from the last pose.
        columns: Those of x, y and z in the scans that are tables; see `read`.
        features: "auto" for colour where two scans have it, None, or names of attributes; see `register`.
        seed: For whatever is drawn at random.
        workers: How many pairs to try at once, by default one for each core; or an `Executor`.
        scheduler: The address of a Dask scheduler, instead of local workers.
        progress: Called with the name of the present stage and the fraction of it that is done.

    Raises:
        InputError: There are fewer than two scans, or one cannot be read.

    Warns:
        RegistrationWarning: The verdict is not "good".
    """
    scans = [scans] if isinstance(scans, str | os.PathLike) and Path(scans).is_file() else scans
    if isinstance(scans, str | os.PathLike) or not isinstance(scans, Iterable):
        raise InputError("scans must be a list of clouds or paths, not a single one")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}")
    if not (features is None or isinstance(features, str) or feature_names(features) is not None):
        raise InputError('the features of many scans must be "auto", None or names of attributes')
    check_progress(progress)
    given = list(scans)
    paths = [isinstance(scan, str | os.PathLike) for scan in given]
    names = [os.fspath(scan) if paths[number] else f"scan {number}" for number, scan in enumerate(given)]
    if paths == [True] and Path(given[0]).is_file() and len(stations := stations_in(given[0])) > 1:
        names, given = list(stations), list(stations.values())
    if len(given) < 2:
        raise InputError(f"at least two scans are needed, not {len(given)}")
    starts = poses_for(init, names)
    for number, choice in enumerate(choices_for(given, columns)):
        if isinstance(scan := given[number], str | os.PathLike):
            given[number] = Path(scan).absolute() if choice is None else read(scan, choice)
    try:
        with open_workers(workers, scheduler, local="threads") as opened:
            graph = ViewGraph(given, names, opened, seed, progress, features, starts)
            suspects = _link(graph, ordered)
    finally:
        forget()
    result = _result(graph, suspects, given, names)
    if result.verdict != "good":
        warnings.warn(f"{result.verdict}: {'; '.join(result.reasons)}", RegistrationWarning, stacklevel=2)
    return result


def _link(graph: ViewGraph, ordered: bool) -> dict[Pair, Finding]:
    """Find the links, searching thoroughly only for what stays apart. Return those that are suspect."""
    overlaps = Overlaps(graph)
    submaps = Submaps(graph, overlaps)
    if graph.starts:
        link_from_starts(graph, overlaps)
    elif ordered:
        run_odometry(graph)
    join_groups(graph, effort=QUICK, patience=_QUICK_TRIES)
    close_loops(graph, overlaps, np.arange(len(graph)))
    parts = graph.looped_parts
    if not (ordered or graph.starts):
        search_unconfirmed(graph, overlaps, parts)
    graph.admit_weak_links()
    close_loops(graph, overlaps, parts)
    verify_poses(graph, overlaps)
    parts = graph.groups.labels
    submaps.join()
    join_groups(graph, effort=THOROUGH, patience=_THOROUGH_TRIES)
    submaps.join()
    close_loops(graph, overlaps, parts)
    return verify_poses(graph, overlaps)


def _result(
    graph: ViewGraph, suspects: dict[Pair, Finding], scans: list[Any], names: list[str]
) -> ManyResult:
    groups = tuple(_poses(graph, group) for group in graph.members if len(group) > 1)
    placed, links = groups[0] if groups else {}, _links(graph)
    unplaced = {
        scan: graph.shapeless.get(scan) or why_unplaced(scan, groups, links, names)
        for scan in range(len(scans))
        if scan not in placed
    }
    findings = assess(graph, suspects, names)
    verdict, reasons = verdict_of(findings), tuple(finding.reason for finding in findings)
    poses = [placed.get(scan) for scan in range(len(scans))]
    return ManyResult(poses, verdict, reasons, unplaced, groups, links, tuple(names), tuple(scans))


def _poses(graph: ViewGraph, group: list[int]) -> dict[int, Array]:
    """Return the matrices of a group's scans to the frame in which one of them keeps its pose."""
    held, poses, axes = anchor(graph, group), graph.groups.poses, [*range(graph.dimension), 3]
    frame = graph.init.get(held, np.eye(4))[np.ix_(axes, axes)]
    moved = {scan: frame @ _outward(graph, scan, held, inverted(poses[held]) @ poses[scan]) for scan in group}
    return {graph.numbers[scan]: pose for scan, pose in (moved | {held: frame}).items()}


def _outward(graph: ViewGraph, source: int, target: int, matrix: Array) -> Array:
    """Return a matrix between two working frames as one between the scans' own coordinates."""
    matrix = inverted(graph.centring[target]) @ matrix @ graph.centring[source]
    matrix[:3, 3] *= graph.unit
    axes = [*range(graph.dimension), 3]
    return matrix[np.ix_(axes, axes)]


def _links(graph: ViewGraph) -> tuple[Link, ...]:
    groups, edges, numbers = graph.groups, graph.edges, graph.numbers
    kept = dict(zip(graph.linked, groups.kept.tolist(), strict=True))
    misfits = {}
    if kept:
        gaps = residuals(edges, groups.poses)
        gaps[:, 3:] *= np.array([graph.summaries[scan].radius / graph.unit for scan in edges.source])[:, None]
        gaps[groups.labels[edges.source] != groups.labels[edges.target]] = np.nan
        misfits = dict(zip(kept, (np.linalg.norm(gaps, axis=1) * graph.unit).tolist(), strict=True))
    return tuple(
        Link(
            numbers[pair[0]],
            numbers[pair[1]],
            measurement.verdict,
            measurement.reasons,
            measurement.overlap,
            measurement.rmse,
            _outward(graph, *pair, measurement.matrix),
            kept.get(pair, False),
            misfits.get(pair, np.nan),
        )
        for pair, measurement in sorted(graph.measurements.items())
    )
