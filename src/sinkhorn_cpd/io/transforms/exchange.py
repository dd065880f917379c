"""Matrices in the text formats of other tools. Every number has 17 digits, so it reads back exactly."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...cloud import Array, as_array
from ...errors import InputError
from ..text.dialect import find_dialect, is_blank, is_comment

_LONGEST_MATRIX = 100_000  # characters
_PDAL_STAGE = "filters.transformation"
_PDAL_OPTIONS = ("type", "matrix", "invert", "tag", "inputs", "user_data", "log")
_PDAL_OBSERVERS = ("filters.stats", "filters.info", "filters.hexbin")
_TYPED = 6  # digits: people type no longer numbers, and do leave the last line open
# What NumPy, torch and JSON put round the numbers. "(0.5)" is left alone: to a spreadsheet it is negative.
_ROW = re.compile(r"\[([^\[\]]*+)\],?[ \t]*+\n?")
_WRAPPING = re.compile(r"\A\s*+[\w.]++\((?=\[)|\](?:, *dtype=[\w.]+)?[,)]?|\[")


def checked(values: Any) -> Array:
    """Return a homogeneous matrix in full, if it is one that can be undone."""
    matrix = as_array(values, "the matrix")
    if matrix.shape in ((16,), (1, 16), (12,), (1, 12)):
        matrix = matrix.reshape(-1, 4)
    if matrix.shape in ((3, 4), (2, 3)):
        matrix = np.vstack([matrix, np.eye(len(matrix) + 1)[-1]])
    if matrix.ndim != 2 or len(matrix) < 3 or len(matrix) != matrix.shape[1]:
        raise InputError(f"a transform is a 4 × 4 matrix, or 3 × 3 in 2-D, not of shape {matrix.shape}")
    if not (np.abs(matrix) < 1e100).all():
        raise InputError("the matrix has a number that is not finite, or far too large")
    last = np.eye(len(matrix))[-1]
    if not np.allclose(matrix[-1], last, rtol=0, atol=1e-9):
        hint = "; it looks transposed" * np.allclose(matrix[:, -1], last)
        raise InputError(
            f"the last row of the matrix must be {numbers(last)}, not {numbers(matrix[-1])}{hint}"
        )
    strengths = np.linalg.svd(matrix[:-1, :-1], compute_uv=False)
    if strengths[-1] <= max(strengths[0] * 1e-14, 1e-100):
        raise InputError("the matrix is singular: it would flatten the cloud")
    return homogeneous(matrix[:-1, :-1], matrix[:-1, -1])


def homogeneous(linear: Array, translation: Array) -> Array:
    """Return the matrix of p -> linear @ p + translation."""
    matrix = np.eye(len(translation) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, translation
    return matrix


def inverted(matrix: Array) -> Array:
    back = np.linalg.inv(matrix[:-1, :-1])
    return homogeneous(back, -back @ matrix[:-1, -1])


def numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value + 0.0:.17g}" for value in values)


def spatial(matrix: Array) -> Array:
    """Return a 4 × 4 matrix; a 2-D transform leaves z alone."""
    if len(matrix) > 4:
        raise InputError(f"this format holds 3-D transforms, not {len(matrix) - 1}-D ones")
    full = np.eye(4)
    kept = [0, 1, 3] if len(matrix) == 3 else [0, 1, 2, 3]
    full[np.ix_(kept, kept)] = matrix
    return full


def rows_text(matrix: Array) -> str:
    """Plain rows, for CloudCompare, NumPy and Open3D."""
    return "".join(numbers(row) + "\n" for row in matrix)


def parse_rows(text: str, first_line: int = 1) -> Array:
    """Read rows of numbers as tools print them: any separator or decimal mark, brackets, a title above."""
    if len(text) > _LONGEST_MATRIX:
        raise InputError("this is not a transform: it has too much text")
    ended = not text[-1:].isalnum() and text[-1:] not in ".,+-"
    if text.count("[") > 1:  # brackets end the rows, wherever the lines break
        text = _ROW.sub(lambda row: "[" + " ".join(row[1].split()) + "\n", text)
    text = _WRAPPING.sub(" ", text)
    lines = enumerate(text.split("\n"), first_line)
    content = [(number, line) for number, line in lines if not is_blank(line) and not is_comment(line)]
    if not content:
        raise InputError("this is not a transform: it has no rows")
    dialect, _ = find_dialect([line for _, line in content])
    rows: list[list[float | None]] = []
    cells: list[str] = []
    for number, line in content:
        row = [dialect.number(cell) for cell in dialect.split(line) if cell]
        if not rows and line.lstrip(' \t"')[:1].isalpha() and len(row) - row.count(None) < 3:
            continue
        if None in row or (rows and len(row) != len(rows[0])):
            raise InputError(f"line {number}: expected a row of the matrix, but found {line.strip()[:60]!r}")
        rows.append(row)
        cells += filter(None, dialect.split(line))
    if not ended and len(cells) in (6, 12) and _may_be_cut(cells):
        raise InputError(
            f"line {content[-1][0]}: the file may be cut inside {cells[-1]!r}; if it is whole, end the line"
        )
    return checked(rows)


def _may_be_cut(cells: list[str]) -> bool:
    """Tell whether the last number is shorter than the program that printed the others would make it."""
    tails = [len(re.sub(r"^[-+]?\d*", "", cell)) for cell in cells]  # from the decimal mark on
    digits = [len(re.sub(r"\D", "", cell.lower().partition("e")[0]).lstrip("0")) for cell in cells]
    if len(set(tails[:-1])) == 1 and tails[0]:
        return tails[-1] < tails[0]
    return _TYPED < max(digits[:-1]) > digits[-1]


def pdal_text(matrix: Array) -> str:
    """A pipeline of one stage, for `pdal translate IN OUT --json FILE`."""
    stage = {"type": _PDAL_STAGE, "matrix": numbers(spatial(matrix).ravel())}
    return json.dumps({"pipeline": [stage]}, indent=2) + "\n"


def parse_pdal(stages: list[Any]) -> Array:
    """Compose a pipeline's transformation stages, if it does nothing else to the points."""
    filters = [
        stage for stage in stages if isinstance(stage, dict) and str(stage.get("type")).startswith("filters.")
    ]
    if any(stage["type"] in ("filters.reprojection", "filters.projpipeline") for stage in filters):
        raise InputError("this PDAL pipeline also reprojects, which no matrix can do")
    found = [stage for stage in filters if stage["type"] == _PDAL_STAGE]
    if not found:
        raise InputError(f"this is neither a transform file nor a PDAL pipeline with a {_PDAL_STAGE} stage")
    others = [stage["type"] for stage in filters if stage["type"] not in (_PDAL_STAGE, *_PDAL_OBSERVERS)]
    others += [key for stage in found for key in stage if key not in _PDAL_OPTIONS]
    others += ["inputs"] * (len(found) > 1 and any("inputs" in stage for stage in found))
    if others:
        raise InputError(
            f"this PDAL pipeline does more than move every point by a matrix: it has {others[0]!r}."
            " Run it with PDAL, or delete that part"
        )
    total = np.eye(4)
    for stage in found:
        step = checked(spatial(checked(str(stage.get("matrix")).split())))
        total = (inverted(step) if str(stage.get("invert")).lower() == "true" else step) @ total
    return checked(total)
