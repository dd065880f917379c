"""3D Slicer's markups (.mrk.json): landmarks, lines and curves.

Points are read as LPS, which is how Slicer places a mesh file, whichever system a list is stored in.
"""

import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import named, unheld
from .columns import read_lines, spatial
from .labels import label_column

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
SIGNS = {"LPS": np.ones(3), "RAS": np.array([-1.0, -1.0, 1.0])}
_UNPLACED = ("undefined", "preview", "missing")


def read(path: Path) -> Cloud:
    with read_lines(path) as stream:
        try:
            document = json.load(stream)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}") from error
    controls = list(_controls(document))
    if not controls:
        raise InputError("the markups have no control points")
    points = [_position(control, row) * signs for row, (control, signs) in enumerate(controls, 1)]
    labels = np.array([str(control.get("label", "")) for control, _ in controls], object)
    extras = ["the markups' descriptions and display settings"]
    return Cloud(
        np.array(points), {"label": labels}, metadata={"markups": document, "space": "LPS", "extras": extras}
    )


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    points, document = spatial(cloud), copy.deepcopy(cloud.metadata.get("markups"))
    if document is None or len(list(_controls(document))) != len(points):
        fresh = [{"id": str(row + 1), "label": str(row + 1)} for row in range(len(points))]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": fresh}
        document = {"@schema": _SCHEMA, "markups": [markup]}
    column = label_column(cloud)
    for row, (control, signs) in enumerate(_controls(document)):
        if column is not None:
            control["label"] = str(cloud.attributes[column][row])
        if np.isfinite(points[row]).all():
            control |= {"position": (points[row] * signs + 0.0).tolist(), "positionStatus": "defined"}
        elif control.get("positionStatus", "defined") == "defined":
            control |= {"position": [0.0, 0.0, 0.0], "positionStatus": "undefined"}
    for markup in document["markups"]:
        for measurement in _objects(markup, "measurements"):
            measurement.pop("value", None)  # a length or an angle of the points as they were
    stream.write(json.dumps(document, indent=4).encode() + b"\n")
    return unheld(cloud, "faces", "comments") + named(name for name in cloud.attributes if name != column)


def _controls(document: Any) -> Iterator[tuple[dict[str, Any], Array]]:
    """Yield each control point, with the signs that take its position to LPS and back."""
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError('this is not a markups file: it has no "markups"')
    for markup in _objects(document, "markups"):
        if markup.get("type") in ("Plane", "ROI"):
            raise InputError(f"a {markup['type']} is more than its points: save the point lists on their own")
        if (system := str(markup.get("coordinateSystem", "LPS"))) not in SIGNS:
            raise InputError(f"the coordinateSystem must be LPS or RAS, not {system!r}")
        for control in _objects(markup, "controlPoints"):
            yield control, SIGNS[system]


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    children = parent.get(key, [])
    if not isinstance(children, list) or not all(isinstance(child, dict) for child in children):
        raise InputError(f'"{key}" must be a list of objects')
    return children


def _position(control: dict[str, Any], row: int) -> Array:
    if (status := control.get("positionStatus", "defined")) in _UNPLACED:
        return np.full(3, np.nan)
    if status != "defined":
        raise InputError(f"control point {row} has the unknown positionStatus {status!r:.40}")
    try:
        return np.array(control["position"], np.float64).reshape(3)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(f"control point {row} needs a position of three numbers") from None
