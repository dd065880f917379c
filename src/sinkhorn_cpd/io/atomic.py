"""Write a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from ..errors import InputError

PathLike = str | os.PathLike[str]

_OPEN_FILES = Path("/proc/self/fd")
_waiting: ContextVar[list["_Draft"] | None] = ContextVar("drafts", default=None)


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
def all_or_none() -> Iterator[None]:
    """Let the files written within the block appear together at its end, and only if it has no error."""
    if _waiting.get() is not None:
        yield
        return
    drafts: list[_Draft] = []
    token = _waiting.set(drafts)
    try:
        yield
        for step in (_Draft.finish, _Draft.publish):
            for draft in drafts:
                with _about(draft.path, draft.hidden):
                    step(draft)
    finally:
        _waiting.reset(token)
        for draft in drafts:
            draft.discard()


@contextmanager
def atomic_write(path: PathLike, *, text: bool = False) -> Iterator[IO[Any]]:
    """Open a hidden file that takes the place of `path` once the block has ended without an error.

    A full disk, an error or a kill leaves `path` as it was. Text is UTF-8, with line ends as written.
    """
    check_output(path)
    options: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    mode, options = ("", options) if text else ("b", {})
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a terminal cannot be replaced
        with _about(path), Path(path).open("w" + mode, **options) as stream:
            yield stream
        return
    with all_or_none():
        draft, drafts = _Draft(path), _waiting.get()
        assert drafts is not None
        try:
            with (
                _about(path, draft.hidden),
                open(draft.create(), "r+" + mode, closefd=False, **options) as stream,
            ):
                yield stream
        except BaseException:
            draft.discard()
            raise
        drafts.append(draft)


class _Draft:
    """A file on its way to `path`. On Linux it has no name until it is whole, so a kill leaves nothing."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.final = path, Path(path).resolve()
        self.hidden = self.final.with_name(f".scpd-{os.urandom(6).hex()}.part")
        self.descriptor: int | None = None

    def create(self) -> int:
        permissions = self.final.stat().st_mode & 0o777 if self.final.exists() else 0o666
        if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
            with suppress(OSError):  # not every file system has such files
                self.descriptor = os.open(self.final.parent, os.O_TMPFILE | os.O_RDWR, permissions)
        if self.descriptor is None:
            flags = os.O_CREAT | os.O_EXCL | os.O_RDWR | getattr(os, "O_BINARY", 0)
            self.descriptor = os.open(self.hidden, flags, permissions)
        return self.descriptor

    def finish(self) -> None:
        assert self.descriptor is not None
        if replaces := self.final.exists():  # the earlier file gives way only to bytes that are on the disk
            os.fsync(self.descriptor)
        if not self.hidden.exists():
            # Only with a folder's descriptor does Python call the kind of link that follows this name.
            os.link(_OPEN_FILES / str(self.descriptor), self.hidden, src_dir_fd=self.descriptor)
        if replaces:
            self.hidden.chmod(self.final.stat().st_mode)
        self._close()

    def publish(self) -> None:
        self.hidden.replace(self.final)

    def discard(self) -> None:
        with suppress(OSError):
            self._close()
        self.hidden.unlink(missing_ok=True)

    def _close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def _about(path: PathLike, hidden: Path | None = None) -> Iterator[None]:
    """Let an error of the system name the output, not its draft."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(hidden) in (str(error.filename), str(error.filename2)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        raise
