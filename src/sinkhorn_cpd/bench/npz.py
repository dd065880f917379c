"""Read .npz archives, ragged arrays included, without running anything that they name.

NumPy stores a ragged array as a pickle. Here a pickle can reach only two inert stand-ins, which note
its shapes and bytes; the arrays are then built from those with `np.frombuffer`.
"""

import pickle
import re
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..io import PathLike
from ..io.formats import naming

_DAMAGE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, EOFError, RecursionError),
    *(ValueError, TypeError, AttributeError, LookupError, OverflowError),
)


class _Noted:
    """Stands in for an array or a dtype."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if re.fullmatch(r"numpy\.(ndarray|dtype|_?core\.multiarray\._reconstruct)", f"{module}.{name}"):
            return lambda *arguments: _Noted(*arguments)
        raise InputError(f"it holds a pickled {module}.{name}; only NumPy arrays are read")


def read_npz(path: PathLike, keys: Iterable[str]) -> list[Any]:
    """Return the named entries: each an array of numbers or, if it is ragged, a list of such arrays."""
    with naming(path):
        try:
            with zipfile.ZipFile(path) as archive:
                return [_entry(archive, key) for key in keys]
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"not a sound .npz archive of numbers: {error}") from error


def _entry(archive: zipfile.ZipFile, key: str) -> Any:
    if f"{key}.npy" not in archive.namelist():
        held = ", ".join(name.removesuffix(".npy") for name in archive.namelist())
        raise InputError(f"it has no entry {key!r}, only {held}")
    with archive.open(f"{key}.npy") as stream:
        if _dtype(stream).hasobject:
            return _built(_ArraysOnly(stream).load())
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _dtype(stream: IO[bytes]) -> np.dtype:
    first = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(stream)[2]


def _built(noted: Any) -> Any:
    if not isinstance(noted, _Noted):
        raise InputError(f"it holds a pickled {type(noted).__name__}; only NumPy arrays are read")
    _, shape, dtype, fortran, content = noted.state
    code, order = dtype.arguments[0], dtype.state[1]
    if re.fullmatch(r"[fiu]\d+", code):
        return np.frombuffer(content, order + code).reshape(shape, order="F" if fortran else "C")
    if not re.fullmatch(r"O\d*", code):
        raise InputError(f"it holds an array of type {code}, not of numbers")
    if len(shape) == 1:
        return [_built(item) for item in content]
    # Clouds of one size make a single array of boxed numbers.
    return np.fromiter(content, np.float64, len(content)).reshape(shape)
