"""Write a table: in the layout it came in, or else in the usual one for the extension."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..attributes import COLOUR, NORMAL, named, single_columns, translated, unheld
from ..columns import blocks, comment_lines, spatial, write_lines
from ..crs import system
from ..numerals import number_rows
from ..spreadsheets import escaped
from .dialect import Dialect, is_comment

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Formats without a header: only these columns may follow x, y and z.
_FIXED = {".pts": (("intensity",), COLOUR), ".xyzn": (NORMAL,), ".xyzrgb": (COLOUR,)}


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    if cloud.points.shape[1] > 3:
        raise InputError(
            f"text holds 2-D or 3-D points, not {cloud.points.shape[1]}-D ones; write .npy instead"
        )
    lost = unheld(cloud, "faces")
    if keeps_layout(cloud, suffix):
        kept = cloud.metadata["text"]
        dialect, (above, columns) = kept["layout"].dialect, _as_before(cloud, kept)
    else:
        dialect = Dialect(_SEPARATORS.get(suffix))
        above, columns = _afresh(cloud, suffix, dialect, lost)
    write_lines(stream, above)
    write_lines(stream, _rows(columns, dialect))
    return lost


def keeps_layout(cloud: Cloud, suffix: str) -> bool:
    """Return whether the cloud will be written with the header and the columns that it was read from."""
    kept = cloud.metadata.get("text")
    return bool(
        kept
        and kept["suffix"] == suffix
        and list(cloud.attributes) == list(kept["names"].values())
        and cloud.points.shape[1] == len(kept["axes"])
        and all(np.ndim(values) == 1 for values in cloud.attributes.values())
    )


def _as_before(cloud: Cloud, kept: dict) -> tuple[list[str], list[Array]]:
    layout = kept["layout"]
    above = [str(len(cloud)) if at in kept["counters"] else line for at, line in enumerate(layout.above)]
    places = dict(zip(kept["axes"], cloud.points.T, strict=True))
    places |= {at: np.asarray(cloud.attributes[name]) for at, name in kept["names"].items()}
    empty = np.full(len(cloud), "", object)
    columns = [places.get(at, empty) for at in range(max(len(layout.kinds), max(places) + 1))]
    return [f"# {line}" for line in kept["between"]] + above, columns


def _afresh(cloud: Cloud, suffix: str, dialect: Dialect, lost: list[str]) -> tuple[list[str], list[Array]]:
    if suffix in _FIXED:
        attributes = single_columns(translated(cloud, "", 1 if suffix == ".xyzrgb" else 255, lost))
        attributes = {
            "intensity" if name.lower() == "intensity" else name: v for name, v in attributes.items()
        }
        groups = [group for group in _FIXED[suffix] if all(name in attributes for name in group)]
        columns = [*spatial(cloud).T, *(attributes.pop(name) for group in groups for name in group)]
        if suffix == ".pts" and groups == [COLOUR]:
            columns.insert(3, np.zeros(len(cloud), np.uint8))  # readers look for colours after an intensity
        lost += named(attributes) + unheld(cloud, "comments")
        return [str(len(cloud))] * (suffix == ".pts"), columns
    own = system(cloud.metadata.get("crs"))
    axes = ("longitude", "latitude", "z") if own and own.unit is None else "xyz"
    table = dict(zip(axes, cloud.points.T, strict=False)) | single_columns(translated(cloud, "text"))
    header = (dialect.separator or " ").join(_text(name, dialect) for name in table)
    if dialect.separator:  # spreadsheets and data frames want the header on the first line
        lost += unheld(cloud, "comments")
        return [header], list(table.values())
    above = [*comment_lines(cloud), *[header] * bool(cloud.attributes or axes != "xyz")]
    return [f"# {line}" for line in above], list(table.values())


def _rows(columns: list[Array], dialect: Dialect) -> Iterator[str]:
    for rows in blocks(len(columns[0])):
        cells = [_cells(values[rows], dialect) for values in columns]
        yield from map((dialect.separator or " ").join, zip(*cells, strict=True))


def _cells(values: Array, dialect: Dialect) -> list[str]:
    if values.dtype.kind not in "biuf":
        return [_text(str(cell), dialect) for cell in values.tolist()]
    cells = list(number_rows(values.astype(np.uint8) if values.dtype == bool else values))
    if dialect.decimal == "." or values.dtype.kind != "f":
        return cells
    form = '"{}"' if dialect.separator == "," else "{}"
    return [form.format(cell.replace(".", ",")) for cell in cells]


def _text(cell: str, dialect: Dialect) -> str:
    cell = escaped(re.sub(r"[\r\n]+", " ", cell))
    splits = dialect.separator in cell if dialect.separator else len(cell.split()) != 1
    return '"' + cell.replace('"', '""') + '"' if splits or '"' in cell or is_comment(cell) else cell
