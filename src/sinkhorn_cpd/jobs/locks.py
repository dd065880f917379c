"""One run at a time writes to an output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Hold a folder or a file for the block. The system frees it if the process is killed."""
    from filelock import FileLock, Timeout

    real = output.resolve()
    file = real / ".lock" if real.is_dir() else real.with_name(f".{real.name}.lock")
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{output}: another run is writing here; wait for it, or choose another name"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file; there the release does
            file.unlink()
        lock.release()
