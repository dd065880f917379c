"""KITTI's .bin: float32 x, y, z and reflectance, with no header."""

from pathlib import Path
from typing import IO

import numpy as np

from ..cloud import Cloud
from ..errors import InputError
from .attributes import holds, named, unheld
from .columns import fields, record_blocks, single_rounding, spatial, to_cloud

_RECORD = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


def read(path: Path) -> Cloud:
    size = path.stat().st_size
    with path.open("rb") as stream:
        if stream.read(3) == b"CCB":
            raise InputError("this is a CloudCompare project, not a KITTI scan; export it as .ply or .laz")
    if size % _RECORD.itemsize:
        raise InputError(f"a KITTI scan has 16 bytes a point, but this file ends mid-point at byte {size}")
    records = np.fromfile(path, _RECORD)
    # Nothing else marks the format. Other bytes, read as float32, spread over 76 orders of magnitude.
    sample = np.abs(records[:4096].view("<f4").reshape(-1, 4)[:, :3])
    with np.errstate(invalid="ignore"):
        if np.mean((sample > 1e12) | ((sample > 0) & (sample < 1e-30))) > 0.05:
            raise InputError("its bytes are not the float32 x, y, z and reflectance of a KITTI scan")
    return to_cloud(fields(records))


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    points = spatial(cloud)
    if error := single_rounding(points):
        raise InputError(f"its float32 would move points by up to {error:.2g}; write .ply or .laz instead")
    others = {name: np.asarray(values) for name, values in cloud.attributes.items()}
    fit = (name for name, values in others.items() if values.ndim == 1 and holds("f4", values))
    key = next((name for name in fit if name.lower() in ("intensity", "reflectance")), "")
    columns = dict(zip("xyz", points.T, strict=True), intensity=others.pop(key, np.zeros(len(points))))
    stream.writelines(record_blocks(columns, dict.fromkeys(columns, "f4"), len(points)))
    return named(others) + unheld(cloud, "faces", "comments")
