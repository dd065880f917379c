"""The clouds in a folder."""

import re
from pathlib import Path

from ..errors import InputError
from ..io import PathLike
from ..io.formats import _MODULES


def cloud_files(folder: PathLike, below: bool = False) -> list[Path]:
    """Return the files of a readable type in a folder, or `below` it too, with scan2 before scan10."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    files = [
        file
        for file in (folder.rglob("*") if below else folder.iterdir())
        if file.suffix.lower() in _MODULES and not file.name.startswith(".") and not file.is_dir()
    ]
    if not files:
        raise InputError(f"{folder}: no file here has a known type ({' '.join(_MODULES)})")
    return sorted(files, key=lambda file: (_natural(str(file)), str(file)))


def _natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]
