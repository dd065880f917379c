"""Geomview's OFF, with its variants for normals (NOFF), colours (COFF) and texture coordinates (STOFF)."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Cloud
from ..errors import InputError
from .attributes import COLOUR, NORMAL, holds, named, take, translated
from .columns import comment_lines, read_lines, spatial, write_lines
from .numerals import number_rows, parse_block, parse_columns, parse_ragged
from .polygons import Ragged, runs, triangulate

# ModelNet glues the counts to the keyword, and MeshLab has the letters in an order of its own.
_HEADER = re.compile(r"((?:ST)?C?N?|N?C?(?:ST)?)OFF ?(\d{1,18}) (\d{1,18})( \d+)?")


def read(path: Path) -> Cloud:
    with read_lines(path) as stream:
        lines = stream.read().split("\n")
    comments = [line.partition("#")[2].strip() for line in lines if "#" in line]
    lines = [line.partition("#")[0] for line in lines] if comments else lines
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    rows = [lines[number - 1] for number in numbers]
    start = 2 if rows and len(rows[0].split()) == 1 else 1
    if not (header := _HEADER.fullmatch(" ".join(" ".join(rows[:start]).split()))):
        raise InputError('line 1: an OFF file starts with "OFF" and the numbers of vertices and faces')
    end = start + int(header[2])
    if len(rows) != end + int(header[3]):
        raise InputError(
            f"line {numbers[-1]}: the header claims {header[2]} vertices and {header[3]} faces,"
            f" but the file has {len(rows) - start} rows"
        )
    letters, width = header[1], len(rows[start].split()) if start < end else 3
    normal, texture = [*NORMAL] * ("N" in letters), ["s", "t"] * ("ST" in letters)
    colour = [*COLOUR, "alpha"][: max(width - 3 - len(normal) - len(texture), 0)]
    values = parse_columns(rows[start:end], numbers[start:end], 3 + len(normal + colour + texture))
    # MeshLab writes the colours first, as whole numbers.
    colour_first = letters.startswith("NC") and holds("u1", values[:, 3 : 3 + len(colour)])
    names = (colour + normal if colour_first else normal + colour) + texture
    attributes = dict(zip(names, values[:, 3:].T, strict=True))
    channels = {name: attributes[name] for name in (*COLOUR, "alpha") if name in attributes}
    if all(holds("u1", part) for part in channels.values()) and any(c.max() > 1 for c in channels.values()):
        attributes |= {name: part.astype(np.uint8) for name, part in channels.items()}
    wanted = "a face's number of corners, then their vertex numbers"
    polygons, coloured = parse_block(_faces, rows[end:], numbers[end:], wanted)
    faces = triangulate(polygons, values[:, :3])
    layout = {"faces": faces, "lines": rows[end:]}
    metadata = {"off": layout, "comments": comments, "extras": ["the faces' colours"] * coloured}
    return Cloud(values[:, :3], attributes, faces, metadata)


def _faces(lines: Sequence[str]) -> tuple[Ragged, bool]:
    """Return the polygons, and whether colours follow them."""
    rows = parse_ragged(lines)
    lengths = rows.values[rows.starts]
    if not ((lengths >= 0) & (lengths < rows.lengths) & (lengths == np.rint(lengths))).all():
        raise ValueError("a face has fewer corners than it claims")
    polygons = Ragged(lengths.astype(np.int64), rows.values[runs(rows.starts + 1, lengths)])
    return polygons, bool((rows.lengths > lengths + 1).any())


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    lost: list[str] = []
    attributes = translated(cloud, "off", 255, lost)
    if cloud.metadata.get("format") != "off" and attributes.keys() >= set(COLOUR):
        attributes.setdefault("alpha", np.full(len(cloud), 255, np.uint8))  # readers expect four channels
    parts = {
        "N": take(attributes, NORMAL),
        "C": take(attributes, (*COLOUR, "alpha") if "alpha" in attributes else COLOUR),
        "ST": take(attributes, "st"),
    }
    present = {letters: values for letters, values in parts.items() if values is not None}
    layout = cloud.metadata.get("off")
    lost += named(attributes)
    if layout and layout["faces"] is cloud.faces:
        faces = layout["lines"]
    else:
        lost += cloud.metadata["extras"] if layout else []
        faces = [] if cloud.faces is None else [f"3 {row}" for row in number_rows(np.asarray(cloud.faces))]
    write_lines(stream, ["".join(reversed(present)) + "OFF", f"{len(cloud)} {len(faces)} 0"])
    write_lines(
        stream, map(" ".join, zip(*map(number_rows, (spatial(cloud), *present.values())), strict=True))
    )
    write_lines(stream, faces)
    # Comments go last, because several readers stumble over them near the header.
    write_lines(stream, (f"# {line}" for line in comment_lines(cloud)))
    return lost
