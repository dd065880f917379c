"""LPS and RAS, the two frames of medical files, which differ by half a turn about z.

Whatever a file says, its points are read into one frame: LPS, or RAS on request. They are written in the
frame that the output says, and as they are if it says none.
"""

import re
from dataclasses import replace

import numpy as np

from ..cloud import Cloud
from .attributes import is_normal_array, normal_names

_MARK = re.compile(r"(?<=SPACE=)(?:LPS|RAS)\b")  # as 3D Slicer marks a mesh, in a comment
_MARKED = ("ply", "obj", "stl", "vtk")
_ALWAYS_LPS = ("markups", "fcsv")  # their readers and writers convert each list


def as_read(cloud: Cloud, ras: bool) -> Cloud:
    """Return a cloud fresh from its reader in RAS or LPS."""
    metadata = cloud.metadata
    stored = metadata.get("space") or (_mark(cloud) if metadata["format"] in _MARKED else None)
    if stored is None and not ras:
        return cloud
    metadata.update(space="RAS" if ras else "LPS", stored_space=stored)
    return _turned(cloud) if stored not in (None, metadata["space"]) else cloud


def as_written(cloud: Cloud, format: str, suffix: str) -> Cloud:
    """Return the cloud with the numbers and the mark that a file of this format is to hold."""
    metadata = cloud.metadata
    if (space := metadata.get("space")) is None:
        return cloud
    stored = "LPS" if format in _ALWAYS_LPS else None
    if format in _MARKED and format == metadata.get("format"):
        stored = metadata.get("stored_space")
    elif format == "text" and "text" in metadata:
        from .text.writer import keeps_layout

        stored = metadata.get("stored_space") if keeps_layout(cloud, suffix.removesuffix(".gz")) else None
    if stored is None:
        comments = [_MARK.sub(space, line) for line in metadata.get("comments", ())]
        return replace(cloud, metadata=metadata | {"comments": comments})
    return cloud if stored == space else _turned(cloud)


def _mark(cloud: Cloud) -> str | None:
    return next(
        (found[0] for line in cloud.metadata.get("comments", ()) if (found := _MARK.search(line))), None
    )


def _turned(cloud: Cloud) -> Cloud:
    dimension = cloud.points.shape[1]
    signs = np.where(np.arange(dimension) < 2, -1, 1).astype(np.int8)
    attributes, metadata = dict(cloud.attributes), dict(cloud.metadata)
    numeric = [name for name, values in attributes.items() if np.asarray(values).dtype.kind in "if"]
    for names in normal_names(numeric, dimension):
        attributes |= {name: -np.asarray(attributes[name]) for name in names[:2]}
    for name in numeric:
        if is_normal_array(name, attributes[name], dimension):
            attributes[name] = attributes[name] * signs
    if "normals" in metadata:
        metadata["normals"] = metadata["normals"][0], metadata["normals"][1] * signs
    return Cloud(cloud.points * signs + 0.0, attributes, cloud.faces, metadata)
