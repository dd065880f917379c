"""Float32 with no header: x, y, z and intensity in KITTI's .bin, and a ring too in nuScenes' .pcd.bin."""

from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import holds, named, unheld
from .columns import fields, record_blocks, single_rounding, spatial, to_cloud

_SAMPLE = 84_000  # numbers; a multiple of every width that is tried
_WIDTHS = (3, 4, 5, 6, 7)


def _fields(name: str) -> tuple[str, ...]:
    return ("x", "y", "z", "intensity", *["ring"] * name.lower().endswith(".pcd.bin"))


def read(path: Path) -> Cloud:
    size = path.stat().st_size
    with path.open("rb") as stream:
        if stream.read(3) == b"CCB":
            raise InputError("this is a CloudCompare project, not a KITTI scan; export it as .ply or .laz")
    names = _fields(path.name)
    width, kind = len(names), "KITTI" if len(names) == 4 else "nuScenes"
    if size % (4 * width):
        raise InputError(
            f"a {kind} scan has {4 * width} bytes a point, but this file ends mid-point at byte {size}"
        )
    records = np.fromfile(path, [(name, "<f4") for name in names])
    # Nothing else marks the format. Other bytes, read as float32, spread over 76 orders of magnitude.
    numbers = records.view("<f4")[:_SAMPLE]
    sample = np.abs(numbers.reshape(-1, width)[:, :3])
    with np.errstate(invalid="ignore"):
        if np.mean((sample > 1e12) | ((sample > 0) & (sample < 1e-30))) > 0.05:
            raise InputError(f"its bytes are not the float32 x, y, z and reflectance of a {kind} scan")
    if (found := _width(numbers, width)) != width:
        remedy = {4: "end its name in .bin alone", 5: "end its name in .pcd.bin"}.get(
            found, "save it as .npy"
        )
        raise InputError(f"it seems to hold {found} numbers a point, and a {kind} scan has {width}; {remedy}")
    return to_cloud(fields(records))


def _width(numbers: Array, expected: int) -> int:
    """Return the width under which the columns differ most from each other, if clearly not the expected."""
    sizes = np.abs(numbers)
    ranks = np.searchsorted(np.sort(sizes), sizes) / len(sizes)
    spread = {
        width: np.var([ranks[at::width].mean() for at in range(width)])
        for width in _WIDTHS
        if width < len(ranks)
    }
    best = max(spread, key=lambda width: spread[width] * (1 - width / 100), default=expected)  # 3 before 6
    chance = 0.002 + 3 / len(ranks)  # all ranks together have a variance of 1/12
    return best if best != expected and spread[best] > 1.2 * spread.get(expected, 1) + chance else expected


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    points = spatial(cloud)
    if error := single_rounding(points):
        raise InputError(f"its float32 would move points by up to {error:.2g}; write .ply or .laz instead")
    others = {name: np.asarray(values) for name, values in cloud.attributes.items()}
    fit = (name for name, values in others.items() if values.ndim == 1 and holds("f4", values))
    key = next((name for name in fit if name.lower() in ("intensity", "reflectance")), "")
    columns = dict(zip("xyz", points.T, strict=True), intensity=others.pop(key, np.zeros(len(points))))
    if suffix == ".pcd.bin":
        columns["ring"] = (
            others.pop("ring") if holds("f4", others.get("ring", np.array(""))) else 0 * points[:, 0]
        )
    stream.writelines(record_blocks(columns, dict.fromkeys(columns, "f4"), len(points)))
    return named(others) + unheld(cloud, "faces", "comments")
