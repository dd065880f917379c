"""Write a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of `inputs` under any name."""
    path = Path(path)
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file to write")
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"{path}: no permission to write here")
    if path.exists() and any(other and Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path}: this file is an input, and is never overwritten; choose another name")


@contextmanager
def atomic_write(path: PathLike, *, text: bool = False) -> Iterator[IO[Any]]:
    """Open a hidden file that takes the place of `path` once the block has ended without an error.

    A full disk, an error or a kill leaves `path` as it was. Text is UTF-8, with line ends as written.
    """
    check_output(path)
    options: dict[str, Any] = (
        {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""} if text else {}
    )
    mode = "" if text else "b"
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a terminal cannot be replaced
        with Path(path).open("w" + mode, **options) as stream:
            yield stream
        return
    final = Path(path).resolve()
    draft = final.with_name(f".scpd-{os.urandom(6).hex()}.part")
    try:
        with draft.open("x+" + mode, **options) as stream:
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield stream
            if final.exists():  # the earlier file gives way only to bytes that are on the disk
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
