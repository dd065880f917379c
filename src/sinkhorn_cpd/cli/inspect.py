"""`scpd inspect`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from .console import BAD_INPUT, EXIT_CODES, printable, progress_bar, registering, show_json
from .reading import parsed

if TYPE_CHECKING:
    from ..inspection import Inspection

OUT_OF_TOLERANCE = 5
# The first of these that any scan has decides.
_CODES = {
    "fail": OUT_OF_TOLERANCE,
    "unaligned": EXIT_CODES["failed"],
    "error": EXIT_CODES["failed"],
    "doubt": EXIT_CODES["ambiguous"],
    "pass": 0,
}


def command(
    cad: Path,
    /,
    *scans: Path,
    tolerance: float,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    datums: Path | None = None,
    scan_unit: str | None = None,
    cad_unit: str | None = None,
    max_distance: float | None = None,
    columns: str | None = None,
    no_reports: bool = False,
    aligned: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> int:
    """Pass or fail scans of a part against its CAD model. Run the same command again to go on after a kill.

    Exit code 5: a scan is out of tolerance. Else 3: one could not be aligned or read; 4: one is in doubt.

    Args:
        cad: The model: a mesh or a STEP file.
        scans: Files, or folders of them, in any pose.
        tolerance: The largest deviation allowed to either side, in the model's unit.
        output: The folder for summary.csv, and for each scan's result and report.
        datums: A mesh of the model's datum faces, on which alone the scans are aligned in the end.
        scan_unit: um, mm, cm, m, in or ft; by default the model's.
        cad_unit: The model's unit; by default the one that a STEP file states, or else mm.
        max_distance: Leave out points further from the model, and clamps that reach further.
        columns: Those of x, y and z in scans that are tables, by name or by number from 1.
        no_reports: Write no HTML pages to the folder.
        aligned: Also write each scan there, aligned, with the attribute "deviation".
        workers: Local processes; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead, such as tcp://127.0.0.1:8786.
        json: Print the results as JSON.
    """
    from ..inspection import inspect
    from ..inspection.folder import notes_of

    with progress_bar() as progress, registering():
        results = inspect(
            cad,
            scans,
            tolerance,
            output,
            datums=datums,
            max_distance=max_distance,
            scan_unit=scan_unit,
            cad_unit=cad_unit,
            columns=parsed(columns),
            reports=not no_reports,
            aligned=aligned,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    counts: Counter[str] = Counter(result.status for result in results)
    if json:
        show_json([notes_of(one) | {"matrix": getattr(one.transform, "matrix", None)} for one in results])
    else:
        total = ", ".join(f"{counts[status]:,} {status}" for status in reversed(_CODES) if counts[status])
        resumed = sum(result.resumed for result in results)
        total += f" at ± {tolerance:g}" + f"; {resumed:,} were finished before" * bool(resumed)
        where = [f"Summary: {output / 'summary.csv'}"] if output else []
        print(printable("\n".join([*_table(results), "", total, *where])))
    if counts["error"] == len(results):
        return BAD_INPUT
    return next(code for status, code in _CODES.items() if counts[status])


def _table(results: Sequence["Inspection"]) -> list[str]:
    names = [Path(result.scan).name for result in results]
    names = names if len(set(names)) == len(names) else [result.scan for result in results]
    rows = [["Scan", "Result", "Lowest", "Highest", "Scanned", ""]]
    for name, one in zip(names, results, strict=True):
        figures = [f"{one.lowest:+.3g}", f"{one.highest:+.3g}", f"{one.coverage:.0%}"] if one.measured else []
        rows.append([name, one.status, *(figures or [""] * 3), "; ".join(one.reasons)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
