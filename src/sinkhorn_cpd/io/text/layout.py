"""Find the title, the header and the meaning of each column from the top of a text file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...errors import InputError
from ..axes import Choice, are_generic, chosen_axes, likely_axes, names_an_id, plain_axes
from .dialect import MISSING, Dialect, find_dialect, is_blank, is_comment

INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")
_SAMPLE = 200  # rows that decide the layout; every other row is checked against it
_Finder = Callable[[list[str]], list[int]]


@dataclass(frozen=True)
class Layout:
    """The shape of a table.

    Attributes:
        above: The lines before the first row, as they stand.
        names: Each column's name; empty without a header.
        kinds: For each column "i" (integers), "f" (numbers) or "O" (text).
        axes: The columns of x, y and perhaps z, or none if neither a header nor the caller names them.
    """

    dialect: Dialect
    above: list[str]
    header: int | None
    names: list[str]
    kinds: list[str]
    axes: list[int]


def find_layout(lines: list[str], choice: Choice = ()) -> Layout:
    if binary := [number for number, line in enumerate(lines, 1) if "\0" in line]:
        raise InputError(
            f"line {binary[0]}: this is not UTF-8 text; if it is a table, save it as CSV in UTF-8"
        )
    content = [line for line in lines if not is_blank(line) and not is_comment(line)]
    if not content:
        raise InputError("the file has no rows")
    named_axes = partial(likely_axes, choice=choice)
    dialect, rows = find_dialect(
        content[: _SAMPLE // 2] + content[_SAMPLE // 2 :][-_SAMPLE // 2 :], named_axes
    )
    rows = rows[1:] if len(rows) > 1 and named_axes(rows[0]) and not named_axes(rows[1]) else rows
    kinds = [_kind(column, dialect) for column in zip(*rows, strict=True)]
    first = _first_row(lines, dialect, kinds, rows, named_axes)
    above = [line.rstrip("\n") for line in lines[:first]]
    header, names = _find_header(above, dialect, len(kinds), named_axes)
    for at in range(header + 1, first) if named_axes(names) and header is not None else ():
        cells = list(filter(None, dialect.split(above[at])))
        if not is_comment(above[at]) and len(cells) > 1 and any(map(dialect.is_number, cells)):
            above = above[:at]  # below the header, a line with a number is a row, however damaged
            break
    kinds += ["O"] * (len(names) - len(kinds))
    if choice:
        axes = chosen_axes(names or [""] * len(kinds), choice)
    else:
        axes = [] if are_generic(names) else plain_axes(names, kinds)
    return Layout(
        dialect, above, header, names, ["f" if at in axes else kind for at, kind in enumerate(kinds)], axes
    )


def _kind(cells: tuple[str, ...], dialect: Dialect) -> str:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    # Either decimal mark counts here, so that a column in the wrong one is refused, not passed over.
    numbers = [cell for cell in filled if Dialect(None).is_number(cell) or Dialect(None, ",").is_number(cell)]
    if not numbers or 2 * len(numbers) < len(filled):
        return "O"
    return "i" if all(cell.lstrip("+-").isdecimal() for cell in numbers) else "f"


def _first_row(
    lines: list[str], dialect: Dialect, kinds: list[str], rows: list[list[str]], named_axes: _Finder
) -> int:
    """Return the index of the first line that is a row of the table, even a damaged one."""
    numeric = [at for at, kind in enumerate(kinds) if kind != "O"]
    named: list[int] = []
    for index, line in enumerate(lines):
        if is_blank(line) or is_comment(line):
            continue
        cells = dialect.split(line)
        filled = [cell for cell in cells if cell]
        numbers = list(filter(dialect.is_number, filled))
        if named and all(at < len(cells) and dialect.is_number(cells[at]) for at in named):
            return index
        if (axes := named_axes(cells)) and set(axes) <= set(numeric):
            named = axes  # other names may be numbers: x,y,z,450
            continue
        # pandas names its columns 0, 1, 2 unless told otherwise.
        counting = filled == list(map(str, range(len(filled)))) and dialect.separator == ","
        if counting and len(rows) > 2 and not any(INTEGER.fullmatch(row[-1]) for row in rows[1:]):
            continue
        # A row of units has words, and nothing where the numbers go.
        values = [dialect.number(cells[at]) if at < len(cells) else None for at in numeric]
        if numbers and None not in values:
            return index
        # Dashes alone are a rule, or units that do not apply.
        if (
            set(filled) - {"-"}
            and all(cell.lower() in MISSING for cell in filled)
            and len(cells) == len(kinds)
        ):
            return index
        fractions = sum(not INTEGER.fullmatch(cell) and dialect.decimal in cell for cell in numbers)
        if len(numbers) >= 2 and (
            len(numbers) == len(filled) or (fractions and len(numbers) >= len(numeric) - 1)
        ):
            return index
        if len(cells) == len(kinds) and len(numbers) >= max(len(numeric) - 1, 2):
            return index
    return lines.index(next(line for line in lines if dialect.split(line) == rows[0]))


def _find_header(
    above: list[str], dialect: Dialect, width: int, named_axes: _Finder
) -> tuple[int | None, list[str]]:
    """Return the line that names the columns, and the names: the nearest to name x and y, else the last."""
    fallback: tuple[int | None, list[str]] = (None, [])
    for index in reversed(range(len(above))):
        line = re.sub(r"^ *(?:#+|//|%) *(?:(?:columns|fields) *:)?", "", above[index], flags=re.IGNORECASE)
        spaced = re.sub(r"\s+(?=[(\[][^()\[\]]{0,20}[)\]])", "", line)
        splits = [dialect.split(line if dialect.separator else spaced)]
        splits += [Dialect(other).split(line if other else spaced) for other in (",", ";", "\t", None)]
        own, bare = splits[0], not is_comment(above[index])
        for names in splits:
            named = len(names) - next((at for at, name in enumerate(reversed(names)) if name), 0)
            if (named <= width <= len(names) or (bare and width < named == len(own))) and named_axes(names):
                return index, names + [""] * (width - len(names))
        if bare and len(own) < width and named_axes(own):
            # Columns may go unnamed after "x y z", but an id before them or decimal commas would shift all.
            raise InputError(
                f"line {index + 1}: the header names {len(own)} columns, but the rows have {width};"
                " name every column, and quote numbers that have decimal commas"
            )
        if fallback[0] is None and (names := _as_names(splits, width, bare, dialect)):
            fallback = (index, names)
    return fallback


def _as_names(splits: list[list[str]], width: int, bare: bool, dialect: Dialect) -> list[str]:
    """Return a line's cells if it has one for each column. A comment of that many words is no header yet."""
    for names in splits:
        cut = names is splits[0] and dialect.separator
        if len(names) == width - 1 > 2 and cut and bare and all(names):  # R gives the row names no name
            return ["", *names]
        if len(names) == width and sum(map(bool, names)) > (1 if cut else width - 1):
            worded = not any(map(dialect.is_number, names))
            if (bare and cut) or (worded and (cut or names_an_id(names[0]) or (bare and names is splits[0]))):
                return names
    return []
