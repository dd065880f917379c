"""Transform files: our own versioned JSON, and the choice among the formats of other tools."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...cloud import Array
from ...errors import InputError
from .. import npy
from ..atomic import PathLike, atomic_write
from ..columns import read_lines
from ..formats import naming
from ..references import path_from
from . import exchange, fields, itk, meshlab

FORMAT = "sinkhorn-cpd transform"
VERSION = 1
DIRECTION = "source to target"
CRS_NOTES = ("source_crs", "target_crs")

# kind -> (module, class, fields). The fields are attributes of the class and keywords of its constructor:
# numbers, text, float64 arrays, transforms, or tuples of transforms. Stored names never change.
KINDS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "linear": ("linear", "Linear", ("matrix",)),
    "gaussian warp": ("radial", "GaussianWarp", ("frame", "box", "linear", "controls", "weights", "widths")),
    "thin-plate spline": ("radial", "SplineWarp", ("frame", "box", "linear", "controls", "weights")),
    "shape": ("shape", "ShapeWarp", ("frame", "pose", "nodes", "offsets", "coefficients")),
    "displacement field": ("grid", "GridWarp", ("frame", "vectors")),
    "graph warp": ("graph", "GraphWarp", ("frame", "nodes", "images", "slopes")),
    "chain": ("warp", "Chain", ("steps",)),
    "inverse": ("warp", "Inverse", ("warp",)),
}

_BY_ENDING = {
    ".pdal.json": "pdal",
    ".aln": "meshlab",
    ".mlp": "meshlab",
    ".tfm": "itk",
    ".txt": "matrix",
    ".npy": "npy",
}
_FORMATS = ("scpd", *dict.fromkeys(_BY_ENDING.values()))
_JSON_START = re.compile(r'\s*+(?:\{|\[\s*+["{])')
_LARGEST_FILE = 256 << 20


def save_transform(
    path: PathLike, transform: Any, format: str | None = None, *, ras: bool = False, **notes: Any
) -> None:
    """Write a transform; see `Transform.save`."""
    path = Path(path)
    format = format or next(
        (name for end, name in _BY_ENDING.items() if path.name.lower().endswith(end)), "scpd"
    )
    if format not in _FORMATS:
        raise InputError(f"unknown transform format {format!r}; known are {', '.join(_FORMATS)}")
    is_warp = not hasattr(transform, "matrix")
    with atomic_write(path) as stream, naming(path, (InputError,)):
        if format == "scpd":
            text = _own_text(transform, notes)
        elif format == "itk" and is_warp:
            text = fields.itk_text(transform, ras)
        elif is_warp:
            raise InputError("this format holds only a matrix, and a warp has none; save it as .json")
        elif format == "npy":
            np.save(stream, transform.matrix, allow_pickle=False)
            return
        elif format == "meshlab":
            source, target = (beside(path, notes.get(role) or f"{role}.ply") for role in ("source", "target"))
            text = meshlab.project_text([(target, np.eye(4)), (source, transform.matrix)], path)
        elif format == "itk":
            text = itk.itk_text(transform.matrix, ras)
        else:
            text = (exchange.pdal_text if format == "pdal" else exchange.rows_text)(transform.matrix)
        stream.write(text.encode("utf-8", "surrogateescape"))


def read_transform(
    path: PathLike, *, ras: bool = False, scans: tuple[Path | None, Path | None] = (None, None)
) -> tuple[Any, dict[str, Any]]:
    """Return the transform's record, and the notes of our own format. `scans` picks a pair from a project."""
    path = Path(path)
    with naming(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"a transform file has at most {_LARGEST_FILE >> 20} MB")
        with path.open("rb") as raw:
            start = raw.read(len(np.lib.format.MAGIC_PREFIX))
        if start == np.lib.format.MAGIC_PREFIX:
            return _linear(exchange.checked(npy.read(path).points)), {}
        with read_lines(path) as stream:
            text = stream.read()
        if "\0" in text:
            raise InputError("this is not a transform file: it is not UTF-8 text")
        if (aln := meshlab.ALN_START.match(text)) or meshlab.MLP_MARK in text[:1000]:
            listed = (meshlab.parse_aln if aln else meshlab.parse_mlp)(text)
            return _linear(meshlab.pose_between(listed, path, *scans)), {}
        if text.lstrip().startswith(itk.MARK):
            return itk.parse_itk(text, ras), {}
        if _JSON_START.match(text):
            return _parse_json(text)
        return _linear(exchange.parse_rows(text)), {}


def _linear(matrix: Array) -> dict[str, Any]:
    return {"kind": "linear", "matrix": matrix}


def beside(project: Path, file: PathLike) -> str:
    """MeshLab looks for scans from the project's folder."""
    return path_from(project.resolve().parent, Path(file)) if Path(file).exists() else os.fspath(file)


def _own_text(transform: Any, notes: Mapping[str, Any]) -> str:
    fixed = {"format": FORMAT, "version": VERSION, "direction": DIRECTION}
    if reserved := notes.keys() & {*fixed, "transform"}:
        raise InputError(f"a note cannot be named {min(reserved)!r}")
    systems = dict(zip(CRS_NOTES, transform.crs, strict=True)) if transform.crs else {}
    try:
        entries = (fixed | systems | dict(notes) | {"transform": transform}).items()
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
    for kind, (_, name, parts) in KINDS.items():
        if type(value).__name__ == name:
            return {"kind": kind} | {part: getattr(value, part) for part in parts}
    raise InputError(f"a {type(value).__name__} cannot be stored")


def _parse_json(text: str) -> tuple[Any, dict[str, Any]]:
    try:
        document = json.loads(text)
        if isinstance(document, list) or isinstance(document.get("pipeline"), list):
            stages = document if isinstance(document, list) else document["pipeline"]
            return _linear(exchange.parse_pdal(stages)), {}
        if document.get("format") != FORMAT:
            if "matrix" in document and "type" not in document:  # the output of --json
                return _linear(document["matrix"]), {}
            return _linear(exchange.parse_pdal([document])), {}
        if (version := document.get("version")) not in range(1, VERSION + 1):
            raise InputError(
                f"this release reads version {VERSION} of the format, not {version!r}: upgrade it"
            )
        if document.get("direction") != DIRECTION:
            raise InputError(f"the direction must be {DIRECTION!r}, not {document.get('direction')!r}")
        return document.pop("transform", None), document
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from error
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"the JSON is nested too deeply or has a number too large ({error})") from error
