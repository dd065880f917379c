"""Keep text from being run or changed by a spreadsheet: such a cell is written behind an apostrophe."""

import re

_FORMULA = re.compile(r"'*[=+@-](?![\d.,]*$)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_RETYPED = re.compile(
    rf"""[=+\-@'\s].* | [$€£(]?[\d.,][\d.,:/\-\s]*(e[+-]?\d+|%|\)|[ap]m)? | true | false
    | \d*[\s\-/.]*{_MONTH}[\s\-/.,]*\d[\d\s\-/.,]* | \d+[\s\-/.]*{_MONTH}""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def escaped(text: str, verbatim: bool = False) -> str:
    """Mark a formula; with `verbatim`, also what would become a number, a date or a truth value.

    A cloud's labels are not `verbatim`, since other programs read those tables too.
    """
    return "'" + text if _FORMULA.match(text) or (verbatim and _RETYPED.fullmatch(text)) else text


def unescaped(cell: str, verbatim: bool = False) -> str:
    """Return the text that `escaped` was given."""
    return cell[1:] if cell[:1] == "'" and escaped(cell[1:], verbatim) == cell else cell
