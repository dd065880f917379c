"""CSV rows whose text stays text in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NOT_TEXT = re.compile(
    rf"""[=+\-@'\s].* | [$€£(]?[\d.,][\d.,:/\-\s]*(e[+-]?\d+|%|\)|[ap]m)? | true | false
    | \d*[\s\-/.]*{_MONTH}[\s\-/.,]*\d[\d\s\-/.,]* | \d+[\s\-/.]*{_MONTH}""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def csv_line(values: Iterable[Any]) -> str:
    """Return one row. Text is quoted, and gets a leading apostrophe if it could pass for anything else."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(map(_cell, values))
    return line.getvalue()


def cell_text(cell: str) -> str:
    """Return the text that `csv_line` was given for a cell."""
    return cell.removeprefix("'")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if _NOT_TEXT.fullmatch(value) else value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else ""
    return "" if value is None else value
