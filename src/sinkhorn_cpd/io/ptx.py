"""Leica's PTX, read only: every scan, in the file's common frame."""

from itertools import islice
from pathlib import Path

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import COLOUR, holds
from .columns import BLOCK, blocks, read_lines
from .numerals import parse_columns

_HEADER = 10  # lines: the grid's two sizes, the scanner's place and three axes, and a matrix


@np.errstate(all="ignore")
def read(path: Path) -> Cloud:
    scans = []
    with read_lines(path) as stream:
        lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        while header := list(islice(lines, _HEADER)):
            sizes = [line.strip() for _, line in header[:2]]
            if len(header) < _HEADER or not all(size.isdecimal() and len(size) < 10 for size in sizes):
                raise InputError(
                    f"line {header[0][0]}: a scan starts with two sizes and eight lines of its pose"
                )
            pose, count = _numbers(header[6:], 4), int(sizes[0]) * int(sizes[1])  # it acts on row vectors
            if not np.allclose(pose[:, 3], [0, 0, 0, 1]):
                raise InputError(f"line {header[6][0]}: the last column of the matrix must be 0 0 0 1")
            parts, width = [], 0
            for rows in blocks(count, BLOCK):
                if len(block := list(islice(lines, rows.stop - rows.start))) < rows.stop - rows.start:
                    raise InputError(
                        f"the file ends after {rows.start + len(block)} of a scan's {count} points"
                    )
                parts.append(_points(block))
                width = max(width, parts[-1].shape[1])
            values = _stacked(parts, width or 4)
            missing = ~values[:, :3].any(axis=1, keepdims=True)  # rows without a return keep their place
            values[:, :3] = np.where(missing, np.nan, values[:, :3] @ pose[:3, :3] + pose[3, :3])
            scans.append(values)
    if not scans:
        raise InputError("the file holds no scan")
    values = _stacked(scans, max(scan.shape[1] for scan in scans))
    attributes = {
        name: column.astype(np.uint8) if name in COLOUR and holds("u1", column) else column.copy()
        for name, column in zip(("intensity", *COLOUR), values[:, 3:].T, strict=False)
    }
    if len(scans) > 1:
        attributes["scan"] = np.repeat(np.arange(len(scans), dtype=np.int32), list(map(len, scans)))
    return Cloud(values[:, :3], attributes)


def _numbers(lines: list[tuple[int, str]], width: int) -> Array:
    return parse_columns([line for _, line in lines], [number for number, _ in lines], width)


def _points(lines: list[tuple[int, str]]) -> Array:
    """Some programs leave the colours off the rows that have no return."""
    widths = [len(line.split()) for _, line in lines]
    if odd := [at for at, width in enumerate(widths) if width not in (4, 7)]:
        number, line = lines[odd[0]]
        raise InputError(
            f"line {number}: expected x y z intensity, perhaps with a colour: {line.strip()[:60]!r}"
        )
    return _numbers([(number, line.rstrip() + " 0 0 0") for number, line in lines], max(widths))


def _stacked(parts: list[Array], width: int) -> Array:
    return np.vstack([np.empty((0, width)), *(np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in parts)])
