"""Read LAS and LAZ, whole or in chunks."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import laspy
import lazrs
import numpy as np
from laspy.point.dims import COMPOSED_FIELDS

from ...cloud import Array, Cloud
from ...errors import InputError
from ..columns import blocks, over_blocks
from .crs import OWNER, read_crs

# Points in a chunk: enough LAZ blocks of 50,000 to keep several cores busy, in some tens of megabytes.
CHUNK = 500_000
_BEST_LAZ_RATIO = 1000  # points a byte; identical points reach about 100
_LARGEST_LAZ_CHUNK = 50_000_000  # points; 50,000 is usual
_UNCHUNKED = 1  # the compressor of the first LAZ files

# lazrs keeps a pool of threads, which a forked process inherits dead.
BACKENDS = [laspy.LazBackend.LazrsParallel, laspy.LazBackend.Lazrs]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: BACKENDS.__delitem__(slice(-1)))


def read(path: Path) -> Cloud:
    with opened(path) as reader:
        header = reader.header
        records = np.empty(header.point_count, header.point_format.dtype())
        if header.are_points_compressed:
            for rows in blocks(len(records), 4 * CHUNK):
                _load(reader, records[rows], rows)
            return decode(records, header)

    def load(rows: slice) -> None:
        with path.open("rb", buffering=0) as stream:
            stream.seek(header.offset_to_point_data + rows.start * records.itemsize)
            if stream.readinto(records[rows].view(np.uint8).data) < records[rows].nbytes:
                raise InputError(f"the file ends before point {rows.stop}")

    return decode(records, header, load)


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
        if not all(header.point_format.dimension_names):
            raise InputError("the header has an extra dimension without a name")
        if header.are_points_compressed and header.point_count:
            with _damage("the table of chunks"):
                _check_chunks(stream, header, size)
        yield reader


def _check_chunks(stream: IO[bytes], header: Any, size: int) -> None:
    """lazrs allocates what the table of a LAZ file claims, and aborts the process if it cannot."""
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    if settings[0] == _UNCHUNKED:
        return

    def number(place: int, length: int) -> int:
        stream.seek(place)
        return int.from_bytes(stream.read(length), "little")

    start = header.offset_to_point_data
    table = number(start, 8)
    table = number(size - 8, 8) if table == 2**64 - 1 else table  # a writer that could not seek back
    if table > size - 8 or number(table + 4, 4) * header.point_format.size > size:
        raise ValueError(f"it does not fit the {size} bytes that the file has")
    stream.seek(start)
    table_rows = lazrs.read_chunk_table(stream, lazrs.LazVlr(settings))
    points, lengths = zip(*table_rows, strict=True)
    if sum(points) < header.point_count or sum(lengths) > size or max(points) > _LARGEST_LAZ_CHUNK:
        raise ValueError(f"it does not describe the {header.point_count} points that the header claims")
    stream.seek(start)


def chunks(reader: Any, size: int | None = None) -> Iterator[tuple[Cloud, float]]:
    """Yield the file in parts, each with the share that has then been read."""
    header = reader.header
    for rows in blocks(header.point_count, size or CHUNK):
        records = np.empty(rows.stop - rows.start, header.point_format.dtype())
        _load(reader, records, rows)
        part = decode(records, header)
        part.metadata["first_row"] = rows.start
        yield part, rows.stop / header.point_count


def _load(reader: Any, records: Array, rows: slice) -> None:
    with _damage(f"points {rows.start + 1} to {rows.stop}"):
        if reader.header.are_points_compressed:  # straight into place
            reader.point_source.decompressor.decompress_many(records.view(np.uint8))
        else:
            records.view(np.uint8)[:] = reader.read_points(len(records)).array.view(np.uint8)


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


def decode(records: Array, header: Any, load: Callable[[slice], None] = lambda rows: None) -> Cloud:
    """Return point records as a cloud, with every dimension but X, Y and Z as an attribute.

    `load` fills a block of the records just before its turn, so that it is still in the cache.
    """
    points = np.empty((len(records), 3))
    bits = bit_fields(header.point_format)
    flags = dict(zip(bits, np.empty((len(bits), len(records)), np.uint8), strict=True))

    def fill(rows: slice) -> None:
        load(rows)
        block = records[rows]
        for axis, name in enumerate("XYZ"):
            np.add(block[name] * header.scales[axis], header.offsets[axis], out=points[rows, axis])
        shared = {byte: block[byte].copy() for byte in COMPOSED_FIELDS[header.point_format.id]}
        for name, (byte, mask, shift) in bits.items():
            np.bitwise_and(shared[byte] >> shift, mask >> shift, out=flags[name][rows])

    over_blocks(fill, len(records))
    attributes: dict[str, Array] = {}
    for dimension in header.point_format.dimensions[3:]:
        values = flags[dimension.name] if dimension.name in flags else records[dimension.name]
        attributes[dimension.name] = (
            values if dimension.scales is None else values * dimension.scales + dimension.offsets
        )
    stored = [*header.vlrs, *(header.evlrs or ())]
    own = [
        record for record in stored if record.user_id not in (OWNER, "LASF_Spec", "laszip encoded", "copc")
    ]
    metadata = {
        "format": "las",
        "las": header,
        "records": records,
        "extras": ["the LAS header's own records"] * bool(own),
    }
    if (crs := read_crs(header)) is not None:
        metadata["crs"] = crs
    return Cloud(points, attributes, metadata=metadata)
