"""MeshLab's projects, .aln and .mlp: the file name of each scan, and its matrix to the common frame."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from ...cloud import Array
from ...errors import InputError
from .exchange import checked, inverted, parse_rows, rows_text, spatial

ALN_START = re.compile(r"\s*+\d++[ \t]*+\n\s*+.++\n\s*+#")  # a count, a file name and a "#" line
MLP_MARK = "<MeshLabProject"

Scans = Sequence[tuple[str, Array]]


def project_text(scans: Scans, path: Path) -> str:
    """Return a project in the form that its name asks for."""
    scans = [(" ".join(name.splitlines()), spatial(matrix)) for name, matrix in scans]
    if path.suffix.lower() != ".mlp":
        entries = (f"{name}\n#\n{rows_text(matrix)}" for name, matrix in scans)
        return f"{len(scans)}\n{''.join(entries)}0\n"
    project = ElementTree.Element("MeshLabProject")
    group = ElementTree.SubElement(project, "MeshGroup")
    for name, matrix in scans:
        mesh = ElementTree.SubElement(group, "MLMesh", label=PureWindowsPath(name).name, filename=name)
        ElementTree.SubElement(mesh, "MLMatrix44").text = "\n" + rows_text(matrix).replace("\n", " \n")
    ElementTree.indent(project)
    return f"<!DOCTYPE MeshLabDocument>\n{ElementTree.tostring(project, 'unicode')}\n"


def parse_aln(text: str) -> Scans:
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
        scans.append((lines[start][1], checked(spatial(pose))))
    return scans


def parse_mlp(text: str) -> Scans:
    try:
        meshes = ElementTree.fromstring(text.lstrip().encode("utf-8", "replace")).findall(".//MLMesh")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"not a valid MeshLab project: {error}") from error
    if not meshes:
        raise InputError("the MeshLab project has no mesh")
    numbers = [mesh.findtext("MLMatrix44", "").split() or np.eye(4) for mesh in meshes]
    return [
        (mesh.get("filename", ""), spatial(checked(own))) for mesh, own in zip(meshes, numbers, strict=True)
    ]


def pose_between(scans: Scans, project: Path, source: Path | None, target: Path | None) -> Array:
    """Return the source's pose, in the target's frame if the project has that too.

    Both are found by their names. A source that is not listed is taken for the only scan that has moved.
    """
    first, second = (place_of(scans, project, file) for file in (source, target))
    moved = [at for at, (_, pose) in enumerate(scans) if not np.array_equal(pose, np.eye(4))]
    if first is None:
        others = [at for at in range(len(scans)) if at != second]
        likely = others if len(others) == 1 else [at for at in moved if at != second] or others[:1] or [0]
        if len(likely) > 1:
            names = ", ".join(PureWindowsPath(name).name for name, _ in scans)
            raise InputError(f"several scans have a pose, and none is named like the source: {names}")
        first = likely[0]
    frame = np.eye(4) if second in (None, first) else scans[second or 0][1]
    return checked(inverted(frame) @ scans[first][1])


def place_of(scans: Scans, project: Path, file: Path | None) -> int | None:
    """Return which scan is this file: by its path, or else its name, or else its name in another format."""
    if file is None:
        return None
    tests: list[Callable[[PureWindowsPath], bool]] = [
        lambda name: (project.parent / name.as_posix()).resolve() == file.resolve(),
        lambda name: name.name == file.name,
        lambda name: name.stem.lower() == file.stem.lower(),
    ]
    for test in tests:
        found = [at for at, (name, _) in enumerate(scans) if test(PureWindowsPath(name))]
        if len(found) > 1:
            raise InputError(f"several of its scans are named like {file.name}")
        if found:
            return found[0]
    return None
