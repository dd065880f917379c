"""Pack points and attributes into the records that a LAS header describes, and write them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import IO, Any

import laspy
import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..columns import blocks, over_blocks
from .reader import BACKENDS, CHUNK, bit_fields

STEPS = 2**31 - 2  # on each side of the offset
_WAVEFORMS = ("LASF_Spec", 65535)
_EVLR_HEADER = 60  # bytes


def write_records(
    stream: IO[bytes], header: Any, parts: Iterable[Cloud], suffix: str, exactly: bool = False
) -> bool:
    """Write the file from its start. Give up if a point is beyond the grid or, with `exactly`, off it."""
    if stream.tell():
        stream.seek(0)
        stream.truncate()
    options = {"do_compress": suffix == ".laz", "laz_backend": BACKENDS, "encoding_errors": "ignore"}
    tally = Lock()

    def fill(part: Cloud, rows: slice, records: Array, within: slice) -> bool:
        block = records[within]
        if fits := _encode(
            part, slice(rows.start + within.start, rows.start + within.stop), header, exactly, block
        ):
            with tally:  # the header's box and counts, while the block is in the cache
                writer.header.grow(laspy.PackedPointRecord(block, header.point_format))
        return fits

    with _own_errors(stream) as watched, laspy.LasWriter(watched, header, closefd=False, **options) as writer:
        for part in parts:
            for rows in blocks(len(part), 2 * CHUNK):
                records = np.empty(rows.stop - rows.start, header.point_format.dtype())
                if not all(over_blocks(partial(fill, part, rows, records), len(records))):
                    return False
                writer.point_writer.write_points(laspy.PackedPointRecord(records, header.point_format))
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
            for at in waveform_records(header)[:1]:  # the header points at them
                before = sum(_EVLR_HEADER + len(one.record_data_bytes()) for one in header.evlrs[:at])
                writer.header.start_of_waveform_data_packet_record = (
                    writer.header.start_of_first_evlr + before
                )
    return True


def waveform_records(header: Any) -> list[int]:
    """Return which of the extended records hold waveforms."""
    return [at for at, one in enumerate(header.evlrs or ()) if (one.user_id, one.record_id) == _WAVEFORMS]


@contextmanager
def _own_errors(stream: IO[bytes]) -> Iterator[Any]:
    """Yield the stream for laspy. lazrs hides why a write failed, a full disk or Ctrl-C: keep the cause."""
    causes: list[BaseException] = []

    class Watched:
        def __getattr__(self, name: str) -> Any:
            return partial(call, getattr(stream, name))

    def call(method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except BaseException as error:
            causes.append(error)
            raise

    try:
        yield Watched()
    except laspy.LaspyException as error:
        raise (causes[0] if causes else InputError(str(error))) from None
    except RuntimeError as error:
        raise (causes[0] if causes else error) from None


def grid_steps(points: Array, header: Any, exactly: bool) -> list[Array] | None:
    """Return each axis as whole steps, or None if a point is beyond the grid or, with `exactly`, off it."""
    axes = []
    for values, scale, offset in zip(points.T, header.scales, header.offsets, strict=True):
        with np.errstate(all="ignore"):
            steps = values - offset
            steps *= 1 / scale
            axes.append(whole := np.rint(steps))
        if not -STEPS <= whole.min(initial=0) <= whole.max(initial=0) <= STEPS:
            return None
        if exactly and np.abs(steps - whole).max(initial=0) > 1e-5 + 4 * np.spacing(abs(offset / scale)):
            return None
    return axes


def _encode(cloud: Cloud, rows: slice, header: Any, exactly: bool, block: Array) -> bool:
    """Fill a block of records with rows of the cloud, and return whether their points fit the grid."""
    # Attributes that still lie in the records they were read from are copied with them, all at once.
    original = cloud.metadata.get("records", block[:0])
    intact = original.dtype == block.dtype and len(original) == len(cloud)
    block.view(np.uint8)[:] = original[rows].view(np.uint8) if intact else 0
    if (steps := grid_steps(cloud.points[rows], header, exactly)) is None:
        return False
    block["X"], block["Y"], block["Z"] = steps
    bits = bit_fields(header.point_format)
    shared = {byte: np.zeros(len(block), np.uint8) for byte, _, _ in bits.values()}
    for dimension in header.point_format.dimensions[3:]:
        name, values = dimension.name, cloud.attributes.get(dimension.name)
        if name in bits:
            byte, _, shift = bits[name]
            shared[byte] |= 0 if values is None else values[rows].astype(np.uint8, copy=False) * (1 << shift)
        elif values is None:
            block[name] = 0
        elif not (intact and values.__array_interface__ == original[name].__array_interface__):
            values = values[rows]
            if dimension.scales is not None:
                values = (values - dimension.offsets) / dimension.scales
            rounded = dimension.dtype.base.kind != "f" and values.dtype.kind == "f"
            block[name] = np.rint(values) if rounded else values
    for byte, values in shared.items():
        block[byte] = values
    return True
