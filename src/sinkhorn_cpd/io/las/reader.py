"""Read LAS and LAZ, whole or in chunks."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from laspy.point.dims import COMPOSED_FIELDS

from ...cloud import Array, Cloud
from ...errors import InputError
from ..columns import blocks

# Points in a chunk: enough LAZ blocks of 50,000 to keep several cores busy, in some tens of megabytes.
CHUNK = 500_000
_BEST_LAZ_RATIO = 1000  # points a byte; identical points reach about 100
_CRS_OWNER = "LASF_Projection"
_WKT = 2112

# lazrs keeps a pool of threads, which a forked process inherits dead.
BACKENDS = [laspy.LazBackend.LazrsParallel, laspy.LazBackend.Lazrs]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: BACKENDS.__delitem__(slice(-1)))


def read(path: Path) -> Cloud:
    with opened(path) as reader:
        header = reader.header
        if not header.are_points_compressed:
            records = np.fromfile(
                path, header.point_format.dtype(), header.point_count, offset=header.offset_to_point_data
            )
        else:
            records = np.empty(header.point_count, header.point_format.dtype())
            for rows, chunk in zip(blocks(len(records), CHUNK), chunks(reader), strict=True):
                records[rows].view(np.uint8)[:] = chunk.view(np.uint8)
    return decode(records, header)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open the file, once its header's claims are known to fit its size."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(375).ljust(375, b"\0")
        if start[:4] != b"LASF":
            raise InputError('byte 0: a LAS or LAZ file starts with "LASF"')
        offset, records = struct.unpack_from("<II", start, 96)
        extended_offset, extended = struct.unpack_from("<QI", start, 235) if start[25] >= 4 else (0, 0)
        if offset > size or records * 54 > offset or (extended and extended_offset + extended * 60 > size):
            raise InputError(f"the header describes more than the {size} bytes that the file has")
        stream.seek(0)
        with _damage("the header"):
            reader = laspy.open(stream, closefd=False, laz_backend=BACKENDS)
        header = reader.header
        room = (extended_offset if extended else size) - offset
        most = room * _BEST_LAZ_RATIO if header.are_points_compressed else room // header.point_format.size
        if header.point_count > most:
            raise InputError(
                f"the header claims {header.point_count} points, more than the {size} bytes can hold"
            )
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise InputError("byte 131: the header's scales and offsets are not usable numbers")
        yield reader


def chunks(reader: Any) -> Iterator[Array]:
    for rows in blocks(reader.header.point_count, CHUNK):
        with _damage(f"points {rows.start + 1} to {rows.stop}"):
            records = reader.read_points(CHUNK).array
        yield records


@contextmanager
def _damage(place: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # laspy raises many kinds, and a panic in lazrs is no Exception
        raise InputError(
            f"{place}: the file is damaged or cut short ({error or type(error).__name__})"
        ) from error


def bit_fields(point_format: Any) -> dict[str, tuple[str, int, int]]:
    """Return the byte, mask and shift of each dimension that shares a byte with others."""
    return {
        part.name: (byte, part.mask, (part.mask & -part.mask).bit_length() - 1)
        for byte, parts in COMPOSED_FIELDS[point_format.id].items()
        for part in parts
    }


def decode(records: Array, header: Any) -> Cloud:
    """Return point records as a cloud, with every dimension but X, Y and Z as an attribute."""
    points = np.empty((len(records), 3))
    shared = {name: np.empty(len(records), np.uint8) for name in COMPOSED_FIELDS[header.point_format.id]}
    for rows in blocks(len(records)):
        block = records[rows]
        for axis, name in enumerate("XYZ"):
            np.add(block[name] * header.scales[axis], header.offsets[axis], out=points[rows, axis])
        for name, values in shared.items():
            values[rows] = block[name]
    bits = bit_fields(header.point_format)
    attributes: dict[str, Array] = {}
    for dimension in header.point_format.dimensions[3:]:
        if dimension.name in bits:
            byte, mask, shift = bits[dimension.name]
            attributes[dimension.name] = shared[byte] & mask
            attributes[dimension.name] //= 1 << shift
        elif dimension.scales is not None:
            attributes[dimension.name] = records[dimension.name] * dimension.scales + dimension.offsets
        else:
            attributes[dimension.name] = records[dimension.name]
    stored = [*header.vlrs, *(header.evlrs or ())]
    own = [
        record
        for record in stored
        if record.user_id not in (_CRS_OWNER, "LASF_Spec", "laszip encoded", "copc")
    ]
    metadata = {"format": "las", "las": header, "extras": ["the LAS header's own records"] * bool(own)}
    if crs := [record for record in stored if record.user_id == _CRS_OWNER]:
        metadata["crs"] = next(
            (getattr(record, "string", "") for record in crs if record.record_id == _WKT), ""
        )
    return Cloud(points, attributes, metadata=metadata)
