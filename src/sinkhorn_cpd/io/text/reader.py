"""Read a table in blocks: by `np.loadtxt` where a block is clean, and cell by cell where it is not."""

import re
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..axes import Choice, declared
from ..columns import BLOCK, interleave, read_lines
from ..spreadsheets import unescaped
from .dialect import Dialect, is_blank, is_comment
from .layout import INTEGER, Layout, find_layout
from .meaning import attribute_names, check_last_rows, guess_axes

_TOP = 1000  # lines searched for the layout
_LONGEST_LINE = 100_000
_LINES_IN_A_CELL = 50
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*+$')


@dataclass
class _Notes:
    """What stood between the rows."""

    comments: list[str] = field(default_factory=list)
    marked: list[tuple[int, str]] = field(default_factory=list)  # comment lines, with their numbers
    counts: list[int] = field(default_factory=list)
    text: dict[int, InputError] = field(default_factory=dict)  # column -> its first cell that is no number
    footer: InputError | None = None


def read(path: Path, choice: Choice = ()) -> Cloud:
    notes, suffix = _Notes(), Path(path.name.lower().removesuffix(".gz")).suffix
    with read_lines(path) as stream:
        top: list[str] = []
        while more := _next_rows(stream, _TOP):
            top += more
            if not all(is_blank(line) or is_comment(line) for line in more):
                break
        layout = find_layout(top, choice)
        start = len(layout.above)
        parts = []
        for block in chain([top[start:]], iter(partial(_next_rows, stream, BLOCK), [])):
            parts.append(_clean(block, layout, notes) or _by_cell(block, start + 1, layout, notes))
            start += len(block)
    columns = [_join(list(pieces)) for pieces in zip(*parts, strict=True)]
    axes = layout.axes or guess_axes(columns, layout)
    for axis in axes:
        if axis in notes.text:
            raise notes.text[axis]
    below = 0 if layout.header is None else layout.header + 1
    for number, line in [*enumerate(layout.above[below:], below + 1), *notes.marked]:
        _check_comment(number, line, layout, axes)
    check_last_rows(columns, axes)
    count = len(columns[0])
    titles = {at: line for at, line in enumerate(layout.above) if at != layout.header and not is_blank(line)}
    counters = {at: int(line.strip()) for at, line in titles.items() if INTEGER.fullmatch(line.strip())}
    claimed = sum(counters.values()) + sum(notes.counts)
    if claimed > count and (notes.counts or (counters and suffix == ".pts")):
        raise InputError(f"line {start}: the file ends after {count} of the {claimed} points that it claims")
    counters = counters if claimed == count else {}
    names = attribute_names(columns, axes, layout, suffix)
    comments = [line.lstrip("#/% ") for at, line in titles.items() if at not in counters] + notes.comments
    kept = {
        "layout": layout,
        "axes": axes,
        "names": names,
        "counters": list(counters),
        "between": notes.comments,
    }
    metadata: dict[str, Any] = {"text": kept | {"suffix": suffix}, "comments": comments}
    metadata |= declared([layout.names[axis] for axis in axes]) if layout.names else {}
    attributes = {name: columns[at] for at, name in names.items()}
    return Cloud(interleave([columns[axis] for axis in axes]), attributes, metadata=metadata)


def _next_rows(stream: IO[str], count: int) -> list[str]:
    """Read lines. A quoted cell that holds line breaks is joined, and blank lines keep the count."""
    lines = list(islice(stream, count))
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"this is not a table: a line has more than {_LONGEST_LINE:,} characters")
    for at, line in enumerate(lines) if '"' in "".join(lines) else ():
        if line.count('"') % 2 and _OPEN_QUOTE.search(line) and not is_comment(line):
            lines += islice(stream, max(at + _LINES_IN_A_CELL - len(lines), 0))
            ahead = range(at + 1, min(at + _LINES_IN_A_CELL, len(lines)))
            end = next((later + 1 for later in ahead if lines[later].count('"') % 2), 0)
            if end and not _OPEN_QUOTE.search(lines[end - 1].rstrip().removesuffix('"')):
                lines[at:end] = ["".join(lines[at:end]).replace("\n", " ").rstrip()] + [""] * (end - at - 1)
    return lines


