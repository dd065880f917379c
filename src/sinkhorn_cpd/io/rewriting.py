"""Write a file again with its cloud changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..cloud import Cloud
from ..errors import InputError
from . import formats
from .atomic import PathLike, atomic_write, check_output
from .joining import joined
from .thinning import Thinner, check_spacing


def move_file(
    source: PathLike,
    output: PathLike,
    transform: Callable[[Cloud], Cloud],
    progress: Callable[[str, float], None] = lambda stage, fraction: None,
    *,
    spacing: float | None = None,
    columns: Any = None,
    ras: bool = False,
) -> None:
    """Write `source`, moved and then thinned to a `spacing`, to `output`; see `read` for `columns` and `ras`.

    LAS and LAZ are streamed into either, and into any format if they are thinned.
    """
    source, output = Path(source), Path(output)
    check_spacing(spacing)
    formats.check_writable(output)
    check_output(output, [source])
    streams = formats.format_name(source) == "las" and columns is None
    report = partial(progress, "moving")
    if streams:
        from . import las
    if streams and formats.format_name(output) == "las":
        with atomic_write(output) as stream, formats.naming(source, (InputError, FileNotFoundError)):
            lost = las.rewrite(source, stream, output.suffix.lower(), transform, report, spacing)
        formats.warn_lost(output, lost)
        return
    with formats.naming(source):
        parts = list(las.changed_chunks(source, transform, report, spacing)) if streams and spacing else []
    if parts:
        cloud = joined(parts, [], [])
        cloud.metadata.update(extras=parts[0].metadata["extras"], **({"space": "RAS"} if ras else {}))
    else:
        cloud = formats.read(source, columns, ras=ras)
        with formats.naming(source):
            cloud = Thinner(spacing)(transform(cloud))
    progress("writing", 0.5)
    formats.write(output, cloud)
