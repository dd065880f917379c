"""The other files that a mesh names: an OBJ's materials and a PLY's textures."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ..cloud import Cloud

_REFERENCE = re.compile(r"(\s*(?:mtllib|TextureFile)\s+)(.*\S)\s*", re.IGNORECASE)


def path_from(folder: Path, file: Path) -> str:
    """Return the way from a folder to a file, which is absolute only across drives."""
    folder, file = folder.resolve(), file.resolve()
    return Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix()


def relocated(cloud: Cloud, output: Path) -> Cloud:
    """Return the cloud with those names leading from the folder of `output` to the same files."""
    metadata, folder = dict(cloud.metadata), output.resolve().parent
    if "path" not in metadata or (home := Path(metadata["path"]).parent) == folder:
        return cloud

    def mended(line: str) -> str:
        if not (found := _REFERENCE.fullmatch(line)):
            return line
        names = [found[2]] if os.path.isfile(home / found[2]) else found[2].split()  # noqa: PTH113 (never raises)
        if not any(os.path.isfile(home / name) for name in names):  # noqa: PTH113
            return line
        return found[1] + " ".join(path_from(folder, home / name) for name in names)

    if "comments" in metadata:
        metadata["comments"] = list(map(mended, metadata["comments"]))
    if layout := metadata.get("obj"):
        lines = list(layout["lines"])
        for number in layout["materials"]:
            lines[number - 1] = mended(lines[number - 1])
        metadata["obj"] = layout | {"lines": lines}
    return replace(cloud, metadata=metadata)
