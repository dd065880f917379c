"""`inspect`."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import asdict
from numbers import Real
from typing import Any

from ..errors import InputError
from ..io import PathLike
from ..io.axes import checked_choice
from ..io.units import short_name
from ..jobs import Failure, open_workers, run_tasks
from ..jobs.folders import cloud_files
from ..jobs.identity import is_path
from ..jobs.keeping import forget, kept
from ..recipes.base import Progress
from .design import Design, Specification
from .folder import Folder
from .results import Inspection
from .work import Task, perform


def inspect(
    cad: Any,
    scans: PathLike | Iterable[Any],
    tolerance: float,
    output: PathLike | None = None,
    *,
    datums: Any = None,
    max_distance: float | None = None,
    scan_unit: str | None = None,
    cad_unit: str | None = None,
    columns: Any = None,
    reports: bool = True,
    aligned: bool = False,
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Inspection]:
    """Align each scan with a model, leave out table and fixture, and pass or fail it.

    Args:
        cad: The model: a mesh, or the path of one.
        scans: A list of clouds, files and folders; or one path.
        tolerance: The largest deviation allowed to either side, in the model's unit.
        output: A folder that takes each result as it finishes. Scans that it has already are not run again.
        datums: A mesh of the model's datum faces, on which alone the scans are aligned in the end.
        max_distance: Points further from the model are left out, and so are clamps that reach further.
        scan_unit, cad_unit: Such as "mm", "m" or "in". Scans have the model's unit unless told otherwise.
            That is the one that a STEP file states, or else millimetres.
        columns: Those of x, y and z in scans that are tables, as in `read`.
        reports, aligned: Whether the folder gets a page for each scan, and each scan with its deviations.
        workers, scheduler: As in `register_batch`.
        progress: Called with a count in words and the fraction of the scans that is done.
    """
    if not (isinstance(tolerance, Real) and 0 < tolerance < float("inf")):
        raise InputError(f"the tolerance must be a distance above 0, not {tolerance!r}")
    if max_distance is not None and not 2 * tolerance <= max_distance < float("inf"):
        raise InputError(
            "the maximum distance must be at least twice the tolerance, or it would hide defects"
        )
    if aligned and output is None:
        raise InputError("aligned files need an output folder")
    units = scan_unit and short_name(scan_unit), cad_unit and short_name(cad_unit)
    limits = float(tolerance), max_distance and float(max_distance)
    specification = Specification(*limits, *units, None if columns is None else checked_choice(columns))
    cad, datums = (_absolute(mesh) for mesh in (cad, datums))
    listed = _listed(scans, [cad, datums])
    key = os.urandom(8).hex()  # a cluster's workers outlive the run, and its files may change
    try:
        kept(key, lambda: Design(cad, datums, specification))  # refuse once what every scan would refuse
        options = {name: value for name, value in asdict(specification).items() if value is not None}
        folder = None if output is None else Folder(output, listed, cad, datums, options)
        with folder.held() if folder else nullcontext():
            results, tasks = {}, []
            for index, scan in enumerate(listed):
                files = folder.products(index, reports, aligned) if folder else (None, None)
                if folder and folder.has(index, *files):
                    results[index] = folder.finished[index]
                else:
                    tasks.append(Task(index, scan, cad, datums, specification, key, *files))
            if folder:
                folder.summarise(results)
            for task, found in _finished(tasks, workers, scheduler):
                results[task.index] = found
                if folder:
                    folder.add(task.index, found)
                if progress:
                    progress(f"{len(results):,} of {len(listed):,} scans", len(results) / len(listed))
            if folder:
                folder.summarise(results)
    finally:
        forget()
    return [results[index] for index in range(len(listed))]


def _absolute(part: Any) -> Any:
    return os.path.abspath(part) if is_path(part) else part  # noqa: PTH100


def _listed(scans: Any, models: list[Any]) -> list[Any]:
    """Put each folder's files in its place, but for the model, which would pass against itself."""
    if not is_path(scans) and not isinstance(scans, list | tuple | Iterator):
        raise InputError("scans must be a list of clouds or paths; put a single cloud in a list")
    own, listed = {os.path.realpath(model) for model in models if is_path(model)}, []
    for scan in [scans] if is_path(scans) else scans:
        folder = is_path(scan) and os.path.isdir(scan)  # noqa: PTH112
        listed += (
            [file for file in cloud_files(scan) if os.path.realpath(file) not in own] if folder else [scan]
        )
    if not listed:
        raise InputError("there is no scan to inspect")
    return [_absolute(scan) for scan in listed]


def _finished(
    tasks: list[Task], workers: int | Executor | None, scheduler: str | None
) -> Iterator[tuple[Task, Inspection]]:
    if not tasks:
        return
    local: Any = "threads" if len(tasks) == 1 or workers == 1 else "processes"
    with open_workers(workers, scheduler, tasks=len(tasks), local=local) as opened:
        for task, found in run_tasks(perform, tasks, opened):
            if isinstance(found, Failure):
                found = Inspection("error", (found.reason,), scan=task.scan if is_path(task.scan) else "")
            yield task, found
