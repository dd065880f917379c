"""Read a table in blocks: by `np.loadtxt` where a block is clean, and cell by cell where it is not."""

import re
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..attributes import COLOUR, NORMAL, holds
from ..columns import BLOCK, interleave, read_lines
from .dialect import FORMULA, Dialect, is_blank, is_comment
from .layout import INTEGER, Layout, find_layout, names_an_id

_TOP = 1000  # lines searched for the layout
_LONGEST_LINE = 100_000
_LINES_IN_A_CELL = 50
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*+$')
_NAME_THEM = "add a header line that names the columns, such as id,x,y,z"


@dataclass
class _Notes:
    """What stood between the rows."""

    comments: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    text: dict[int, InputError] = field(default_factory=dict)  # column -> its first cell that is no number
    footer: InputError | None = None


def read(path: Path) -> Cloud:
    notes = _Notes()
    with read_lines(path) as stream:
        top: list[str] = []
        while more := _next_rows(stream, _TOP):
            top += more
            if not all(is_blank(line) or is_comment(line) for line in more):
                break
        layout = find_layout(top)
        start = len(layout.above)
        parts = []
        for block in chain([top[start:]], iter(partial(_next_rows, stream, BLOCK), [])):
            parts.append(_clean(block, layout, notes) or _by_cell(block, start + 1, layout, notes))
            start += len(block)
    columns = [_join(list(pieces)) for pieces in zip(*parts, strict=True)]
    axes = layout.axes or _guess_axes(columns, layout)
    for axis in axes:
        if axis in notes.text:
            raise notes.text[axis]
    count = len(columns[0])
    titles = {at: line for at, line in enumerate(layout.above) if at != layout.header and not is_blank(line)}
    counters = {at: int(line.strip()) for at, line in titles.items() if INTEGER.fullmatch(line.strip())}
    claimed = sum(counters.values()) + sum(notes.counts)
    if claimed > count and (notes.counts or (counters and path.suffix.lower() == ".pts")):
        raise InputError(f"line {start}: the file ends after {count} of the {claimed} points that it claims")
    counters = counters if claimed == count else {}
    names = _attribute_names(columns, axes, layout, path.suffix.lower())
    comments = [line.lstrip("#/% ") for at, line in titles.items() if at not in counters] + notes.comments
    kept = {
        "layout": layout,
        "axes": axes,
        "names": names,
        "counters": list(counters),
        "between": notes.comments,
    }
    metadata = {"text": kept | {"suffix": path.suffix.lower()}, "comments": comments}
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
            plain = [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]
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


def _guess_axes(columns: list[Array], layout: Layout) -> list[int]:
    """Take the first numeric columns, unless the very first numbers the rows."""
    numeric = [at for at, kind in enumerate(layout.kinds) if kind != "O"]
    if len(numeric) < 2:
        raise InputError(f"line {len(layout.above) + 1}: a point needs two or three columns of numbers")
    lead, kinds = columns[numeric[0]], [layout.kinds[at] for at in numeric]
    line = f"line {len(layout.above) + 1}: column {numeric[0] + 1} may be an id or x; {_NAME_THEM}"
    if len(numeric) > 2 and numeric[1] > numeric[0] + 1 and kinds[0] == "i":  # a number, a name, the point
        numeric = numeric[1:]
    elif len(numeric) > 2 and (kinds[0] == "i" or lead.dtype == object) and lead.dtype.kind != "f":
        counts = lead.dtype != object and len(lead) > 4 and (np.diff(lead) == 1).all()
        unlike = kinds[1:3] == ["f", "f"]
        if layout.names and names_an_id(layout.names[numeric[0]]):
            numeric = numeric[1:]
        elif len(numeric) == 3:
            if unlike and lead.dtype != object and len(lead) > 4 and (lead[1:] > lead[:-1]).all():
                raise InputError(line)
        elif counts or (unlike and len(set(lead.tolist())) == len(lead)):
            numeric = numeric[1:]
        elif unlike and kinds[3] == "f":
            raise InputError(line)
    if numeric[:3][-1] - numeric[0] >= len(numeric[:3]):
        raise InputError(f"line {len(layout.above) + 1}: text stands between the first numbers; {_NAME_THEM}")
    for at in numeric[:3]:
        if columns[at].dtype == object:  # integers padded with zeros, unless the notes know better
            columns[at] = np.array([layout.dialect.number(cell) for cell in columns[at]], np.float64)
    return numeric[:3]


def _attribute_names(columns: list[Array], axes: list[int], layout: Layout, suffix: str) -> dict[int, str]:
    given = dict(enumerate(layout.names))
    rest = [
        at
        for at, values in enumerate(columns)
        if at not in axes and (given.get(at) or values.dtype != object or values.any())
    ]
    if not given:
        after = [at for at in rest if at > max(axes) and columns[at].dtype != object]
        for start in range(len(after) - 2):
            if _are_normals([columns[at] for at in after[start : start + 3]]):
                given = dict(zip(after[start : start + 3], NORMAL, strict=True))
                break
        after = [at for at in after if at not in given]
        if suffix == ".pts" and len(after) in (1, 4):
            given[after.pop(0)] = "intensity"
        if len(after) == 3 and (suffix == ".xyzrgb" or all(holds("u1", columns[at]) for at in after)):
            given |= dict(zip(after, COLOUR, strict=True))
    names: dict[int, str] = {}
    for at in rest:
        name = given.get(at) or f"column_{at + 1}"
        name = name[1:] if name[0] == "'" and FORMULA.match(name) else name
        names[at] = f"{name}_{at + 1}" if name in (*"xyz", *names.values()) else name
    return names


def _are_normals(columns: list[Array]) -> bool:
    """Three unnamed columns are normals if they have unit length, wherever they are set at all."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(sum(values.astype(np.float64) ** 2 for values in columns))
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < 0.02).all())
