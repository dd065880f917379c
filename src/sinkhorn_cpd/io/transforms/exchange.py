"""Matrices in the text formats of other tools. Every number has 17 digits, so it reads back exactly."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ...cloud import Array, as_array
from ...errors import InputError
from ..text.dialect import find_dialect, is_blank, is_comment

ITK_MARK = "#Insight Transform File"
MESHLAB_START = re.compile(r"\s*+\d++[ \t]*+\n\s*+.++\n\s*+#")  # a count, a file name and a "#" line
_LONGEST_MATRIX = 100_000  # characters
_PDAL_STAGE = "filters.transformation"
_ITK_AFFINE = re.compile(r"(?:AffineTransform|MatrixOffsetTransformBase)_(?:double|float)_([23])_\1")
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
            f"the last row of the matrix must be {_numbers(last)}, not {_numbers(matrix[-1])}{hint}"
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


def _numbers(values: Iterable[float]) -> str:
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
    return "".join(_numbers(row) + "\n" for row in matrix)


def parse_rows(text: str, first_line: int = 1) -> Array:
    """Read rows of numbers as tools print them: any separator or decimal mark, brackets, a title above."""
    if len(text) > _LONGEST_MATRIX:
        raise InputError("this is not a transform: it has too much text")
    if text.count("[") > 1:  # brackets end the rows, wherever the lines break
        text = _ROW.sub(lambda row: "[" + " ".join(row[1].split()) + "\n", text)
    text = _WRAPPING.sub(" ", text)
    lines = enumerate(text.split("\n"), first_line)
    content = [(number, line) for number, line in lines if not is_blank(line) and not is_comment(line)]
    if not content:
        raise InputError("this is not a transform: it has no rows")
    dialect, _ = find_dialect([line for _, line in content])
    rows: list[list[float | None]] = []
    for number, line in content:
        row = [dialect.number(cell) for cell in dialect.split(line) if cell]
        if not rows and line.lstrip(' \t"')[:1].isalpha() and len(row) - row.count(None) < 3:
            continue
        if None in row or (rows and len(row) != len(rows[0])):
            raise InputError(f"line {number}: expected a row of the matrix, but found {line.strip()[:60]!r}")
        rows.append(row)
    return checked(rows)


def pdal_text(matrix: Array) -> str:
    """A pipeline of one stage, for `pdal translate IN OUT --json FILE`."""
    stage = {"type": _PDAL_STAGE, "matrix": _numbers(spatial(matrix).ravel())}
    return json.dumps({"pipeline": [stage]}, indent=2) + "\n"


def parse_pdal(stages: list[Any]) -> Array:
    """Compose a pipeline's transformation stages."""
    filters = [
        stage for stage in stages if isinstance(stage, dict) and str(stage.get("type")).startswith("filters.")
    ]
    if any(stage["type"] in ("filters.reprojection", "filters.projpipeline") for stage in filters):
        raise InputError("this PDAL pipeline also reprojects, which no matrix can do")
    found = [stage for stage in filters if stage["type"] == _PDAL_STAGE]
    if not found:
        raise InputError(f"this is neither a transform file nor a PDAL pipeline with a {_PDAL_STAGE} stage")
    total = np.eye(4)
    for stage in found:
        step = checked(spatial(checked(str(stage.get("matrix")).split())))
        total = (inverted(step) if stage.get("invert") in (True, "true") else step) @ total
    return checked(total)


def meshlab_text(scans: Sequence[tuple[str, Array]]) -> str:
    """An alignment project: the file name of each scan, and the matrix that takes it to the common frame."""
    entries = (f"{' '.join(name.splitlines())}\n#\n{rows_text(spatial(matrix))}" for name, matrix in scans)
    return f"{len(scans)}\n{''.join(entries)}0\n"


def parse_meshlab(text: str, source: Path | None, target: Path | None) -> Array:
    """Return the pose of the source, found by its file name or as the only scan that has moved."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    count = int(lines[0][1][:18]) if lines and lines[0][1].isdecimal() else 0
    if not count or len(lines) < 1 + 6 * count:
        raise InputError(
            "line 1: a MeshLab project starts with its number of scans, and has six lines for each"
        )
    scans = []
    for start in range(1, 6 * count, 6):
        rows = lines[start + 2 : start + 6]
        pose = parse_rows("\n".join(line for _, line in rows), rows[0][0])
        scans.append((PureWindowsPath(lines[start][1]).name, checked(spatial(pose))))
    by_name = [[pose for name, pose in scans if file and name == file.name] for file in (source, target)]
    if len(by_name[0]) == len(by_name[1]) == 1 and by_name[0][0] is not by_name[1][0]:
        return checked(inverted(by_name[1][0]) @ by_name[0][0])
    moved = [pose for _, pose in scans if not np.array_equal(pose, np.eye(4))]
    if len(moved) <= 1:
        return moved[0] if moved else scans[0][1]
    if len(by_name[0]) == 1:
        return by_name[0][0]
    names = ", ".join(name for name, _ in scans)
    raise InputError(f"several scans have a pose, and none is named like the source: {names}")


def _mirrored(matrix: Array, ras: bool) -> Array:
    """Switch between RAS and LPS coordinates, which differ in the signs of x and y."""
    signs = np.ones(len(matrix))
    signs[:2] = -1 if ras else 1
    return matrix * np.outer(signs, signs)


def itk_text(matrix: Array, ras: bool) -> str:
    """ITK and 3D Slicer store the transform that resamples: from target to source, in LPS coordinates."""
    spatial(matrix)
    back = _mirrored(inverted(matrix), ras)
    size = len(back) - 1
    return (
        f"{ITK_MARK} V1.0\n#Transform 0\nTransform: AffineTransform_double_{size}_{size}\n"
        f"Parameters: {_numbers([*back[:-1, :-1].ravel(), *back[:-1, -1]])}\n"
        f"FixedParameters: {_numbers(np.zeros(size))}\n"
    )


def parse_itk(text: str, ras: bool) -> Array:
    entries = [
        (key.strip(), value.split()) for key, _, value in (line.partition(":") for line in text.split("\n"))
    ]
    kinds = [" ".join(words) for key, words in entries if key == "Transform"]
    kinds = [kind for kind in kinds if not kind.startswith("CompositeTransform")]
    if len(kinds) != 1 or not (affine := _ITK_AFFINE.fullmatch(kinds[0])):
        raise InputError(f"expected one AffineTransform, but found {', '.join(kinds)[:100] or 'none'}")
    size = int(affine[1])
    values, centre = (as_array(dict(entries).get(key, []), key) for key in ("Parameters", "FixedParameters"))
    if len(values) != size * (size + 1) or len(centre) != size:
        raise InputError(f"an AffineTransform has {size * (size + 1)} Parameters and {size} FixedParameters")
    linear = values[:-size].reshape(size, size)
    with np.errstate(all="ignore"):
        back = checked(homogeneous(linear, values[-size:] + centre - linear @ centre))
    return _mirrored(inverted(back), ras)
