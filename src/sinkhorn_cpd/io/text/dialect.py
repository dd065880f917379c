"""How a text file separates its cells and spells its numbers."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import InputError

COMMENT_MARKS = ("#", "//", "%")
MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-"})


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    # Groups of thousands by a mark count only before decimals: "1,234" alone may be either.
    grouped = rf"\d{{1,3}}(?:[{grouping}]\d{{3}})+[{decimal}]\d+"
    grouped += rf"|\d{{1,3}}(?:['’\xa0\u202f]\d{{3}})+(?:[{decimal}]\d+)?"
    plain = rf"(?:\d+(?:[{decimal}]\d{'*' if decimal == '.' else '+'})?|[{decimal}]\d+)(?:[ed][-+−]?\d+)?"
    return re.compile(rf"[-+−]?(?:{plain}|{grouped}|nan|inf|infinity)", re.IGNORECASE | re.ASCII)


_NUMBER = {".": _spelling(".", ", "), ",": _spelling(",", ". ")}
_TO_PYTHON = {
    decimal: str.maketrans(f"{decimal}−dD", ".-ee", f"{other}'’ \xa0\u202f")
    for decimal, other in (".,", ",.")
}
_SPREADSHEET_ERROR = re.compile(r"\s*#(?:N/A|[A-Z/0]+[!?](?![^,;\t]))")
_WORDS = re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+)')


@dataclass(frozen=True)
class Dialect:
    """`separator` is None for runs of white space."""

    separator: str | None
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        if '"' not in line:
            return (
                line.split()
                if self.separator is None
                else [cell.strip() for cell in line.split(self.separator)]
            )
        if self.separator is None:
            return [bare or quoted.replace('""', '"').strip() for quoted, bare in _WORDS.findall(line)]
        try:
            return [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            ]
        except csv.Error:
            return [line]

    def is_number(self, cell: str) -> bool:
        return _NUMBER[self.decimal].fullmatch(cell) is not None

    def number(self, cell: str) -> float | None:
        """Return the cell's value, NaN if it is marked as missing, or None if it is text."""
        if self.is_number(cell):
            return float(cell.translate(_TO_PYTHON[self.decimal]))
        return float("nan") if cell.lower() in MISSING else None


# In order of preference, where several read a file equally well.
_DIALECTS = [Dialect(separator, decimal) for decimal in ".," for separator in ("\t", ";", "|", ",", None)]


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS) and not _SPREADSHEET_ERROR.match(line)


def is_blank(line: str) -> bool:
    return not line.strip(' \t\r\n,;|"\x1a\xa0')


def find_dialect(
    lines: Sequence[str], is_header: Callable[[list[str]], object] = lambda cells: False
) -> tuple[Dialect, list[list[str]]]:
    """Return the dialect under which most characters read as numbers, and the rows of the usual width.

    A separator that cuts a header and every line below it alike comes first: labels may hold numbers too.
    """
    best, most = None, (False, 0)
    for dialect in _DIALECTS:
        if dialect.separator and not any(dialect.separator in line for line in lines):
            continue
        rows = [dialect.split(line) for line in lines]
        found = [(row, digits) for row in rows if len(digits := list(filter(dialect.is_number, row))) >= 2]
        # Rows of one width only: columns lined up with several tabs are not separated by single tabs.
        scores: Counter[int] = Counter()
        for row, digits in found:
            scores[len(row)] += sum(map(len, digits))
        for width, score in scores.most_common(1):
            top = max((at + 1 for at, row in enumerate(rows) if len(row) != width), default=0)
            headed = bool(dialect.separator and top < len(rows) - 1 and is_header(rows[top]))
            if (headed, score) > most:
                best, most = (dialect, [row for row, _ in found if len(row) == width]), (headed, score)
    if best is None:
        raise InputError(
            f"no row holds two or more numbers; the first is {''.join(lines[:1]).strip()[:60]!r}"
        )
    return best
