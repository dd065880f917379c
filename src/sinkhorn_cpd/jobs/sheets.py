"""A CSV that gains a row as each task finishes, and whose text stays text in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import atomic_write, check_output
from ..io.spreadsheets import escaped, unescaped
from .locks import locked


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: Sequence[str]

    @contextmanager
    def held(self) -> Iterator[list[tuple[str, ...]]]:
        """Keep other runs out, and yield the rows so far. A last line that a kill left torn is cut off."""
        check_output(self.path)
        device = self.path.exists() and not self.path.is_file()
        with nullcontext() if device else locked(self.path):
            if not device and self.path.exists() and self.path.stat().st_size:
                yield self._rows()
            else:
                self.add(self.header)
                yield []

    def add(self, values: Iterable[Any]) -> None:
        with self.path.open("a", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            stream.write(csv_line(values))

    def rewrite(self, rows: Iterable[Iterable[Any]]) -> None:
        """Write the file anew. Its byte order mark makes spreadsheets read names as UTF-8."""
        with atomic_write(self.path, text=True) as stream:
            stream.write("\ufeff" + ",".join(self.header) + "\n")
            stream.writelines(map(csv_line, rows))

    @staticmethod
    def cells(values: Iterable[Any]) -> tuple[str, ...]:
        """Return a row as it is read back."""
        return tuple(map(cell_text, next(csv.reader([csv_line(values)]))))

    def _rows(self) -> list[tuple[str, ...]]:
        with self.path.open("r+b") as stream:
            first = csv_line(self.header).encode()
            if stream.read(len(first)) != first:
                raise InputError(
                    f"{self.path}: this file exists and is not of this benchmark; choose another name"
                )
            whole, newline, torn = stream.read().rpartition(b"\n")
            lines = io.StringIO(whole.decode(errors="surrogateescape"), newline="")
            try:
                rows = [tuple(map(cell_text, row)) for row in csv.reader(lines) if row]
            except csv.Error as error:
                raise InputError(f"{self.path}: a row is damaged ({error}); choose another name") from error
            if torn:
                stream.truncate(len(first + whole + newline))
        return rows


def csv_line(values: Iterable[Any]) -> str:
    """Return one row. Text is quoted, and gets a leading apostrophe if it could pass for anything else."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(map(_cell, values))
    return line.getvalue()


def cell_text(cell: str) -> str:
    """Return the text that `csv_line` was given for a cell."""
    return unescaped(cell, verbatim=True)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return escaped(value, verbatim=True)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else ""
    return "" if value is None else value
