"""STL, binary and ASCII: three points for each triangle, in the file's order."""

import re
from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import unheld
from .columns import over_blocks, read_lines, single_rounding, spatial, write_lines
from .numerals import number_rows, parse_columns

_TITLE = 80
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("tag", "<u2")])
_ASCII_FACET = "facet normal {}\n outer loop\n  vertex {}\n  vertex {}\n  vertex {}\n endloop\nendfacet"


def read(path: Path) -> Cloud:
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(_TITLE + 4)
        count = int.from_bytes(start[_TITLE:], "little")
        spare = size - len(start) - count * _FACET.itemsize
        # Binary files may start with "solid" too, but their count has a zero byte or fits their size.
        if (
            (spare or size < _TITLE + 4)
            and b"\0" not in start
            and re.match(rb"(\xef\xbb\xbf)?\s*solid", start, re.IGNORECASE)
        ):
            return _read_ascii(path)
        if len(start) < _TITLE + 4 or not 0 <= spare < _FACET.itemsize:
            raise InputError(
                f"byte {_TITLE}: the header claims {count} triangles, but the file has {size} bytes"
            )
        facets = np.fromfile(stream, _FACET, count)
    title = start[:_TITLE].decode("utf-8", "surrogateescape").strip("\0 ")
    with np.errstate(invalid="ignore"):
        points = facets["corners"].astype(np.float64).reshape(-1, 3)
    extras = ["the triangles' colours"] * bool(facets["tag"].any())
    layout = {"title": start[:_TITLE], "tags": facets["tag"].copy()}
    return _mesh(points, stl=layout, single=True, comments=[title] * bool(title), extras=extras)


def _read_ascii(path: Path) -> Cloud:
    rows: list[str] = []
    numbers, solids = [], []
    keyword = ""
    with read_lines(path) as stream:
        for number, line in enumerate(stream, 1):
            if not (words := line.split()):
                continue
            keyword = words[0].lower()
            if keyword == "vertex":
                rows.append(line)
                numbers.append(number)
            elif keyword == "solid":
                solids.append((" ".join(words[1:]).replace("\0", ""), len(rows) // 3))
            elif (
                keyword not in ("facet", "outer", "endloop", "endfacet", "endsolid", "color") or len(rows) % 3
            ):
                raise InputError(
                    f"line {number}: expected the next part of a triangle, not {line.strip()[:60]!r}"
                )
    if keyword not in ("endsolid", "endfacet") or not solids:
        raise InputError(f'line {number}: the file ends before "endsolid"')
    layout = {"solids": solids, "count": len(rows) // 3}
    return _mesh(
        parse_columns(rows, numbers, 3, skip=1), stl=layout, comments=[name for name, _ in solids if name]
    )


def _mesh(points: Array, **metadata: object) -> Cloud:
    return Cloud(points, faces=np.arange(len(points)).reshape(-1, 3), metadata=metadata)


def _normals(corners: Array) -> Array:
    with np.errstate(all="ignore"):
        (ux, uy, uz), (vx, vy, vz) = (
            [corners[:, end, k] - corners[:, 0, k] for k in range(3)] for end in (1, 2)
        )
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = np.sqrt(x * x + y * y + z * z)
        return np.divide([x, y, z], length, out=np.zeros((3, len(x))), where=length > 0).T


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    if cloud.faces is None:
        raise InputError("STL holds only triangles, and this cloud has none; write .ply instead")
    points = spatial(cloud)
    faces = np.asarray(cloud.faces)
    layout = cloud.metadata.get("stl", {})
    lost = unheld(cloud, "attributes") + ([] if layout else unheld(cloud, "comments"))
    used = np.zeros(len(points), bool)
    used[faces] = True
    if not used.all():
        lost.append("the points that are in no triangle")
    if "solids" not in layout and not single_rounding(points):
        facets = np.empty(len(faces), _FACET)

        def fill(rows: slice) -> None:
            facets["corners"][rows] = corners = points.take(faces[rows], axis=0)
            facets["normal"][rows] = _normals(corners)

        over_blocks(fill, len(faces))
        facets["tag"] = layout["tags"] if len(layout.get("tags", ())) == len(facets) else 0
        stream.writelines(
            [layout.get("title", bytes(_TITLE)), len(facets).to_bytes(4, "little"), facets.data]
        )
        return lost
    # Only the ASCII form keeps more digits than float32.
    corners = points[faces]
    normals = _normals(corners)
    title = " ".join(cloud.metadata.get("comments", ())).replace("\0", "") if "tags" in layout else ""
    solids = layout["solids"] if layout.get("count") == len(corners) else [(" ".join(title.split()), 0)]
    for (name, start), (_, end) in zip(solids, [*solids[1:], ("", len(corners))], strict=True):
        parts = (number_rows(part[start:end]) for part in (normals, *corners.transpose(1, 0, 2)))
        write_lines(stream, [f"solid {name}"])
        write_lines(stream, map(_ASCII_FACET.format, *parts))
        write_lines(stream, [f"endsolid {name}"])
    return lost + (cloud.metadata["extras"] if "tags" in layout else [])
