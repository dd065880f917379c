"""The poses of many scans as files: our own versioned JSON, MeshLab, KITTI and TUM."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..io import PathLike, atomic_write
from ..io.formats import naming
from ..io.transforms import exchange, meshlab
from ..io.transforms.files import beside
from .placement import Placement

FORMAT, VERSION, DIRECTION = "sinkhorn-cpd poses", 1, "scan to common frame"
_BY_ENDING = {".aln": "meshlab", ".mlp": "meshlab", ".kitti": "kitti", ".tum": "tum"}


def save_poses(path: PathLike, result: Placement, format: str | None = None) -> None:
    path = Path(path)
    format = format or _BY_ENDING.get(path.suffix.lower(), "scpd")
    placed = {scan: exchange.spatial(pose) for scan, pose in enumerate(result.poses) if pose is not None}
    if format == "scpd":
        entries = (f"  {json.dumps(key)}: {_lines(value)}" for key, value in facts(result).items())
        text = "{\n" + ",\n".join(entries) + "\n}\n"
    elif format == "meshlab":
        text = meshlab.project_text(
            [(beside(path, result.names[s]), pose) for s, pose in placed.items()], path
        )
    elif format == "kitti":  # a line's number is its scan's, so an unplaced scan keeps its line
        rows = [placed.get(scan, np.full((4, 4), np.nan))[:3].ravel() for scan in range(len(result.poses))]
        text = exchange.rows_text(np.array(rows))
    elif format == "tum":
        text = _tum_text(placed, times_of(result.names))
    else:
        raise InputError(f"unknown format of poses {format!r}; known are scpd, meshlab, kitti, tum")
    with atomic_write(path, text=True) as stream:
        stream.write(text)


def load_poses(path: PathLike) -> list[Array | None]:
    """Read our own file of poses: for each scan the matrix to the common frame, or None if it is unplaced."""
    with naming(path):
        return [pose for _, pose in parse_poses(Path(path).read_bytes())]


def parse_poses(text: str | bytes) -> list[tuple[str, Array | None]]:
    """Return each scan's name and matrix."""
    try:
        stored = json.loads(text)
        if (stored["format"], stored["direction"]) != (FORMAT, DIRECTION):
            raise InputError(f"this is not a file of {FORMAT}")
        if stored["version"] != VERSION:
            raise InputError(f"this release reads version {VERSION} of it, not {stored['version']!r}")
        scans = [(scan["matrix"], str(scan.get("name", ""))) for scan in stored["scans"]]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"this is not a sound file of {FORMAT} ({error!r})") from error
    return [(name, None if matrix is None else exchange.checked(matrix)) for matrix, name in scans]


def facts(result: Placement) -> dict[str, Any]:
    """Return the result as JSON holds it."""
    scans = [
        {"name": name, "matrix": None, "reason": result.unplaced[scan]}
        if pose is None
        else {"name": name, "matrix": pose.tolist()}
        for scan, (name, pose) in enumerate(zip(result.names, result.poses, strict=True))
    ]
    links = [
        {name: getattr(link, name) for name in ("source", "target", "verdict", "kept", "overlap")}
        | {name: value if np.isfinite(value := getattr(link, name)) else None for name in ("rmse", "misfit")}
        for link in result.links
    ]
    head = {"format": FORMAT, "version": VERSION, "direction": DIRECTION}
    return head | {"verdict": result.verdict, "reasons": result.reasons, "scans": scans, "links": links}


def _lines(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
    return json.dumps(value)


def times_of(names: Sequence[str]) -> list[str]:
    """Return the files' names if each is a number of its own, as recorders write them; or else 0, 1, 2..."""
    stems = [Path(name).stem for name in names]
    if len(set(stems)) == len(stems) and all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", stem) for stem in stems):
        return [re.sub(r"^0+(?=[0-9])", "", stem) for stem in stems]
    return [str(scan) for scan in range(len(names))]


def _tum_text(placed: dict[int, Array], times: list[str]) -> str:
    from scipy.spatial.transform import Rotation

    rows = {
        s: [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat(True)] for s, pose in placed.items()
    }
    return "".join(f"{times[scan]} {exchange.rows_text(np.array([row]))}" for scan, row in rows.items())
