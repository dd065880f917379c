"""`scpd apply`."""

from pathlib import Path

from ..io.rewriting import move_file
from .console import check_outputs, progress_bar, show_json
from .reading import parsed
from .saved import load_for


def command(
    transform: Path,
    input: Path,
    output: Path,
    /,
    *,
    inverse: bool = False,
    columns: str | None = None,
    ras: bool = False,
    json: bool = False,
) -> None:
    """Move a file by a saved transform. Only coordinates change, and normals turn with them.

    Args:
        transform: Our own file, a plain matrix, a PDAL pipeline, a MeshLab project or an ITK .tfm.
        input: The cloud, mesh or landmarks to move. From LAS or LAZ to either, it is streamed.
        output: The file to write; its extension picks the format.
        inverse: Move from the target's frame back to the source's.
        columns: Those of x, y and z in a table, by name or by number from 1, such as E,N,H or 3,2,4.
        ras: The transform, and files that do not say LPS or RAS, are in RAS.
        json: Print what was done as JSON.
    """
    check_outputs([output], [transform, input])
    applied = load_for(transform, input, inverse=inverse, ras=ras)
    with progress_bar() as progress:
        move_file(input, output, applied, progress, columns=parsed(columns), ras=ras)
    if json:
        show_json({"input": str(input), "output": str(output), "matrix": getattr(applied, "matrix", None)})
