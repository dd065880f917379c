"""`scpd compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .. import io
from ..deviation import check_tolerance, compare
from ..report import words
from ..report.page import write_comparison
from .console import check_outputs, progress_bar, registering, show, show_json
from .saved import load_for


def command(
    a: Path,
    b: Path,
    /,
    *,
    tolerance: float | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    transform: Path | None = None,
    report: Path | None = None,
    threads: int | None = None,
    json: bool = False,
) -> None:
    """Measure how far each point of A lies from B, without aligning them.

    Args:
        a: The cloud to measure.
        b: A mesh, for signed distances to its triangles, or a cloud, for distances to its nearest point.
        tolerance: Also give the share of points within this distance, in the files' unit.
        output: Write A with the attribute "deviation".
        transform: Move A by this transform file first.
        report: Write an offline HTML page with a map and a histogram.
        threads: The most threads to use.
        json: Print the figures as JSON.
    """
    check_tolerance(tolerance)
    check_outputs([output, report], [a, b, transform])
    if output:
        io.check_writable(output)
    with progress_bar() as progress:
        cloud = load_for(transform, a, b)(io.read(a)) if transform else io.read(a)
        with registering():
            deviation = compare(cloud, io.read(b), tolerance=tolerance, threads=threads, progress=progress)
    with io.all_or_none():
        if output:
            io.write(output, replace(cloud, attributes=cloud.attributes | {"deviation": deviation.distances}))
        if report:
            write_comparison(report, cloud.points, deviation, (a.name, b.name))
    if json:
        show_json({name: value for name, value in vars(deviation).items() if name != "distances"})
    else:
        show(words.deviation_lines(deviation))
