"""E57, read only: every scan, in the file's common frame."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError, MissingExtraError
from .attributes import NORMAL, holds
from .columns import interleave

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"} | {
    f"nor:normal{name[1].upper()}": name for name in NORMAL
}
_BLOCK = 1 << 18


def read(path: Path) -> Cloud:
    try:
        import pye57
    except ImportError as error:
        raise MissingExtraError("Reading E57", "e57") from error
    place = "the header"
    try:
        with pye57.E57(str(path)) as file:
            scans = []
            for index in range(file.scan_count):
                place = f"scan {index + 1}"
                scans.append(_read_scan(file, file.get_header(index)))
            root = file.root
            crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
            images = root.isDefined("images2D") and len(root["images2D"]) > 0
    except pye57.libe57.E57Exception as error:
        raise InputError(f"{place}: not valid E57: {str(error).strip().splitlines()[0]}") from error
    if not scans:
        raise InputError("the file holds no scan")
    attributes = {}
    for name in dict.fromkeys(name for scan in scans for name in scan.attributes):
        values = np.concatenate([scan.attributes.get(name, np.full(len(scan), np.nan)) for scan in scans])
        attributes[name] = values.astype(next(c for c in ("u1", "u2", "i4", "f4", "f8") if holds(c, values)))
    if len(scans) > 1:
        attributes["scan"] = np.repeat(np.arange(len(scans), dtype=np.int32), [len(scan) for scan in scans])
    metadata = {"extras": ["the images"] * images} | ({"crs": crs} if crs else {})
    return Cloud(np.concatenate([scan.points for scan in scans]), attributes, metadata=metadata)


def _read_scan(file: Any, header: Any) -> Cloud:
    from pye57.utils import convert_spherical_to_cartesian

    columns = _read_columns(file, header)
    if all(name in columns for name in _CARTESIAN):
        points = interleave([columns[name] for name in _CARTESIAN])
    elif all(name in columns for name in _SPHERICAL):
        points = convert_spherical_to_cartesian(interleave([columns[name] for name in _SPHERICAL]))
    else:
        raise InputError(f"a scan has no coordinates, only {', '.join(columns)}")
    rotation, translation = _pose(header.node)
    points = points @ rotation.T + translation
    # Rows without a return keep their place, as in an organised PCD.
    points[columns.get("cartesianInvalidState", columns.get("sphericalInvalidState", 0)) != 0] = np.nan
    attributes = {
        _NAMES.get(name, name): values
        for name, values in columns.items()
        if not name.startswith(("cartesian", "spherical"))
    }
    if all(name in attributes for name in NORMAL):
        attributes |= dict(zip(NORMAL, rotation @ [attributes[name] for name in NORMAL], strict=True))
    return Cloud(points, attributes)


def _read_columns(file: Any, header: Any) -> dict[str, Array]:
    """Read every numeric field as float64: pye57's readers know only a few, and cut colours to 8 bits."""
    from pye57 import libe57

    prototype = libe57.StructureNode(header.points.prototype())
    numeric = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
    block = {name: np.empty(_BLOCK) for name in header.point_fields if isinstance(prototype[name], numeric)}
    parts: dict[str, list[Array]] = {name: [np.empty(0)] for name in block}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in block.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, _BLOCK, True, True))
    if header.point_count:
        reader = header.points.reader(buffers)
        try:
            while count := reader.read():
                for name, values in block.items():
                    parts[name].append(values[:count].copy())
        finally:
            reader.close()
    return {name: np.concatenate(parts.pop(name)) for name in block}


def _pose(scan: Any) -> tuple[Array, Array]:
    """Read the pose by the names of its parts, whose order in the file is free."""
    from pyquaternion import Quaternion

    def part(name: str, defaults: dict[str, float]) -> list[float]:
        if not (scan.isDefined("pose") and scan["pose"].isDefined(name)):
            return list(defaults.values())
        return [scan["pose"][name][key].value() for key in defaults]

    quaternion = part("rotation", {"w": 1, "x": 0, "y": 0, "z": 0})
    rotation = Quaternion(quaternion).rotation_matrix if any(quaternion) else np.eye(3)
    return rotation, np.array(part("translation", dict.fromkeys("xyz", 0)))
