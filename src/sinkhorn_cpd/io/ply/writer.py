"""Write binary little-endian PLY."""

from typing import IO

import numpy as np

from ...cloud import Array, Cloud
from ..attributes import NORMAL, holds, numbers, single_columns, translated
from ..columns import comment_lines, coordinate_type, record_blocks, spatial
from ..polygons import Ragged, runs
from .header import TYPE_NAMES, Columns, Element, Header


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    lost: list[str] = []
    original: Header = cloud.metadata.get("ply", Header())
    elements = _elements(cloud, original, lost)
    axes = dict.fromkeys("xyz", coordinate_type(cloud))
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"comment {line}" for line in comment_lines(cloud)]
    lines += [f"obj_info {line}" for line in original.obj_info]
    for name, element in elements.items():
        lines.append(f"element {name} {element.count}")
        for key, column in element.columns.items():
            if isinstance(column, Ragged):
                element.columns[key] = column = Ragged(*(_storable(key, half, lost) for half in column))
                words = ["list", *(TYPE_NAMES[half.dtype.str[1:]] for half in column)]
            else:
                element.columns[key] = column = _storable(key, column, lost)
                words = [
                    TYPE_NAMES[(axes[key] if name == "vertex" and key in axes else column.dtype.str)[1:]]
                ]
            lines.append(" ".join(["property", *words, key]))
    stream.write("\n".join([*lines, "end_header\n"]).encode("utf-8", "surrogateescape"))
    for name, element in elements.items():
        _write_rows(stream, element, axes if name == "vertex" else {})
    return lost


def _elements(cloud: Cloud, original: Header, lost: list[str]) -> dict[str, Element]:
    """Return the cloud's own elements, with those of the file it came from while they still apply."""
    vertex: Columns = dict(zip("xyz", spatial(cloud).T, strict=True))
    vertex |= numbers(single_columns(translated(cloud, "ply", 255, lost)), lost)
    elements = {"vertex": Element(len(cloud), columns=vertex)}
    if original.elements and original.elements["vertex"].count == len(cloud):
        vertex |= {
            key: lists for key, lists in original.elements["vertex"].columns.items() if key not in vertex
        }
        for name, element in original.elements.items():
            elements.setdefault(name, Element(element.count, columns=dict(element.columns)))
    elif original.elements:
        lost += cloud.metadata.get("extras", [])
    if "face" in elements and cloud.faces is cloud.metadata.get("triangles"):
        if "normals" in cloud.metadata:
            elements["face"].columns |= dict(zip(NORMAL, cloud.metadata["normals"][1].T, strict=True))
    elif cloud.faces is None:
        elements.pop("face", None)
    else:
        count = len(cloud.faces)
        lost += [
            words for words in cloud.metadata.get("extras", []) if "face" in elements and "face" in words
        ]
        corners = Ragged(np.full(count, 3, np.uint8), np.ravel(cloud.faces).astype(np.int32))
        elements["face"] = Element(count, columns={"vertex_indices": corners})
    return elements


def _storable(name: str, values: Array, lost: list[str]) -> Array:
    """PLY has no 64-bit integers: use the first of its types that holds every value."""
    if values.dtype.str[1:] in TYPE_NAMES:
        return values
    for code in ("i4", "u4", "f8"):
        if holds(code, values):
            return values.astype(code)
    lost.append(f"the last digits of {name!r}")
    return values.astype("f8")


def _write_rows(stream: IO[bytes], element: Element, types: dict[str, str]) -> None:
    if not element.count:
        return
    lists = {key: column for key, column in element.columns.items() if isinstance(column, Ragged)}
    if all((column.lengths == column.lengths[0]).all() for column in lists.values()):
        columns = {}
        for key, column in element.columns.items():
            if isinstance(column, Ragged):
                columns[f"{key} length"] = column.lengths
                columns[key] = column.values.reshape(element.count, -1)
            else:
                columns[key] = column
        stream.writelines(record_blocks(columns, types, element.count))
        return
    # Rows of unequal size: scatter the bytes of each property to their places.
    ones = np.ones(element.count, np.int64)
    pieces = []
    for key, column in element.columns.items():
        if isinstance(column, Ragged):
            pieces += [(column.lengths, ones), (column.values, column.lengths.astype(np.int64))]
        else:
            pieces.append((column.astype(types.get(key, column.dtype)), ones))
    sizes = np.column_stack([lengths * values.itemsize for values, lengths in pieces])
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    data = np.empty(sizes.sum(), np.uint8)
    for (values, _), start, size in zip(pieces, starts.T, sizes.T, strict=True):
        data[runs(start, size)] = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)
    stream.write(data.data)
