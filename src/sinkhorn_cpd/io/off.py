"""Geomview's OFF, with its variants for normals (NOFF), colours (COFF) and texture coordinates (STOFF)."""

import re
from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Cloud
from ..errors import InputError
from .attributes import COLOUR, NORMAL, holds, named, take, translated
from .columns import comment_lines, number_rows, parse_rows, read_lines, spatial, write_lines
from .polygons import Ragged, triangulate

# ModelNet glues the counts to the keyword.
_HEADER = re.compile(r"(ST)?(C)?(N)?OFF ?(\d{1,18}) (\d{1,18})( \d+)?")


def read(path: Path) -> Cloud:
    rows, numbers, comments = [], [], []
    with read_lines(path) as stream:
        for number, line in enumerate(stream, 1):
            code, mark, remark = line.partition("#")
            comments += [remark.strip()] * bool(mark)
            if words := code.split():
                rows.append(words)
                numbers.append(number)
    start = 2 if rows and len(rows[0]) == 1 else 1
    if not (header := _HEADER.fullmatch(" ".join(word for row in rows[:start] for word in row))):
        raise InputError('line 1: an OFF file starts with "OFF" and the numbers of vertices and faces')
    end = start + int(header[4])
    if len(rows) != end + int(header[5]):
        raise InputError(
            f"line {numbers[-1]}: the header claims {header[4]} vertices and {header[5]} faces,"
            f" but the file has {len(rows) - start} rows"
        )
    names = [*NORMAL] if header[3] else []
    width = min(map(len, rows[start:end]), default=3)
    names += [*COLOUR, "alpha"][: max(width - 3 - len(names) - 2 * bool(header[1]), 0)]
    names += ["s", "t"] if header[1] else []
    values = parse_rows(rows[start:end], numbers[start:end], 3 + len(names))
    attributes = dict(zip(names, values[:, 3:].T, strict=True))
    channels = [name for name in (*COLOUR, "alpha") if name in attributes]
    if all(holds("u1", attributes[name]) for name in channels) and any(
        attributes[n].max() > 1 for n in channels
    ):
        attributes |= {name: attributes[name].astype(np.uint8) for name in channels}
    lengths, corners = [], []
    for number, (length, *words) in zip(numbers[end:], rows[end:], strict=True):
        count = int(length[:18]) if length.isdecimal() else -1
        if not 0 <= count <= len(words) or not all(word.isdecimal() for word in words[:count]):
            raise InputError(f"line {number}: a face is its number of corners, then their vertex numbers")
        lengths.append(count)
        corners += words[:count]
    faces = triangulate(Ragged(np.array(lengths, np.int64), np.array(corners, np.float64)), values[:, :3])
    coloured = any(len(row) > count + 1 for row, count in zip(rows[end:], lengths, strict=True))
    layout = {"faces": faces, "lines": [" ".join(row) for row in rows[end:]]}
    metadata = {"off": layout, "comments": comments, "extras": ["the faces' colours"] * coloured}
    return Cloud(values[:, :3], attributes, faces, metadata)


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    attributes = translated(cloud, "off")
    parts = {
        "N": take(attributes, NORMAL),
        "C": take(attributes, (*COLOUR, "alpha") if "alpha" in attributes else COLOUR),
        "ST": take(attributes, "st"),
    }
    present = {letters: values for letters, values in parts.items() if values is not None}
    layout = cloud.metadata.get("off")
    if layout and layout["faces"] is cloud.faces:
        faces = layout["lines"]
    else:
        faces = [] if cloud.faces is None else [f"3 {row}" for row in number_rows(np.asarray(cloud.faces))]
    write_lines(stream, ["".join(reversed(present)) + "OFF", f"{len(cloud)} {len(faces)} 0"])
    write_lines(
        stream, map(" ".join, zip(*map(number_rows, (spatial(cloud), *present.values())), strict=True))
    )
    write_lines(stream, faces)
    # Comments go last, because several readers stumble over them near the header.
    write_lines(stream, (f"# {line}" for line in comment_lines(cloud)))
    return named(attributes)
