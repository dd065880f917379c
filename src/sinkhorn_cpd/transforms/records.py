"""Make transforms from the plain records that their files hold."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import PathLike
from ..io.formats import naming
from ..io.frames import Ends
from ..io.transforms.exchange import checked
from ..io.transforms.files import CRS_NOTES, KINDS, read_transform
from .base import Transform
from .linear import Linear


def load_transform(path: PathLike, *, ras: bool = False) -> Transform:
    """Read a source-to-target transform from our own file, plain rows, .npy, PDAL, MeshLab or ITK.

    Args:
        path: The file. Its content tells the format.
        ras: The points are in RAS coordinates, so convert from the LPS of an ITK file.
    """
    return load_with_notes(path, ras=ras)[0]


def load_with_notes(
    path: PathLike, *, ras: bool = False, scans: tuple[Path | None, Path | None] = (None, None)
) -> tuple[Transform, dict[str, Any]]:
    """Return the transform and the notes of our own format. `scans` picks a pair from a MeshLab project."""
    record, notes = read_transform(path, ras=ras, scans=scans)
    ends = Ends(*(text if isinstance(text := notes.get(key), str) else None for key in CRS_NOTES))
    with naming(path):
        try:
            return from_record(record).between(ends if any(ends) else None), notes
        except InputError:
            raise
        except (ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"it is nested too deeply or has a number too large ({error})") from error


def from_record(record: Any) -> Transform:
    """Rebuild a transform from its stored record. Only the classes named in `KINDS` are ever made."""
    kind = record.get("kind") if isinstance(record, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"unknown kind of transform {kind!r}; this release knows {', '.join(KINDS)}")
    module, name, fields = KINDS[kind]
    if missing := [part for part in fields if part not in record]:
        raise InputError(f"the {kind} transform lacks its {missing[0]!r}")
    if kind == "linear":
        return Linear(checked(record["matrix"]))
    try:
        build = getattr(import_module(f".{module}", __package__), name)
        with np.errstate(over="raise"):
            transform = build(**{part: _value(record[part]) for part in fields})
            transform(np.zeros(transform.dimension))
    except (ValueError, TypeError, IndexError, KeyError, AttributeError, ArithmeticError) as error:
        raise InputError(f"the parts of the {kind} transform do not fit together: {error}") from error
    return transform


def _value(stored: Any) -> Any:
    if isinstance(stored, dict):
        return from_record(stored)
    if isinstance(stored, list) and stored and isinstance(stored[0], dict):
        return tuple(map(from_record, stored))
    value = np.array(stored, np.float64) if isinstance(stored, list) else stored
    if isinstance(value, np.ndarray | float) and not (np.abs(value) < 1e100).all():
        raise InputError("a number is not finite, or far too large")
    return value
