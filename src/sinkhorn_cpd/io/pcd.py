"""The Point Cloud Library's PCD: ASCII, binary and compressed."""

import struct
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pypcd4

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import COLOUR, NORMAL, holds, numbers, take, translated, unheld
from .columns import comment_lines, record_blocks, single_rounding, spatial, to_cloud, write_lines

_TYPES: dict[str, Any] = {"f": "F", "u": "U", "i": "I"}
_NORMAL = ("normal_x", "normal_y", "normal_z")
_LZF_BEST_RATIO = 100  # a back reference of three bytes stands for at most 264


def read(path: Path) -> Cloud:
    with path.open("rb") as stream:
        header, comments = _read_header(stream)
        start = stream.tell()
        try:
            records = _read_records(stream, header, path.stat().st_size - start)
        except (ValueError, RuntimeError, TypeError, struct.error) as error:
            raise InputError(f"the points from byte {start}: {error}") from error
    if len(records) != header.points:
        raise InputError(f"the header claims {header.points} points, but the file holds {len(records)}")
    columns: dict[str, Array] = {}
    stored = iter(records.dtype.names or ())
    for name, count in zip(header.fields, header.count, strict=False):
        parts = [records[next(stored)] for _ in range(count)]
        if not name.startswith("#"):  # how pypcd4 marks padding
            columns[name] = parts[0] if count == 1 else np.column_stack(parts)
    extras = ["the grid of rows and columns"] * (header.height > 1)
    extras += ["the viewpoint"] * (header.viewpoint != (0, 0, 0, 1, 0, 0, 0))
    return to_cloud(columns, pcd=header, comments=comments, extras=extras)


def _read_header(stream: IO[bytes]) -> tuple[Any, list[str]]:
    lines: list[str] = []
    while len(lines) < 1000 and (line := stream.readline(1 << 16)):
        lines.append(line.decode("utf-8-sig", "surrogateescape").strip())
        if line.startswith(b"DATA"):
            break
    else:
        raise InputError('this is not a PCD file: no "DATA" line ends a header')
    # Early versions of the format leave COUNT out.
    width = max(len(line.split()) - 1 for line in lines if line.startswith(("FIELDS", "DATA")))
    entries = ["COUNT" + " 1" * width, *(line for line in lines if not line.startswith("VERSION"))]
    try:
        header = pypcd4.MetaData.parse_header(entries)
        if sum(header.count) > 1 << 16:
            raise ValueError("COUNT is too large")
        header.build_dtype()
    except (ValueError, KeyError, IndexError) as error:
        detail = " ".join(str(error).split()[:12])
        raise InputError(f"lines 1 to {len(lines)}: the PCD header is not valid ({detail})") from error
    return header, [line[1:].strip() for line in lines if line.startswith("#") and ".PCD v" not in line]


def _read_records(stream: Any, header: Any, size: int) -> Array:
    record = header.build_dtype()
    needed = header.points * record.itemsize
    if not header.points:
        return np.empty(0, record)
    if header.data == "ascii":
        # Keep every digit of the coordinates. PCL prints a packed colour as an integer, whatever its TYPE.
        packed = [name for name in ("rgb", "rgba") if name in record.names and record[name] == "f4"]
        wide = [(name, "f8" if name in (*"xyz", *packed) else record[name]) for name in record.names]
        parsed = np.loadtxt(chain(stream, [b"0 " * len(wide)]), wide, ndmin=1)[:-1]
        columns = {name: parsed[name] for name in record.names}
        for name in packed:
            with np.errstate(over="ignore"):
                columns[name] = parsed[name].astype("u4" if holds("u4", parsed[name]) else "f4").view("f4")
        return np.rec.fromarrays(list(columns.values()), [(name, v.dtype) for name, v in columns.items()])
    if header.data == "binary":
        return np.fromfile(stream, record, min(header.points, size // record.itemsize))
    packed_size, full_size = struct.unpack("<II", stream.read(8))
    if packed_size > size or not needed <= full_size <= packed_size * _LZF_BEST_RATIO:
        raise ValueError(f"the header claims {header.points} points, more than the {size} bytes can hold")
    stream.seek(0)
    return pypcd4.PointCloud.from_fileobj(stream).pc_data


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    lost = unheld(cloud, "faces")
    attributes = translated(cloud, "pcd", 255, lost)
    if cloud.metadata.get("format") != "pcd":
        if (normals := take(attributes, NORMAL)) is not None:
            attributes |= dict(zip(_NORMAL, normals.T, strict=True))
        if "rgb" not in attributes and (colours := take(attributes, COLOUR, "u1")) is not None:
            attributes["rgb"] = (colours @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
    columns = dict(zip("xyz", spatial(cloud).T, strict=True)) | numbers(attributes, lost, r"[^\w.-]")
    types = {name: values.dtype for name, values in columns.items()}
    # Open3D and PCL take these fields for float32, whatever the header says.
    types |= {name: np.dtype("f4") for name in _NORMAL if name in types}
    types |= dict.fromkeys("xyz", np.dtype("f8" if (error := single_rounding(cloud.points)) else "f4"))
    if error:
        lost.append(
            f"these coordinates as float32, which would move them by {error:.2g}. They are written as"
            " float64, which Open3D's read_point_cloud and PCL's usual types misread: for those, write .ply"
        )
    original = cloud.metadata.get("pcd")
    height = original.height if original and original.width * original.height == len(cloud) > 0 else 1
    header = pypcd4.MetaData(
        fields=tuple(columns),
        size=tuple(kind.itemsize for kind in types.values()),
        type=tuple(_TYPES[kind.kind] for kind in types.values()),
        count=tuple(int(np.prod(values.shape[1:])) for values in columns.values()),
        points=len(cloud),
        width=len(cloud) // height,
        height=height,
        data=pypcd4.Encoding.BINARY,
        **({"viewpoint": original.viewpoint} if original else {}),
    )
    comments = [f"# {line}" for line in (".PCD v0.7 - Point Cloud Data file format", *comment_lines(cloud))]
    write_lines(stream, comments + header.compose_header().splitlines())
    stream.writelines(record_blocks(columns, types, len(cloud)))
    return lost