def _clean(block: list[str], layout: Layout, notes: _Notes) -> list[Array] | None:
    """Return the columns, and an empty one for surplus text, or None if any line needs a closer look."""
    dialect, kinds = layout.dialect, layout.kinds
    text = "".join(block)
    if notes.footer or is_blank(block[0]) or any(mark in text for mark in ('"', "#", "//", "%", "'")):
        return None
    if dialect.decimal == ",":
        if "." in text or "O" in kinds or dialect.separator == ",":
            return None
        block = text.replace(",", ".").split("\n")
    # Integers are read as text, to keep ids like 007 and 19-digit times.
    types = [("", {"f": "f8", "i": "S21", "O": "O"}[kind]) for kind in kinds]
    try:
        records = np.loadtxt(block, types, delimiter=dialect.separator, comments=None, ndmin=1)
        columns = []
        for name, kind in zip(records.dtype.names or (), kinds, strict=True):
            values = records[name]
            if kind == "i":
                cells = np.strings.strip(values)
                digits = np.strings.lstrip(cells, b"+-")
                if (np.strings.startswith(digits, b"0") & (digits != b"0")).any() or "_" in text:
                    return None
                values = cells.astype(np.int64)
            columns.append(np.array([cell.strip() for cell in values], object) if kind == "O" else values)
    except (ValueError, OverflowError):
        return None
    return [*columns, np.full(len(records), "", object)]


def _by_cell(block: list[str], first: int, layout: Layout, notes: _Notes) -> list[Array]:
    dialect, kinds = layout.dialect, layout.kinds
    width = len(kinds)
    needed = 1 + max((at for at, kind in enumerate(kinds) if kind != "O"), default=0)
    header = None if layout.header is None else layout.above[layout.header].strip()
    rows, numbers = [], []
    for number, line in enumerate(block, first):
        if is_blank(line) or line.strip() == header:
            continue
        if is_comment(line):
            notes.comments.append(line.strip().lstrip("#/% "))
            notes.marked.append((number, line))
            continue
        cells = dialect.split(line)
        filled = [cell for cell in cells if cell]
        if (
            len(cells) == 1
            and INTEGER.fullmatch(cells[0])
            and any(INTEGER.fullmatch(above.strip()) for above in layout.above)
        ):
            notes.counts.append(int(cells[0]))
            continue
        surplus = [cell for cell in cells[width:] if cell]
        worded = line.lstrip(' \t"')[:1].isalpha() and sum(map(dialect.is_number, filled)) < 2
        shifted = surplus and kinds[-1] != "O" and dialect.is_number(surplus[0])
        if len(cells) < needed or shifted or (worded and dialect.number(cells[needed - 1]) is None):
            error = InputError(
                f"line {number}: expected a row of {width} columns, but found {line.strip()[:60]!r}"
            )
            if not worded:
                raise notes.footer or error
            # Words may close a table, but not interrupt it.
            notes.footer = notes.footer or error
            notes.comments.append(line.strip())
            continue
        if notes.footer:
            raise notes.footer
        cells = cells[:width] + [""] * (width - len(cells)) + [""]
        at = width - 1 if kinds[-1] == "O" else width
        cells[at] = (dialect.separator or " ").join([cells[at]] * (at < width) + surplus)
        rows.append(cells)
        numbers.append(number)
    columns = []
    for at, kind in enumerate([*kinds, "O"]):
        cells = [row[at] for row in rows]
        values = [] if kind == "O" else [dialect.number(cell) for cell in cells]
        if None in values:
            row = values.index(None)
            message = f"line {numbers[row]}, column {at + 1}: {cells[row][:40]!r} is not a number"
            if any(Dialect(None, mark).is_number(cells[row]) for mark in ".,"):
                message += f" with the decimal mark {dialect.decimal!r} of the other rows"
            notes.text.setdefault(at, InputError(message))
        padded = kind == "i" and any(cell.isdecimal() and not INTEGER.fullmatch(cell) for cell in cells)
        if kind == "O" or None in values or padded:
            plain = list(map(unescaped, cells))
            columns.append(np.array(plain, object))
        elif kind == "i" and all(INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 for cell in cells):
            columns.append(np.array(list(map(int, cells)), np.int64))
        else:
            columns.append(np.array(values, np.float64))
    return columns


def _join(pieces: list[Array]) -> Array:
    if any(piece.dtype == object for piece in pieces):
        pieces = [piece if piece.dtype == object else piece.astype(str).astype(object) for piece in pieces]
    return np.concatenate(pieces)


def _check_comment(number: int, line: str, layout: Layout, axes: list[int]) -> None:
    """Refuse a comment that may as well be a row whose label starts with the mark, as in "#3 bolt"."""
    dialect, cells = layout.dialect, layout.dialect.split(line)
    if 0 in axes or not is_comment(line) or not cells[0].strip("#/%"):
        return
    if dialect.separator is None and len(cells) > len(layout.kinds):
        cells = cells[:1] + cells[len(cells) - len(layout.kinds) + 1 :]
    if all(at < len(cells) and dialect.is_number(cells[at]) for at in axes):
        raise InputError(
            f"line {number}: {line.strip()[:60]!r} may be a comment or a point; delete the line, or put its"
            " label in double quotes"
        )
