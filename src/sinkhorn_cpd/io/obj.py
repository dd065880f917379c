"""Wavefront OBJ. Writing replaces the numbers of the `v` and `vn` lines and keeps every other line."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import COLOUR, NORMAL, named, take, translated
from .columns import comment_lines, number_rows, parse_rows, read_lines, spatial, write_lines
from .polygons import Ragged, triangulate

_EXTRAS = {"vt": "the texture coordinates", "usemtl": "the materials", "g": "the groups", "l": "the lines"}


def read(path: Path) -> Cloud:
    with read_lines(path) as stream:
        lines = stream.read().replace("\\\n", " ").removesuffix("\n").split("\n")
    rows: dict[str, list[list[str]]] = {"v": [], "vn": []}
    numbers: dict[str, list[int]] = {"v": [], "vn": []}
    lengths, corners, comments, extras = [], [], [], {}
    anchors: dict[int, int] = {}  # normal -> a vertex that uses it
    for number, line in enumerate(lines, 1):
        keyword, *words = line.partition("#")[0].split() or [""]
        if keyword in rows:
            rows[keyword].append(words)
            numbers[keyword].append(number)
        elif keyword == "f":
            try:
                for word in words:
                    vertex, _, rest = word.partition("/")
                    corners.append(_row(vertex, len(rows["v"])))
                    if normal := rest.partition("/")[2]:
                        anchors[_row(normal, len(rows["vn"]))] = corners[-1]
            except ValueError:
                raise InputError(f"line {number}: a face lists vertex numbers, not {line[:60]!r}") from None
            lengths.append(len(words))
        elif keyword in _EXTRAS:
            extras[keyword] = _EXTRAS[keyword]
        elif line.startswith("#"):
            comments.append(line[1:].strip())
    if not rows["v"]:
        raise InputError('this is not an OBJ file: no line starts with "v"')
    values = parse_rows(rows["v"], numbers["v"], 6 if min(map(len, rows["v"])) >= 6 else 3)
    points, normals = values[:, :3], parse_rows(rows["vn"], numbers["vn"], 3)
    faces = triangulate(Ragged(np.array(lengths, np.int64), np.array(corners, np.float64)), points)
    attributes = dict(zip(COLOUR, values[:, 3:].T, strict=False))
    layout = {"lines": lines, "numbers": numbers, "faces": faces}
    metadata: dict[str, Any] = {"obj": layout, "comments": comments, "extras": list(extras.values())}
    if len(normals) == len(points) and all(normal == vertex for normal, vertex in anchors.items()):
        attributes |= dict(zip(NORMAL, normals.T, strict=True))
    elif len(normals):
        metadata["normals"] = (np.array([anchors.get(row, 0) for row in range(len(normals))]), normals)
        metadata["extras"] = [*extras.values(), "the normals of the faces"]
    return Cloud(points, attributes, faces, metadata)


def _row(word: str, so_far: int) -> int:
    """Indices count from 1, or back from the latest if negative."""
    index = int(word[:18])
    return index - 1 if index >= 0 else so_far + index


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    attributes = translated(cloud, "obj")
    points, colours, normals = spatial(cloud), take(attributes, COLOUR), take(attributes, NORMAL)
    if colours is not None:
        points = np.hstack(
            [points, colours / np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else colours]
        )
    layout = cloud.metadata.get("obj")
    kept = cloud.metadata["normals"][1] if "normals" in cloud.metadata else normals
    if (
        layout
        and layout["faces"] is cloud.faces
        and [len(points), 0 if kept is None else len(kept)] == list(map(len, layout["numbers"].values()))
    ):
        lines = list(layout["lines"])
        for keyword, values in (("v", points), ("vn", np.empty((0, 3)) if kept is None else kept)):
            for number, text in zip(layout["numbers"][keyword], number_rows(values), strict=True):
                code, mark, remark = lines[number - 1].partition("#")
                rest = code.split()[1 + values.shape[1] :] + [mark + remark] * bool(mark)
                lines[number - 1] = " ".join([keyword, text, *rest])
        write_lines(stream, lines)
        return named(attributes)
    write_lines(stream, _new_lines(cloud, points, normals))
    return named(attributes) + (cloud.metadata["extras"] if layout else [])


def _new_lines(cloud: Cloud, points: Array, normals: Array | None) -> Iterator[str]:
    yield from (f"# {line}".rstrip("\\") for line in comment_lines(cloud))
    yield from (f"v {row}" for row in number_rows(points))
    if normals is not None:
        yield from (f"vn {row}" for row in number_rows(normals))
    if cloud.faces is not None:
        face = "f {0} {1} {2}" if normals is None else "f {0}//{0} {1}//{1} {2}//{2}"
        yield from (face.format(*row) for row in (np.asarray(cloud.faces) + 1).tolist())
