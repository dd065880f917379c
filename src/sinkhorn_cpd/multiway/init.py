"""The poses that a caller gives to start from: a list, one matrix, or a file."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..cloud import Array, as_array
from ..errors import InputError
from ..inputs import checked_pose
from ..io.columns import read_lines
from ..io.formats import naming
from ..io.text.dialect import find_dialect, is_blank, is_comment
from ..io.transforms import exchange, meshlab
from ..transforms import Transform
from .poses import parse_poses, times_of

_KITTI, _TUM = 12, 8  # numbers on a line


def poses_for(init: Any, names: Sequence[str]) -> list[Any]:
    """Return a matrix, a transform or None for each scan."""
    if isinstance(init, str | os.PathLike):
        with naming(init):
            poses = _read(Path(init), names)
    elif init is None or isinstance(init, Transform) or _is_matrix(init):
        return [init] * len(names)
    elif np.iterable(init) and not isinstance(init, dict):
        poses = list(init)
    else:
        raise InputError(f"init must be a list of matrices, one matrix or a path, not {type(init).__name__}")
    if len(poses) != len(names):
        raise InputError(f"init has {len(poses)} poses for {len(names)} scans")
    return poses


def rigid_start(pose: Any, centre: Array, name: str) -> Array:
    """Return a scan's pose as a rigid 4 × 4 matrix. Files hold those of 2-D scans in that form too."""
    name = f"the starting pose of {name}"
    if len(centre) == 2 and not isinstance(pose, Transform) and as_array(pose, name).shape == (4, 4):
        flat = as_array(pose, name)[np.ix_([0, 1, 3], [0, 1, 3])]
        pose = flat if np.allclose(exchange.spatial(flat), pose) else pose
    matrix = checked_pose(pose, centre, "rigid", name).matrix
    if np.linalg.det(matrix) < 0:
        raise InputError(f"{name} is a mirror image, and no rigid motion")
    return exchange.spatial(matrix)


def _is_matrix(init: Any) -> bool:
    try:
        return np.ndim(init) == 2
    except ValueError:  # a list with gaps
        return False


def _read(path: Path, names: Sequence[str]) -> list[Any]:
    with read_lines(path) as stream:
        text = stream.read()
    if text.lstrip().startswith("{"):
        listed = [(str(Path(name).absolute()), pose) for name, pose in parse_poses(text)]
        return _by_name(listed, path, names)
    if (aln := meshlab.ALN_START.match(text)) or meshlab.MLP_MARK in text:
        return _by_name((meshlab.parse_aln if aln else meshlab.parse_mlp)(text), path, names)
    rows = _rows(text)
    if rows.shape[1] == _KITTI:
        return [None if np.isnan(row).all() else exchange.checked(row) for row in rows]
    if not (abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.01).all():
        raise InputError("the last four numbers of each line must be a unit quaternion, xyzw")
    poses = [exchange.homogeneous(Rotation.from_quat(row[4:]).as_matrix(), row[1:4]) for row in rows]
    times, timed = list(map(float, times_of(names))), dict(zip(rows[:, 0].tolist(), poses, strict=True))
    return list(map(timed.get, times)) if len(timed) == len(poses) and timed.keys() <= set(times) else poses


def _by_name(listed: Sequence[tuple[str, Any]], path: Path, names: Sequence[str]) -> list[Any]:
    alike = defaultdict(list)
    for entry in listed:
        alike[PureWindowsPath(entry[0]).stem.lower()].append(entry)
    poses, taken = [], dict[tuple[str, int], str]()
    for name in names:
        entries = alike[stem := Path(name).stem.lower()]
        at = meshlab.place_of(entries, path, Path(name))
        if at is not None and taken.setdefault((stem, at), name) != name:
            raise InputError(f"its pose of {entries[at][0]} could be that of {taken[stem, at]} or of {name}")
        poses.append(None if at is None else entries[at][1])
    if not taken:
        raise InputError(f"it names none of the scans, such as {names[0]}")
    return poses


def _rows(text: str) -> Array:
    lines = {
        k: line for k, line in enumerate(text.split("\n"), 1) if not (is_blank(line) or is_comment(line))
    }
    if not lines:
        raise InputError("it holds no poses")
    dialect, _ = find_dialect(list(lines.values()))
    rows: list[list[float | None]] = []
    for number, line in lines.items():
        row = [dialect.number(cell) for cell in dialect.split(line) if cell]
        if not rows and row.count(None) == len(row) and number != max(lines):  # a title or a header
            continue
        if None in row or len(row) not in (map(len, rows[:1]) if rows else (_KITTI, _TUM)):
            raise InputError(
                f"line {number}: expected a pose as {_KITTI} numbers (KITTI) or {_TUM} (TUM),"
                f" but found {line.strip()[:60]!r}"
            )
        rows.append(row)
    return np.array(rows)
