"""`scpd merge`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from cyclopts import Parameter

from .. import io
from ..errors import InputError
from ..io.thinning import check_spacing
from .console import EXIT_CODES, check_outputs, progress_bar, registering, say, show, show_json
from .reading import Features, parsed

if TYPE_CHECKING:
    from ..multiway import ManyResult

_NOTES = (".txt", ".csv")  # beside scans of another type, such files are lists and logs


def command(
    *scans: Path,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    poses: Path | None = None,
    meshlab: Path | None = None,
    kitti: Path | None = None,
    tum: Path | None = None,
    report: Path | None = None,
    spacing: float | None = None,
    init: Path | None = None,
    in_place: bool = False,
    ordered: bool = False,
    columns: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
    features: Features = Features(),  # noqa: B008
) -> int:
    """Bring scans in any order and any pose into one frame. One that fits nowhere is left out and named.

    Args:
        scans: Files, or folders of them; or one E57 or PTX file, for its stations.
        output: Write the merged cloud here, with the scans' attributes and each point's scan number.
        poses: Write each scan's matrix, the verdict and the links as JSON.
        meshlab: Write a MeshLab project (.aln or .mlp).
        kitti: Write 12 numbers a line, one line for each scan.
        tum: Write a time, a position and a quaternion a line.
        report: Write an offline HTML page with the scans and the graph of their links.
        spacing: Thin the merged cloud to one point in each cell of this width.
        init: Start from the poses in this file: our JSON, a MeshLab project, KITTI or TUM.
        in_place: Start from where the scans lie, as tiles on one map do.
        ordered: The scans are a sequence: track each from the last pose.
        columns: Those of x, y and z in each table, by name or by number from 1, such as E,N,H or 3,2,4.
        seed: For whatever is drawn at random.
        workers: Pairs to try at once; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        json: Print the result as JSON.
    """
    from ..multiway import register_many
    from ..multiway.poses import facts

    files = [file for path in scans for file in (_scans_in(path) if path.is_dir() else [path])]
    formats = {"scpd": poses, "meshlab": meshlab, "kitti": kitti, "tum": tum}
    exports = {format: path for format, path in formats.items() if path}
    check_outputs([output, *exports.values(), report], [*files, init])
    if init and in_place:
        raise InputError("give --init or --in-place, not both")
    check_spacing(spacing)
    if output:
        io.check_writable(output)
    elif spacing is not None:
        raise InputError("--spacing thins the merged cloud; name a file for that with -o")
    written = []
    with progress_bar() as progress, registering(), io.all_or_none():
        result = register_many(
            files,
            init=np.eye(4) if in_place else init,
            ordered=ordered,
            columns=parsed(columns),
            features=features.choice,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
        if result.verdict != "failed":
            for format, path in exports.items():
                result.save(path, format)
                written.append(path)
            if output:
                progress("writing", 0.5)
                io.write(output, result.merged(spacing))
                written.append(output)
        elif withheld := [str(path) for path in (output, *exports.values()) if path]:
            say(f"not written, because no two scans fit: {', '.join(withheld)}")
        if report:
            result.report(report)
            written.append(report)
    if json:
        show_json(facts(result) | {"written": list(map(str, written))})
    else:
        show(_lines(result) | ({"Written": "\n".join(map(str, written))} if written else {}))
    return EXIT_CODES[result.verdict]


def _scans_in(folder: Path) -> list[Path]:
    from ..jobs.folders import cloud_files

    files = cloud_files(folder)
    scans = [file for file in files if file.suffix.lower() not in _NOTES] or files
    if len(scans) < len(files):
        others = ", ".join(file.name for file in files if file.suffix.lower() in _NOTES)
        say(f"not taken for scans unless named: {others}")
    return scans


def _lines(result: "ManyResult") -> dict[str, str]:
    from ..multiway.page import summary_lines

    unplaced = "\n".join(f"{result.names[scan]}: {reason}" for scan, reason in result.unplaced.items())
    lines = {"Verdict": "\n".join((result.verdict, *result.reasons))} | summary_lines(result)
    return lines | ({"Unplaced": unplaced} if unplaced else {})
