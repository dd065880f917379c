"""The clouds in a folder."""

import re
from pathlib import Path

from ..errors import InputError
from ..io import PathLike
from ..io.formats import _MODULES, format_name
from .store import MARK, SUMMARY


def cloud_files(folder: PathLike, below: bool = False) -> list[Path]:
    """Return the files of a readable type in a folder, or `below` it too, with scan2 before scan10.

    What a batch wrote there is left out.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    files = [
        file
        for file in (folder.rglob("*") if below else folder.iterdir())
        if format_name(file) and not (file.name.startswith(".") or file.is_dir() or _is_result(file, folder))
    ]
    if not files:
        raise InputError(f"{folder}: no file here has a known type ({' '.join(_MODULES)})")
    return sorted(files, key=lambda file: (_natural(str(file)), str(file)))


def split_name(path: PathLike) -> tuple[str, str]:
    """Return a file's name without its format's ending, and that ending. A COPC file's is ".laz"."""
    name = Path(path).name
    size = max((len(end) for end in _MODULES if name.lower().endswith(end)), default=len(Path(path).suffix))
    stem, ending = name[: len(name) - size], name[len(name) - size :]
    return re.sub(r"(?i)\.copc$", "", stem), re.sub(r"(?i)^\.copc", "", ending)


def _is_result(file: Path, folder: Path) -> bool:
    if file.name == SUMMARY:
        return file.with_name(MARK).exists()
    return file.parent != folder and file.parent.name == "aligned" and file.parent.with_name(MARK).exists()


def _natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]
