"""Read and write by file extension.

A format is a module with `read(path) -> Cloud` and `write(stream, cloud, suffix) -> list[str]`, where
the list names what the file could not hold. Each keeps its own layout in `Cloud.metadata`, under the
module's name. These keys are common to all:

    path, format      where the cloud was read from, and the module that read it
    single            whether the coordinates were stored as float32
    comments          lines of free text
    crs               the coordinate reference system: its WKT, or "" if it cannot be read
    unit              the name of the unit of length, if the file states one but no CRS
    space             "LPS" or "RAS", if the points are known to be in one of them
    normals           (rows, vectors): normals that belong to faces, and a point that each stands on
    extras            in words, what only a file of the same format can hold
"""

import gzip
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..cloud import Cloud, checked_faces
from ..errors import InputError, LossWarning, MissingExtraError
from . import anatomy
from .atomic import PathLike, atomic_write, check_output
from .axes import checked_choice
from .objects import from_object
from .references import relocated

_TABULAR = ("text", "npy")  # the formats whose columns can be chosen
_GZIP_LEVEL = 4  # higher levels take far longer, and gain little on digits
_TABLES = (".xyz", ".csv", ".txt", ".pts", ".asc", ".tsv", ".xyzn", ".xyzrgb")
_MODULES = {
    ".ply": "ply",
    ".pcd": "pcd",
    **dict.fromkeys((".las", ".laz"), "las"),
    ".e57": "e57",
    ".ptx": "ptx",
    **dict.fromkeys((*_TABLES, *(f"{ending}.gz" for ending in _TABLES)), "text"),
    ".npy": "npy",
    **dict.fromkeys((".bin", ".pcd.bin"), "kitti"),
    ".stl": "stl",
    ".obj": "obj",
    ".off": "off",
    **dict.fromkeys((".step", ".stp"), "step"),
    **dict.fromkeys((".tif", ".tiff"), "geotiff"),
    **dict.fromkeys((".vtk", ".vtp"), "vtk"),
    ".mrk.json": "markups",
    ".fcsv": "fcsv",
}


def read(path: PathLike, columns: Any = None, *, ras: bool = False) -> Cloud:
    """Read a point cloud or a mesh; the extension names the format.

    Args:
        path: The file.
        columns: For a table, those of x, y and perhaps z: their names, or their positions from 0.
        ras: Return RAS coordinates. A file that says LPS or RAS is otherwise read as LPS, and one that does
            not say is taken as it stands.

    Raises:
        InputError: The file is missing, damaged or of an unknown format.
    """
    path = Path(path)
    with naming(path):
        if not path.stat().st_size:
            raise InputError("the file is empty")
        if path.is_dir():
            raise InputError("this is a folder, not a file")
    module, name = _format(path), format_name(path)
    with naming(path, (InputError, OSError, EOFError, zlib.error)):
        if columns is not None and name not in _TABULAR:
            raise InputError("columns are chosen in text tables and .npy arrays, and this file names its own")
        cloud: Cloud = module.read(path) if columns is None else module.read(path, checked_choice(columns))
    cloud.metadata.update(path=path.resolve(), format=name)
    return anatomy.as_read(cloud, ras)


def write(path: PathLike, cloud: Any) -> None:
    """Write a `Cloud` or (N, D) points, whole or not at all, and never over the file they came from.

    A `LossWarning` names whatever the format cannot hold.
    """
    path = Path(path)
    cloud = from_object(cloud, "points")
    check_writable(path)
    check_output(path, [cloud.metadata.get("path")])
    suffix = _suffix(path)
    name = _MODULES[suffix]
    with atomic_write(path) as stream, naming(path, (InputError,)), ExitStack() as stack:
        _check_shapes(cloud)
        packed: Any = suffix.endswith(".gz") and gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0)
        into = stack.enter_context(packed) if packed else stream
        stored = relocated(anatomy.as_written(cloud, name, suffix), path)
        lost = _format(path).write(into, stored, suffix.removesuffix(".gz"))
    if cloud.metadata.get("format") != name:
        lost += cloud.metadata.get("extras", [])
    if "crs" in cloud.metadata and name not in ("las", "geotiff"):
        lost.append("the coordinate reference system")
    warn_lost(path, lost)


def warn_lost(path: Path, lost: list[str]) -> None:
    if lost:
        message = f"{path}: a {_suffix(path)} file cannot hold {', '.join(dict.fromkeys(lost))}"
        warnings.warn(message, LossWarning, stacklevel=3)


def format_name(path: PathLike) -> str | None:
    """Return the name of the format that the extension stands for."""
    return _MODULES.get(_suffix(Path(path)))


def choices_for(files: Sequence[Any], columns: Any, needed: bool = True) -> list[Any]:
    """Return the `columns` for each input: they are for the text tables, or else for .npy files."""
    kinds = [format_name(file) if isinstance(file, str | os.PathLike) else None for file in files]
    tabular = "text" if "text" in kinds else "npy"
    if needed and columns is not None and tabular not in kinds:
        raise InputError("columns are chosen in text tables and .npy arrays, and no input is one")
    return [columns if kind == tabular else None for kind in kinds]


def _suffix(path: Path) -> str:
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in _MODULES else path.suffix.lower()


def check_writable(path: PathLike) -> None:
    """Refuse an extension that names no writable format."""
    if not hasattr(_format(Path(path)), "write"):
        raise InputError(f"{path}: {Path(path).suffix} files are only read; write .laz or .ply instead")
    if Path(path).name.lower().endswith(".copc.laz"):
        raise InputError(
            f"{path}: this name promises a COPC index, which is not written; end it in .laz alone"
        )


@contextmanager
def naming(path: PathLike, causes: tuple[type[Exception], ...] = (InputError, OSError)) -> Iterator[None]:
    """Put the file's name in front of any complaint about it; `causes` narrows what counts as one."""
    try:
        yield
    except MissingExtraError:
        raise
    except causes as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _format(path: Path) -> ModuleType:
    if _suffix(path) not in _MODULES:
        known = " ".join(ending for ending in _MODULES if not ending.endswith(".gz"))
        raise InputError(f"{path}: unknown file type {path.suffix!r}; known are {known}, and tables as .gz")
    return import_module(f".{_MODULES[_suffix(path)]}", __package__)


def _check_shapes(cloud: Cloud) -> None:
    if cloud.points.ndim != 2 or cloud.points.shape[1] < 2:
        raise InputError(f"points must have shape (N, D) with D of 2 or more, not {cloud.points.shape}")
    for name, values in cloud.attributes.items():
        if np.shape(values)[:1] != (len(cloud),):
            raise InputError(f"attribute {name!r} has shape {np.shape(values)}, for {len(cloud)} points")
        if name in ("x", "y", "z"):
            raise InputError(f"an attribute cannot be named {name!r}, like a coordinate")
    if cloud.faces is not None:
        checked_faces(cloud.faces, len(cloud))
