"""What a worker does with one scan: align it, measure it in each tied pose, judge it, and write its files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..api import result_of
from ..cloud import Array, Cloud
from ..deviation.comparing import finite_rows
from ..errors import InputError
from ..inputs import as_cloud
from ..io.formats import format_name
from ..jobs.identity import is_path
from ..jobs.keeping import kept
from ..pipeline.door import solve
from ..problem import set_up
from ..result import Result
from ..transforms import Linear
from .background import on_part
from .design import Design, Specification
from .measuring import Measurement, measure
from .results import Inspection

_ALONE = 0.9  # a scan with this share of its points on the part shows nothing else of weight
_FEWEST = 100  # points on the part that are worth aligning


@dataclass(frozen=True, eq=False)
class Task:
    """One scan and what to do with it.

    Attributes:
        key: The same for all scans of a run, so that a worker prepares the model once.
        report, aligned: Where to write the page, and the moved scan with its deviations.
    """

    index: int
    scan: Any
    cad: Any
    datums: Any
    specification: Specification
    key: str
    report: Path | None = None
    aligned: Path | None = None


def perform(task: Task) -> Inspection:
    design = kept(task.key, lambda: Design(task.cad, task.datums, task.specification))
    table = is_path(task.scan) and format_name(task.scan) in ("text", "npy")
    scan = io.read(task.scan, task.specification.columns) if table else as_cloud(task.scan, "the scan")
    points, rows = finite_rows(scan.valid_points(), "the scan")
    if points.shape[1] != 3:
        raise InputError(f"a scan must have 3-D points, not {points.shape[1]}-D ones")
    # Repeats, such as the corners of loose triangles, would hide the noise.
    _, first, back = np.unique(points.copy().view("V24").ravel(), return_index=True, return_inverse=True)
    distinct = points[first] * design.scale
    scaling = Linear(np.diag([design.scale] * 3 + [1.0]))
    inspection, shown = judge(
        distinct, _aligned(scan if design.scale == 1 else scaling(scan), design), design
    )
    assert inspection.transform
    transform = inspection.transform @ scaling
    inspection = replace(inspection, transform=transform, scan=str(task.scan) if is_path(task.scan) else "")
    with io.all_or_none():
        if task.aligned and shown:
            measured, deviation = np.full(len(distinct), np.nan), np.full(len(scan), np.nan)
            measured[shown.rows] = shown.distances
            deviation[rows] = measured[back]
            moved: Cloud = transform(scan)
            io.write(task.aligned, replace(moved, attributes=moved.attributes | {"deviation": deviation}))
        if task.report:
            from ..report.inspection import write_inspection

            write_inspection(task.report, inspection, shown, design, Path(inspection.scan).name or "The scan")
    return inspection


def _aligned(scan: Cloud, design: Design) -> Result:
    """Align the scan. A table counts against the pose, so a doubtful one is sought again without it."""
    problem = set_up(scan, design.prepared)
    result = result_of(problem, solve(problem))
    if result.verdict != "good":
        points = result.transform(problem.source.points * problem.source.unit + problem.source.centre)
        part = on_part(points, *design.walls.measure(points), design)
        if part.mean() < _ALONE and part.sum() >= _FEWEST:
            problem = set_up(result.transform.inverse()(points[part]), design.prepared)
            result = result_of(problem, solve(problem))
    return result


def judge(points: Array, result: Result, design: Design) -> tuple[Inspection, Measurement | None]:
    """Return the inspection of a scan that `result` aligns, and the measurement that it rests on."""
    alignment: dict[str, Any] = {"verdict": result.verdict, "verdict_reasons": result.reasons}
    poses: Any = (result.transform, *result.alternatives) if result.verdict != "failed" else ()
    shown, statuses = None, []
    for pose in poses:
        found = measure(points, pose, design)
        statuses.append(found.inspection.status if found else "fail")
        shown = shown or found
    if shown is None:
        reasons = result.reasons or ("no part of the scan lies on the model",)
        return Inspection("unaligned", reasons, transform=result.transform, **alignment), None
    inspection = replace(shown.inspection, transform=shown.pose, poses=len(poses), **alignment)
    doubt = None
    if "pass" in statuses and len(set(statuses)) > 1:
        doubt = f"it passes in {statuses.count('pass')} of the {len(poses)} poses that fit about equally well"
    elif "doubt" in statuses and inspection.status == "fail":
        doubt = (
            f"it fails in only {statuses.count('fail')} of the {len(poses)} poses that fit about equally well"
        )
    elif inspection.status == "pass" and result.verdict == "ambiguous" and not _symmetric(result, design):
        doubt = "it is within tolerance, but the scan does not fix where on the model it lies"
    if doubt:
        inspection = replace(inspection, status="doubt", reasons=(doubt, *inspection.reasons))
    return inspection, shown


def _symmetric(result: Result, design: Design) -> bool:
    """Return whether all that the alignment leaves open is its listed poses, and the model's own symmetry."""
    free = 6 - design.held(design.samples, design.normals).shape[1]
    return bool(result.alternatives or result.weak_directions) and len(result.weak_directions) <= free
