"""`scpd apply`."""

from pathlib import Path

from ..io.rewriting import move_file
from .console import check_outputs, progress_bar, show_json
from .landmarks import for_files
from .saved import load_for


def command(
    transform: Path,
    input: Path,
    output: Path,
    /,
    *,
    inverse: bool = False,
    ras: bool = False,
    json: bool = False,
) -> None:
    """Move a file by a saved transform. Only coordinates change, and normals turn with them.

    Args:
        transform: Our own file, a plain matrix, a PDAL pipeline, a MeshLab .aln or an ITK .tfm.
        input: The cloud, mesh or landmarks to move. From LAS or LAZ to either, it is streamed.
        output: The file to write; its extension picks the format.
        inverse: Move from the target's frame back to the source's.
        ras: The points are in RAS coordinates; ITK files and Slicer markups are converted.
        json: Print what was done as JSON.
    """
    check_outputs([output], [transform, input])
    applied = load_for(transform, input, inverse=inverse, ras=ras)
    with progress_bar() as progress:
        move_file(input, output, for_files(applied, input, output, ras), progress)
    if json:
        show_json({"input": str(input), "output": str(output), "matrix": getattr(applied, "matrix", None)})
