"""Read and write by file extension.

A format is a module with `read(path) -> Cloud` and `write(stream, cloud, suffix) -> list[str]`, where
the list names what the file could not hold. Each keeps its own layout in `Cloud.metadata`, under the
module's name. These keys are common to all:

    path, format      where the cloud was read from, and the module that read it
    single            whether the coordinates were stored as float32
    comments          lines of free text
    crs               the coordinate reference system: its WKT, or "" if it cannot be read
    normals           (rows, vectors): normals that belong to faces, and a point that each stands on
    extras            in words, what only a file of the same format can hold
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..cloud import Cloud, checked_faces
from ..errors import InputError, LossWarning, MissingExtraError
from .atomic import PathLike, atomic_write, check_output

_MODULES = {
    ".ply": "ply",
    ".pcd": "pcd",
    **dict.fromkeys((".las", ".laz"), "las"),
    ".e57": "e57",
    **dict.fromkeys((".xyz", ".csv", ".txt", ".pts", ".asc", ".tsv", ".xyzn", ".xyzrgb"), "text"),
    ".npy": "npy",
    ".bin": "kitti",
    ".stl": "stl",
    ".obj": "obj",
    ".off": "off",
    ".mrk.json": "markups",
}


def read(path: PathLike) -> Cloud:
    """Read a point cloud or a mesh; the extension names the format.

    Raises:
        InputError: The file is missing, damaged or of an unknown format.
    """
    path = Path(path)
    with naming(path):
        if not path.stat().st_size:
            raise InputError("the file is empty")
        if path.is_dir():
            raise InputError("this is a folder, not a file")
    module = _format(path)
    with naming(path):
        cloud: Cloud = module.read(path)
    cloud.metadata.update(path=path.resolve(), format=format_name(path))
    return cloud


def write(path: PathLike, cloud: Any) -> None:
    """Write a `Cloud` or (N, D) points, whole or not at all, and never over the file they came from.

    A `LossWarning` names whatever the format cannot hold.
    """
    path = Path(path)
    cloud = cloud if isinstance(cloud, Cloud) else Cloud(cloud)
    check_writable(path)
    check_output(path, [cloud.metadata.get("path")])
    suffix = _suffix(path)
    with atomic_write(path) as stream, naming(path, (InputError,)):
        _check_shapes(cloud)
        lost = _format(path).write(stream, cloud, suffix)
    if cloud.metadata.get("format") != _MODULES[suffix]:
        lost += cloud.metadata.get("extras", [])
    if "crs" in cloud.metadata and _MODULES[suffix] != "las":
        lost.append("the coordinate reference system")
    warn_lost(path, lost)


def warn_lost(path: Path, lost: list[str]) -> None:
    if lost:
        message = f"{path}: a {_suffix(path)} file cannot hold {', '.join(dict.fromkeys(lost))}"
        warnings.warn(message, LossWarning, stacklevel=3)


def format_name(path: PathLike) -> str | None:
    """Return the name of the format that the extension stands for."""
    return _MODULES.get(_suffix(Path(path)))


def _suffix(path: Path) -> str:
    return ".mrk.json" if path.name.lower().endswith(".mrk.json") else path.suffix.lower()


def check_writable(path: PathLike) -> None:
    """Refuse an extension that names no writable format."""
    if not hasattr(_format(Path(path)), "write"):
        raise InputError(f"{path}: {Path(path).suffix} files are only read; write .laz or .ply instead")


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
        raise InputError(f"{path}: unknown file type {path.suffix!r}; known are {' '.join(_MODULES)}")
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
