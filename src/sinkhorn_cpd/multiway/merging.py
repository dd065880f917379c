"""`register_many`."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from itertools import compress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..cloud import Array
from ..errors import InputError, RegistrationWarning
from ..features import feature_names
from ..io.formats import choices_for, read
from ..jobs import open_workers
from ..jobs.keeping import forget
from ..problem import check_progress
from ..recipes.base import Progress
from ..result import Verdict
from .joining import stations_in
from .loop_closure import close_loops
from .odometry import run_odometry
from .overlap import Overlaps
from .pair_selection import join_groups, search_unconfirmed
from .pairwise import QUICK, THOROUGH
from .penetration import check_penetration
from .placement import Link
from .pose_graph import inverted, residuals
from .result import ManyResult
from .submaps import Submaps
from .view_graph import Pair, ViewGraph

_QUICK_TRIES, _THOROUGH_TRIES = 8, 2  # of its likeliest partners, for a scan that is still apart
_NAMED = 3  # doubtful links that the reasons name


def register_many(
    scans: Iterable[Any],
    *,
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
        ordered: Whether they are a sequence. Each is then tracked from the last pose.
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
    for number, choice in enumerate(choices_for(given, columns)):
        if isinstance(scan := given[number], str | os.PathLike):
            given[number] = Path(scan).absolute() if choice is None else read(scan, choice)
    try:
        with open_workers(workers, scheduler, local="threads") as opened:
            graph = ViewGraph(given, names, opened, seed, progress, features)
            suspects = _link(graph, ordered)
    finally:
        forget()
    result = _result(graph, suspects, given, names)
    if result.verdict != "good":
        warnings.warn(f"{result.verdict}: {'; '.join(result.reasons)}", RegistrationWarning, stacklevel=2)
    return result


def _link(graph: ViewGraph, ordered: bool) -> list[Pair]:
    """Find the links, searching thoroughly only for what stays apart. Return those that are suspect."""
    overlaps = Overlaps(graph)
    submaps = Submaps(graph, overlaps)
    if ordered:
        run_odometry(graph)
    join_groups(graph, effort=QUICK, patience=_QUICK_TRIES)
    close_loops(graph, overlaps, np.arange(len(graph)))
    parts = graph.looped_parts
    if not ordered:
        search_unconfirmed(graph, overlaps, parts)
    graph.admit_weak_links()
    close_loops(graph, overlaps, parts)
    check_penetration(graph, overlaps)
    parts = graph.groups.labels
    submaps.join()
    join_groups(graph, effort=THOROUGH, patience=_THOROUGH_TRIES)
    submaps.join()
    close_loops(graph, overlaps, parts)
    return check_penetration(graph, overlaps)


def _result(graph: ViewGraph, suspects: list[Pair], scans: list[Any], names: list[str]) -> ManyResult:
    numbers = graph.numbers
    groups = tuple(
        {numbers[scan]: _outward(graph, scan, group[0], graph.groups.poses[scan]) for scan in group}
        for group in graph.members
        if len(group) > 1
    )
    placed, links = groups[0] if groups else {}, _links(graph)
    unplaced = {
        scan: graph.shapeless.get(scan) or _why_unplaced(scan, groups, links, names)
        for scan in range(len(scans))
        if scan not in placed
    }
    doubts = [
        f"{names[numbers[source]]} on {names[numbers[target]]}: {doubt}"
        for (source, target), doubt in _doubts(graph, suspects).items()
        if numbers[source] in placed
    ]
    reasons = doubts[:_NAMED] + [f"{len(doubts) - _NAMED} more links are in doubt"] * (len(doubts) > _NAMED)
    if unplaced:
        count = f"{len(unplaced)} of {len(scans)} scans {'is' if len(unplaced) == 1 else 'are'} unplaced"
        reasons.insert(0, count if placed else "no two scans fit together")
    verdict: Verdict = "failed" if not placed else "ambiguous" if reasons else "good"
    poses = [placed.get(scan) for scan in range(len(scans))]
    return ManyResult(poses, verdict, tuple(reasons), unplaced, groups, links, tuple(names), tuple(scans))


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


def _doubts(graph: ViewGraph, suspects: list[Pair]) -> dict[Pair, str]:
    """Return the links on which poses rest though they are in doubt, and why."""
    linked, groups = graph.linked, graph.groups
    doubts = {linked[link]: "another link places them otherwise, about as well" for link in groups.contested}
    for pair in compress(linked, groups.kept & ~groups.confirmed):
        if not graph.is_strong(pair):
            doubts[pair] = "the fit is weak, and no loop confirms it"
    doubts |= dict.fromkeys(suspects, "the fit is weak, and the parts that it joins pass through each other")
    sure = DisjointSet(range(len(graph)))
    for pair in sorted(graph.kept, key=lambda pair: graph.measurements[pair].verdict != "good"):
        if sure.merge(*pair) and graph.measurements[pair].verdict != "good":
            doubts[pair] = "; ".join(graph.measurements[pair].reasons)
    return doubts


def _why_unplaced(
    scan: int, groups: tuple[dict[int, Array], ...], links: tuple[Link, ...], names: list[str]
) -> str:
    for group in groups:
        if scan in group:
            return (
                f"it is in a group of {len(group)} scans, from {names[min(group)]}, that fits no larger one"
            )
    own = [link for link in links if scan in (link.source, link.target)]
    if any(link.verdict == "good" for link in own):
        return "where it would fit one scan, it passes through others"
    if doubtful := [link for link in own if link.verdict == "ambiguous"]:
        best = max(doubtful, key=lambda link: link.overlap)
        other = names[best.source + best.target - scan]
        return f"its fit with {other} is ambiguous: {'; '.join(best.reasons)}"
    return f"it fits none of the {len(own)} scans that were tried with it"
