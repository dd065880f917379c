"""`scpd convert`."""

from pathlib import Path

from ..conversion import Conversion, crs_named
from ..io.rewriting import move_file
from .console import progress_bar
from .reading import parsed


def command(
    input: Path,
    output: Path,
    /,
    *,
    crs: str | None = None,
    source_crs: str | None = None,
    scale: float = 1.0,
    spacing: float | None = None,
    columns: str | None = None,
    ras: bool = False,
) -> None:
    """Write a cloud or mesh in another format, CRS or unit, or thinned. LAS and LAZ are streamed.

    Args:
        input: The file to read.
        output: The file to write; its extension picks the format.
        crs: Reproject to this system: a code such as EPSG:26910 or EPSG:26910+5703, WKT, or a file with one.
        source_crs: The system that INPUT is in, if it states none or a wrong one. Alone, it only labels.
        scale: Multiply the coordinates, as by 0.001 from millimetres to metres.
        spacing: Keep one point in each cell of this width, in the output's unit.
        columns: Those of x, y and z in a table, by name or by number from 1, such as E,N,H or 3,2,4.
        ras: A file that does not say LPS or RAS is in RAS.
    """
    conversion = Conversion(scale, source_crs and crs_named(source_crs), crs and crs_named(crs))
    with progress_bar() as progress:
        move_file(input, output, conversion, progress, spacing=spacing, columns=parsed(columns), ras=ras)
