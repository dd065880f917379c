"""Wavefront OBJ. Writing replaces the numbers of the `v` and `vn` lines and keeps every other line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import COLOUR, NORMAL, named, take, translated
from .columns import comment_lines, read_lines, spatial, write_lines
from .numerals import number_rows, parse_block, parse_columns, parse_ragged
from .polygons import Ragged, triangulate

_EXTRAS = {"vt": "the texture coordinates", "usemtl": "the materials", "g": "the groups", "l": "the lines"}


def read(path: Path) -> Cloud:
    with read_lines(path) as stream:
        text = stream.read()
    if "\\\n" in text:  # a line goes on in the next, unless it is a comment
        text = re.sub(r"(#.*)|\\\n", lambda found: found[1] or " ", text)
    lines = text.removesuffix("\n").split("\n")
    numbers: dict[str, list[int]] = defaultdict(list, v=[], vn=[], f=[])
    for number, line in enumerate(lines, 1):
        numbers[(line.split(None, 1) or "#")[0]].append(number)
    if not numbers["v"]:
        raise InputError('this is not an OBJ file: no line starts with "v"')
    rows = {key: [lines[number - 1].partition("#")[0] for number in numbers[key]] for key in ("v", "vn", "f")}
    width = 6 if all(len(row.split()) > 6 for row in rows["v"]) else 3
    values = parse_columns(rows["v"], numbers["v"], width, skip=1)
    points, normals = values[:, :3], parse_columns(rows["vn"], numbers["vn"], 3, skip=1)
    lengths, vertices, directions = parse_block(
        _corners, rows["f"], numbers["f"], "the vertex numbers of a face"
    )

    def rows_of(indices: Array, keyword: str) -> Array:
        """Indices count from 1, or back from the latest if negative."""
        so_far = np.repeat(np.searchsorted(numbers[keyword], numbers["f"]), lengths)
        return np.where(indices < 0, so_far + indices, indices - 1)

    vertices, directions = rows_of(vertices, "v"), rows_of(directions, "vn")
    faces = triangulate(Ragged(lengths, vertices), points)
    attributes = dict(zip(COLOUR, values[:, 3:].T, strict=False))
    remarks = sorted(number for key in numbers if key[0] == "#" for number in numbers[key])
    metadata: dict[str, Any] = {
        "obj": {
            "lines": lines,
            "numbers": {key: numbers[key] for key in ("v", "vn")},
            "faces": faces,
            "materials": numbers.get("mtllib", []),
        },
        "comments": [line[1:].strip() for number in remarks if (line := lines[number - 1].strip())],
        "extras": [words for key, words in _EXTRAS.items() if key in numbers],
    }
    given = (directions >= 0) & (directions < len(normals))
    if len(normals) == len(points) and np.array_equal(directions[given], vertices[given]):
        attributes |= dict(zip(NORMAL, normals.T, strict=True))
    elif len(normals):
        anchors = np.zeros(len(normals), np.int64)
        anchors[directions[given].astype(np.int64)] = vertices[given]
        metadata["normals"] = anchors, normals
        metadata["extras"].append("the normals of the faces")
    return Cloud(points, attributes, faces, metadata)


def _corners(lines: Sequence[str]) -> tuple[Array, Array, Array]:
    """Return each face's number of corners, and each corner's vertex and normal (0 if it has none)."""
    # A corner is v, v/vt, v//vn or v/vt/vn. Infinity stands for a slash, so that all parse as numbers.
    text = "\n".join([line.lstrip()[1:] for line in lines] + [""])
    text = re.sub(r"/+(?=\s)", "", text) if "/ " in text or "/\n" in text else text
    counts, values = parse_ragged(text.replace("/", " inf ").split("\n")[:-1])
    slash = np.isinf(values)
    vertex = ~slash & ~np.roll(slash, 1)
    if len(values) and not vertex[0]:
        raise ValueError("a slash lacks its number")
    corner, slashes = np.cumsum(vertex) - 1, np.cumsum(slash)
    normal = ~slash & (slashes - slashes[vertex][corner] == 2)
    directions = np.zeros(np.count_nonzero(vertex))
    directions[corner[normal]] = values[normal]
    lengths = np.bincount(np.repeat(np.arange(len(lines)), counts)[vertex], minlength=len(lines))
    return lengths, values[vertex], directions


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    attributes = translated(cloud, "obj", 1)
    points, colours, normals = spatial(cloud), take(attributes, COLOUR), take(attributes, NORMAL)
    if colours is not None:
        points = np.hstack([points, colours])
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
