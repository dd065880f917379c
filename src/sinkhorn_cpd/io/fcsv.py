"""3D Slicer's older landmark lists (.fcsv). Points are read as LPS, whichever system they are stored in."""

import csv
import io
import re
from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Cloud
from ..errors import InputError
from .attributes import named, unheld
from .columns import read_lines, spatial, write_lines
from .labels import label_column
from .markups import SIGNS
from .text.dialect import Dialect, is_blank

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_HEAD = ["# Markups fiducial file version = 5.0", "# CoordinateSystem = LPS", f"# columns = {_COLUMNS}"]
_SYSTEMS = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
_SETTING = re.compile(r'\s*"?#\s*(\w+)\s*=\s*(.*?)[\s,;"]*')
_STATUS, _UNPLACED = (
    14,
    ("0", "1", "3"),
)  # Slicer 5 adds a column without a name, which says whether a point is placed


def read(path: Path) -> Cloud:
    with read_lines(path) as stream:
        lines = [(number, line.rstrip("\n")) for number, line in enumerate(stream, 1) if not is_blank(line)]
    head = [line for _, line in lines if line.lstrip(' "').startswith("#")]
    settings = {found[1].lower(): found[2] for line in head if (found := _SETTING.fullmatch(line))}
    names = [name.strip().lower() for name in settings.get("columns", _COLUMNS).split(",")]
    # Slicer wrote RAS before its files said so.
    if (system := _SYSTEMS.get(settings.get("coordinatesystem", "RAS").upper())) is None:
        raise InputError(f"the CoordinateSystem must be LPS or RAS, not {settings['coordinatesystem']!r:.40}")
    if not set(names) >= {"x", "y", "z"}:
        raise InputError(
            f"the columns must include x, y and z, with commas between: {settings['columns']!r:.80}"
        )
    axes, dialect, marks = [names.index(axis) for axis in "xyz"], Dialect(","), set(head)
    rows, points = [], []
    for number, line in lines:
        if line in marks:
            continue
        rows.append(cells := dialect.split(line))
        point = [dialect.number(cells[at]) if at < len(cells) else None for at in axes]
        if None in point or len(cells) > _STATUS + 2:
            raise InputError(f"line {number}: expected {','.join(names)}, but found {line[:60]!r}")
        points.append([np.nan] * 3 if "".join(cells[_STATUS : _STATUS + 1]) in _UNPLACED else point)
    if not rows:
        raise InputError("the list has no points")
    label = names.index("label") if "label" in names else 0
    labels = np.array(["".join(cells[label : label + 1]) for cells in rows], object)
    layout = {"head": head, "rows": rows, "axes": axes, "label": label, "system": system}
    metadata = {"fcsv": layout, "space": "LPS", "extras": ["the landmarks' descriptions and settings"]}
    return Cloud(np.array(points) * SIGNS[system] + 0.0, {"label": labels}, metadata=metadata)


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    layout = cloud.metadata.get("fcsv")
    if layout is None or len(layout["rows"]) != len(cloud):
        fresh = [f"{row},0,0,0,0,0,0,1,1,1,0,{row},,".split(",") for row in range(1, len(cloud) + 1)]
        layout = {"head": _HEAD, "rows": fresh, "axes": [1, 2, 3], "label": 11, "system": "LPS"}
    column, text = label_column(cloud), io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    for row, point in enumerate((spatial(cloud) * SIGNS[layout["system"]] + 0.0).tolist()):
        cells = dict(enumerate(layout["rows"][row]))
        if column is not None:
            cells[layout["label"]] = " ".join(str(cloud.attributes[column][row]).splitlines())
        placed = np.isfinite(point).all()
        cells |= dict(zip(layout["axes"], map(repr, point if placed else [0] * 3), strict=True))
        if not placed and cells.get(_STATUS) not in _UNPLACED:
            cells |= {_STATUS: "0", _STATUS + 1: "0"}
        table.writerow(cells.get(at, "") for at in range(max(cells) + 1))
    write_lines(stream, [*layout["head"], *text.getvalue().split("\n")[:-1]])
    return unheld(cloud, "faces", "comments") + named(name for name in cloud.attributes if name != column)
