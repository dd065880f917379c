"""`scpd compare`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from .. import io
from ..cloud import Cloud
from ..deviation import M3C2, Deviation, compare
from ..deviation.comparing import checked_options
from ..deviation.summary import attributes
from ..deviation.tiled import Tiled
from ..errors import InputError
from ..io.frames import check_crs
from ..io.large import is_large, read_chunks
from ..io.rewriting import move_file
from ..kernels.pool import thread_limit
from ..report import words
from ..report.page import write_comparison
from ..transforms.records import load_with_notes
from .console import check_outputs, progress_bar, registering, say, show, show_json
from .reading import Columns
from .saved import load_for


def command(
    a: Path,
    b: Path,
    /,
    *,
    tolerance: float | None = None,
    method: str = "nearest",
    max_distance: float | None = None,
    radius: float | None = None,
    normal_radius: float | None = None,
    viewpoint: tuple[float, float, float] | None = None,
    registration_error: float | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    transform: Path | None = None,
    report: Path | None = None,
    threads: int | None = None,
    json: bool = False,
    tables: Columns = Columns(),  # noqa: B008
) -> None:
    """Measure how far each point of A lies from B, without aligning them.

    Args:
        a: The cloud to measure.
        b: A mesh, for signed distances to its triangles, or a cloud, for distances to its nearest point.
        tolerance: Also give the share of points within this distance, in the files' unit.
        method: nearest; or m3c2, for signed change along the local normal, with a level of detection.
        max_distance: Points further off are not measured. It is also the half-length of M3C2's cylinders.
        radius: Of M3C2's cylinders; by default from the data.
        normal_radius: Of M3C2's normals; by default from the data.
        viewpoint: A point on M3C2's positive side; by default that is above or outside B.
        registration_error: For M3C2's level of detection (1 σ); by default the covariance in --transform.
        output: Write A with the attribute "deviation", and M3C2's "level_of_detection" and "significant".
        transform: Move A by this transform file first.
        report: Write an offline HTML page with a map and a histogram.
        threads: The most threads to use.
        json: Print the figures as JSON.
    """
    scales = checked_options(tolerance, method, max_distance, registration_error)
    if scales:
        scales = M3C2(radius, normal_radius, viewpoint)
    elif (radius, normal_radius, viewpoint) != (None, None, None):
        raise InputError("--radius, --normal-radius and --viewpoint go with --method m3c2")
    check_outputs([output, report], [a, b, transform])
    if output:
        io.check_writable(output)
    move: Callable[[Cloud], Cloud] = load_for(transform, a, b) if transform else lambda cloud: cloud
    registration = _covariance_in(transform) if scales and transform and registration_error is None else None
    options: dict[str, Any] = {"tolerance": tolerance, "max_distance": max_distance}
    options["registration"] = registration or registration_error
    with (
        progress_bar() as progress,
        registering(),
        thread_limit(threads),
        io.all_or_none(),
        ExitStack() as stack,
    ):
        files = list(zip((a, b), tables.choices(a, b), strict=True))
        large = [choice is None and is_large(path) for path, choice in files]
        cloud, other = (
            next(read_chunks(file[0])) if big else io.read(*file)
            for file, big in zip(files, large, strict=True)
        )
        cloud = move(cloud)
        if any(large):
            check_crs(cloud, other)
            first = map(move, read_chunks(a, partial(progress, "reading A"))) if large[0] else [cloud]
            second = read_chunks(b, partial(progress, "reading B")) if large[1] else other
            del cloud, other
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="scpd-")))
            tiled = Tiled(first, second, folder, scales=scales, progress=progress, **options)
            points, deviation = tiled.points, tiled.deviation
            if output:
                move_file(a, output, lambda part: _measured(move(part), tiled), progress, columns=files[0][1])
        else:
            deviation = compare(cloud, other, method=scales or method, progress=progress, **options)
            points, columns = cloud.points, [deviation.distances, deviation.level_of_detection]
            if output:
                named = attributes(np.array(columns[: 1 + bool(scales)]))
                io.write(output, replace(cloud, attributes=cloud.attributes | named))
        if report:
            write_comparison(report, points, deviation, (a.name, b.name))
    if json:
        show_json(_facts(deviation))
    else:
        show(words.deviation_lines(deviation))


def _covariance_in(transform: Path) -> Any:
    notes = load_with_notes(transform)[1]
    try:
        covariance, pivot = (np.array(notes.get(name), np.float64) for name in ("covariance", "pivot"))
        if (covariance.shape, pivot.shape) == ((6, 6), (3,)) and np.isfinite(
            [*covariance.flat, *pivot]
        ).all():
            return SimpleNamespace(covariance=covariance, pivot=pivot)
    except (TypeError, ValueError):
        pass
    say(f"warning: {transform} holds no covariance; give --registration-error to allow for the pose's error")
    return None


def _measured(part: Cloud, tiled: Tiled) -> Cloud:
    named = attributes(tiled.columns(part.metadata.get("first_row", 0), len(part)))
    return replace(part, attributes=part.attributes | named)


def _facts(deviation: Deviation) -> dict[str, Any]:
    facts = {name: value for name, value in vars(deviation).items() if not isinstance(value, np.ndarray)}
    return facts | {
        "scales": deviation.scales and asdict(deviation.scales),
        "level_of_detection": deviation.detectable,
    }
