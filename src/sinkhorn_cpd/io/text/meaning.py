"""What the numbers of a table say about its columns and rows, where no header does."""

import re

import numpy as np

from ...cloud import Array
from ...errors import InputError
from ..attributes import COLOUR, NORMAL, holds, plain_name
from ..axes import names_an_id, refusal
from ..spreadsheets import unescaped
from .layout import Layout

_LAST_ROWS = 8  # among which a spreadsheet's sums are looked for
_CLOCK = 1e8  # no map has larger coordinates, and seconds since 1970 are larger
_SUMMARY = re.compile(
    r"(?:grand)?totals?|sum|summe|somme|suma|gesamt|averages?|avg|means?|median|mittel(?:wert)?|moyenne"
    r"|promedio|st(?:an)?d(?:ard)?(?:dev(?:iation)?)?|stdev"
)
_WRAPPED = re.compile(r"[-+(\[{\s]*\d*[.,]\d+(?:e[-+]?\d+)?\W*", re.IGNORECASE)  # as in "[1.5" or "3.5,"
_STATISTICS = (np.mean, np.sum, np.median, np.min, np.max)


def guess_axes(columns: list[Array], layout: Layout) -> list[int]:
    """Take the first numeric columns, unless the very first numbers the rows."""
    numeric = [at for at, kind in enumerate(layout.kinds) if kind != "O"]
    line, names = f"line {len(layout.above) + 1}", layout.names or [""] * len(layout.kinds)
    if len(numeric) < 2:
        raise InputError(f"{line}: a point needs two or three columns of numbers")
    if len(numeric) > 2 and (counts := _numbers_rows(columns, layout, numeric)) is not False:
        if counts is None:
            raise refusal(f"{line}: column {numeric[0] + 1} may be an id or x, or a time", names)
        numeric = numeric[1:]
    if numeric[:3][-1] - numeric[0] >= len(numeric[:3]):
        raise refusal(f"{line}: text stands between the first numbers", names)
    for at in (numeric[0] - 1, *[numeric[1] + 1] * (len(numeric) == 2)):
        cell = str(columns[at][0]) if 0 <= at < len(layout.kinds) and layout.kinds[at] == "O" else ""
        if (_WRAPPED.fullmatch if at < numeric[0] else _WRAPPED.match)(cell):
            raise refusal(f"{line}: {cell[:40]!r} looks like a coordinate, but is not a number", names)
    for at in numeric[:3]:
        if columns[at].dtype == object:  # integers padded with zeros, unless the notes know better
            columns[at] = np.array([layout.dialect.number(cell) for cell in columns[at]], np.float64)
    return numeric[:3]


def _numbers_rows(columns: list[Array], layout: Layout, numeric: list[int]) -> bool | None:
    """Return whether the first of three or more numeric columns is an id, or None if it may be."""

    def is_whole(at: int) -> bool:  # however it is printed: NumPy writes 1.000e+00
        values = columns[at]
        return layout.kinds[at] == "i" or (values.dtype != object and (np.rint(values) == values).all())

    def point_after(ids: int) -> bool:
        return whole[ids : ids + 3] == [False] * 3

    lead, whole = columns[numeric[0]], [is_whole(at) for at in numeric[:5]]
    steps = np.diff(lead) if lead.dtype != object else np.empty(0)
    rises = len(steps) > 1 and (steps > 0).all()
    if not whole[0]:
        even = rises and len(steps) > 3 and np.ptp(steps) < 0.2 * steps.mean()
        clock = lead.dtype != object and lead.min() > _CLOCK and (steps >= 0).all()
        return None if len(numeric) > 3 and (even or clock) else False
    if numeric[1] > numeric[0] + 1 or (layout.names and names_an_id(layout.names[numeric[0]])):
        return True  # a number, a name and the point; or the header says so
    unlike = not any(whole[1:3])
    if len(numeric) == 3:
        return None if unlike and rises and len(steps) > 3 else False
    if len(numeric) > 5 and _are_normals([columns[at] for at in numeric[3:6]]):
        return False
    distinct = len(np.unique(lead)) == len(lead)
    if (rises and (steps == 1).all()) or (distinct and unlike):
        return None if whole[1] and point_after(2) else True  # as after a frame's id and a point's
    return None if rises or point_after(1) or point_after(2) else False


def check_last_rows(columns: list[Array], axes: list[int]) -> None:
    """Refuse a table that ends in a spreadsheet's sum or mean, told by its word or by its numbers."""
    count = len(columns[0])
    for labels in (values for at, values in enumerate(columns) if values.dtype == object and at not in axes):
        for row in range(max(count - _LAST_ROWS, 2), count):
            label = str(labels[row])
            stands_out = (
                label
                and not re.search(r"\d", label)
                and all(re.search(r"\d", str(one)) for one in labels[:row])
            )
            if _SUMMARY.fullmatch(plain_name(label)) or (stands_out and _is_statistic(columns, axes, row)):
                raise InputError(
                    f"the row {label!r} near the end sums up the others and is no point; delete it"
                )


def _is_statistic(columns: list[Array], axes: list[int], row: int) -> bool:
    points = np.column_stack([columns[axis][: row + 1] for axis in axes]).astype(np.float64)
    others, last = points[:-1], points[-1]
    with np.errstate(all="ignore"):
        close = 1e-3 * np.ptp(others, axis=0).max()
        return row > 2 and any((abs(of(others, axis=0) - last) <= close).all() for of in _STATISTICS)


def attribute_names(columns: list[Array], axes: list[int], layout: Layout, suffix: str) -> dict[int, str]:
    """Return the name of each column that is an attribute."""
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
        name = unescaped(name)
        names[at] = f"{name}_{at + 1}" if name in (*"xyzXYZ", *names.values()) else name
    return names


def _are_normals(columns: list[Array]) -> bool:
    """Three unnamed columns are normals if they have unit length, wherever they are set at all."""
    if any(values.dtype == object for values in columns):
        return False
    with np.errstate(all="ignore"):
        lengths = np.sqrt(sum(values.astype(np.float64) ** 2 for values in columns))
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < 0.02).all())
