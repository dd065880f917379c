"""Save and load transforms: our own versioned JSON, and the formats of other tools."""

import json
import os
import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import PathLike, atomic_write, npy
from ..io.columns import read_lines
from ..io.formats import naming
from . import exchange, field
from .base import Transform
from .linear import Linear
from .warp import Warp

FORMAT = "sinkhorn-cpd transform"
VERSION = 1
DIRECTION = "source to target"

# kind -> (module, class, fields). The fields are attributes of the class and keywords of its constructor:
# numbers, text, float64 arrays, transforms, or tuples of transforms. Stored names never change.
KINDS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "linear": ("linear", "Linear", ("matrix",)),
    "gaussian warp": ("radial", "GaussianWarp", ("frame", "box", "linear", "controls", "weights", "widths")),
    "thin-plate spline": ("radial", "SplineWarp", ("frame", "box", "linear", "controls", "weights")),
    "shape": ("shape", "ShapeWarp", ("frame", "pose", "nodes", "offsets", "coefficients")),
    "chain": ("warp", "Chain", ("steps",)),
    "inverse": ("warp", "Inverse", ("warp",)),
}

_BY_ENDING = {".pdal.json": "pdal", ".aln": "meshlab", ".tfm": "itk", ".txt": "matrix", ".npy": "npy"}
_FORMATS = ("scpd", *_BY_ENDING.values())
_JSON_START = re.compile(r'\s*+(?:\{|\[\s*+["{])')
_LARGEST_FILE = 256 << 20


def save_transform(
    path: PathLike, transform: Transform, format: str | None = None, *, ras: bool = False, **notes: Any
) -> None:
    """Write a transform; see `Transform.save`."""
    path = Path(path)
    format = format or next(
        (name for end, name in _BY_ENDING.items() if path.name.lower().endswith(end)), "scpd"
    )
    if format not in _FORMATS:
        raise InputError(f"unknown transform format {format!r}; known are {', '.join(_FORMATS)}")
    with atomic_write(path) as stream, naming(path, (InputError,)):
        if format == "scpd":
            text = _own_text(transform, notes)
        elif format == "itk" and isinstance(transform, Warp):
            text = field.itk_text(transform, ras)
        elif not isinstance(transform, Linear):
            raise InputError("this format holds only a matrix, and a warp has none; save it as .json")
        elif format == "npy":
            np.save(stream, transform.matrix, allow_pickle=False)
            return
        elif format == "meshlab":
            source, target = (beside(path, notes.get(role) or f"{role}.ply") for role in ("source", "target"))
            text = exchange.meshlab_text([(target, np.eye(4)), (source, transform.matrix)])
        elif format == "itk":
            text = exchange.itk_text(transform.matrix, ras)
        else:
            text = (exchange.pdal_text if format == "pdal" else exchange.rows_text)(transform.matrix)
        stream.write(text.encode("utf-8", "surrogateescape"))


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
    path = Path(path)
    with naming(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"a transform file has at most {_LARGEST_FILE >> 20} MB")
        with path.open("rb") as raw:
            start = raw.read(len(np.lib.format.MAGIC_PREFIX))
        if start == np.lib.format.MAGIC_PREFIX:
            return exchange.checked(npy.read(path).points), {}
        with read_lines(path) as stream:
            text = stream.read()
        if "\0" in text:
            raise InputError("this is not a transform file: it is not UTF-8 text")
        if exchange.MESHLAB_START.match(text):
            return exchange.parse_meshlab(text, *scans), {}
        if text.lstrip().startswith(exchange.ITK_MARK):
            return exchange.parse_itk(text, ras), {}
        if _JSON_START.match(text):
            return _parse_json(text)
        return exchange.parse_rows(text), {}


def beside(project: Path, file: PathLike) -> str:
    """MeshLab looks for scans from the project's folder."""
    if not Path(file).exists():
        return os.fspath(file)
    file, folder = Path(file).resolve(), project.resolve().parent
    return os.path.relpath(file, folder) if file.drive == folder.drive else str(file)


def _own_text(transform: Transform, notes: Mapping[str, Any]) -> str:
    fixed = {"format": FORMAT, "version": VERSION, "direction": DIRECTION}
    if reserved := notes.keys() & {*fixed, "transform"}:
        raise InputError(f"a note cannot be named {min(reserved)!r}")
    try:
        entries = (fixed | dict(notes) | {"transform": transform}).items()
        lines = [
            f"  {json.dumps(key)}: {json.dumps(value, default=to_record, allow_nan=False)}"
            for key, value in entries
        ]
    except ValueError as error:
        raise InputError(f"the transform cannot be stored: {error}") from error
    return "{\n" + ",\n".join(lines) + "\n}\n"


def to_record(value: Any) -> Any:
    """Return a transform, an array or a path as JSON holds it; for the `default` of `json.dumps`."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for kind, (_, name, fields) in KINDS.items():
        if type(value).__name__ == name:
            return {"kind": kind} | {part: getattr(value, part) for part in fields}
    raise InputError(f"a {type(value).__name__} cannot be stored")


def _parse_json(text: str) -> tuple[Transform, dict[str, Any]]:
    try:
        document = json.loads(text)
        if isinstance(document, list) or isinstance(document.get("pipeline"), list):
            return exchange.parse_pdal(document if isinstance(document, list) else document["pipeline"]), {}
        if document.get("format") != FORMAT:
            if "matrix" in document and "type" not in document:  # the output of --json
                return exchange.checked(document["matrix"]), {}
            return exchange.parse_pdal([document]), {}
        if (version := document.get("version")) not in range(1, VERSION + 1):
            raise InputError(
                f"this release reads version {VERSION} of the format, not {version!r}: upgrade it"
            )
        if document.get("direction") != DIRECTION:
            raise InputError(f"the direction must be {DIRECTION!r}, not {document.get('direction')!r}")
        return from_record(document.pop("transform", None)), document
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from error
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"the JSON is nested too deeply or has a number too large ({error})") from error


def from_record(record: Any) -> Transform:
    """Rebuild a transform from its stored record. Only the classes named in `KINDS` are ever made."""
    kind = record.get("kind") if isinstance(record, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"unknown kind of transform {kind!r}; this release knows {', '.join(KINDS)}")
    module, name, fields = KINDS[kind]
    if missing := [part for part in fields if part not in record]:
        raise InputError(f"the {kind} transform lacks its {missing[0]!r}")
    if kind == "linear":
        return exchange.checked(record["matrix"])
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
