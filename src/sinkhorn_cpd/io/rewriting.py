"""Write a file again with its cloud changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..cloud import Cloud
from ..errors import InputError
from . import formats
from .atomic import PathLike, atomic_write, check_output


def move_file(
    source: PathLike,
    output: PathLike,
    transform: Callable[[Cloud], Cloud],
    progress: Callable[[str, float], None] = lambda stage, fraction: None,
) -> None:
    """Write `source`, moved, to `output`. From LAS or LAZ to either, this takes constant memory."""
    source, output = Path(source), Path(output)
    formats.check_writable(output)
    check_output(output, [source])
    if formats.format_name(source) == formats.format_name(output) == "las":
        from . import las

        with atomic_write(output) as stream, formats.naming(source, (InputError, FileNotFoundError)):
            lost = las.rewrite(source, stream, output.suffix.lower(), transform, partial(progress, "moving"))
        formats.warn_lost(output, lost)
        return
    cloud = formats.read(source)
    progress("writing", 0.5)
    with formats.naming(source):
        cloud = transform(cloud)
    formats.write(output, cloud)
