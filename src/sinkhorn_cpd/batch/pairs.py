"""The pairs of a batch: listed by the caller, in a CSV, or made of a template and a folder."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..io import PathLike
from ..io.attributes import plain_name
from ..io.columns import read_lines
from ..io.formats import format_name, naming
from ..io.text.dialect import is_blank
from ..jobs.folders import cloud_files
from ..jobs.identity import is_path
from ..jobs.sheets import cell_text

_SEPARATORS = ",;\t| "
_HEADINGS = {
    spelling + ending: column
    for column, spellings in {
        "source": ("source", "src", "moving"),
        "target": ("target", "tgt", "fixed", "reference"),
        "init": ("init", "initial", "guess", "initialguess"),
    }.items()
    for spelling in spellings
    for ending in ("", "file", "path")
}
_TOP = 50  # lines among which the header, or else the first pair, must be

Row = list[str]


class Pair(NamedTuple):
    """What `register` takes under the same names; `init` may also be the path of a transform file."""

    source: Any
    target: Any
    init: Any = None


def as_pairs(pairs: PathLike | Iterable[Any]) -> list[Pair]:
    """Return the pairs of a CSV or of an iterable, with each path absolute."""
    if isinstance(pairs, str | os.PathLike):
        return read_pairs(pairs)
    listed = []
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) not in (2, 3):
            raise InputError(f"pair {index} must be (source, target) or (source, target, init)")
        listed.append(Pair(*(Path(part).absolute() if is_path(part) else part for part in pair)))
    return listed


def pairs_in_folder(template: PathLike, folder: PathLike, move_template: bool = False) -> list[Pair]:
    """Pair each cloud in a folder, as the source, with the template; or as the target if `move_template`."""
    template = Path(template).absolute()
    if not template.is_file():
        raise InputError(f"{template}: there is no such file; give the template first, then the folder")
    real = template.resolve()
    files = [file.absolute() for file in cloud_files(folder) if file.resolve() != real]
    if not files:
        raise InputError(f"{folder}: it holds no cloud but the template")
    return [Pair(template, file) if move_template else Pair(file, template) for file in files]


def read_pairs(path: PathLike) -> list[Pair]:
    """Read a table with the columns source, target and optionally init. Paths start from its folder.

    With no header, the table must have just the source and the target, in that order.
    """
    path = Path(path)
    with naming(path):
        with read_lines(path) as stream:
            lines = stream.readlines()
        if any("\0" in line for line in lines[:_TOP]):
            raise InputError("this is not a list of pairs in UTF-8 text; save it as CSV UTF-8")
        try:
            separator, first, width, columns = _layout(lines)
            rows = _rows(lines[first:], separator)
        except csv.Error as error:
            raise InputError(f"this is not a table: {error}") from error
        folder, pairs = path.absolute().parent, []
        for row in rows:
            cells = {column: row[at] if at < len(row) else "" for column, at in columns.items()}
            if any(cells.values()) and _header(row) is None and not _is_comment(row):
                _check_spare(folder, row, width)
                pairs.append(Pair(**{column: _file(folder, cell) for column, cell in cells.items()}))
        if not pairs:
            raise InputError("it lists no pair")
    return pairs


def _layout(lines: list[str]) -> tuple[str, int, int, dict[str, int]]:
    """Return the separator, the first line that may hold a pair, the width, and each column's place."""
    splits = [
        (separator, index, row)
        for index, line in enumerate(lines[:_TOP])
        for separator in _SEPARATORS
        for row in _rows([line], separator)
    ]
    for separator, index, row in splits:
        if columns := _header(row[1:] if separator == " " and row[0] == "#" else row):
            return separator, index + 1, len(row), columns
    splits = [split for split in splits if not _is_comment(split[2])]
    for separator in _SEPARATORS:
        # A title has one cell. A first row of two that are not files is a header in unknown words.
        rows = [(index, row) for used, index, row in splits if used == separator and sum(map(bool, row)) > 1]
        for index, row in rows[:1]:
            places = [at for at, cell in enumerate(row) if cell]
            if len(places) == 2 and all(format_name(row[at]) for at in places):
                return separator, index, places[1] + 1, {"source": places[0], "target": places[1]}
    raise InputError('it needs a header with the columns "source" and "target", or just two files a row')


def _check_spare(folder: Path, row: Row, width: int) -> None:
    """A file beyond the table's columns is meant as something, such as a first guess."""
    for cell in row[width:]:
        if cell and os.path.isfile(folder / cell):  # noqa: PTH113
            raise InputError(
                f'{cell} is in a column with no heading: begin with the row "source,target,init"'
            )


def _rows(lines: list[str], separator: str) -> list[Row]:
    table = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in table)
    return [row for row in rows if not is_blank("".join(row))]


def _is_comment(row: Row) -> bool:
    """A file's name may start with # too, as long as no space follows."""
    return row[0].startswith(("# ", "```")) or (row[0].startswith("#") and not format_name(row[0]))


def _header(row: Row) -> dict[str, int] | None:
    names = [_HEADINGS.get(plain_name(cell)) for cell in row]
    if not {"source", "target"} <= set(names):
        return None
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"two columns are headed like the {twice[0]}: {', '.join(row)}")
    return {name: at for at, name in enumerate(names) if name}


def _file(folder: Path, cell: str) -> Path | None:
    """Return the cell as it is, unless only its form without a spreadsheet's mark or backslashes exists."""
    if not cell:
        return None
    literal, plain = folder / cell, folder / cell_text(cell).replace("\\", "/")
    return plain if plain != literal and not os.path.exists(literal) and os.path.exists(plain) else literal  # noqa: PTH110
