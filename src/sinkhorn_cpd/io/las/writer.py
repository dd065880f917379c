"""Choose the header of a LAS or LAZ file, and write it whole or as a stream of chunks."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import laspy
import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..attributes import COLOUR, holds, named, numbers, plain_name, single_columns, translated, unheld
from ..columns import bounds, harmless_rounding, spatial
from ..crs import system
from ..thinning import Thinner, rows_of
from .crs import read_crs, write_crs
from .reader import chunks, decode, opened
from .records import STEPS, grid_steps, waveform_records, write_records

_FINEST = 1e-9  # as a share of the extent: a flat axis needs no finer grid
_DEGREE_STEP = 1e-9  # 0.1 mm
_NAME_BYTES = 32
_SAMPLE = 1000  # points that show what a change does to the header
_UNSTORABLE = "LAS cannot hold points that are not finite; write .ply or .pcd instead"


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    lost = unheld(cloud, "faces", "comments")
    if not np.isfinite(cloud.points).all():
        finite = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
        if not len(finite):
            raise InputError(_UNSTORABLE)
        lost.append(f"rows that are not finite ({len(cloud) - len(finite):,} left out)")
        cloud = rows_of(cloud, finite)
    points = spatial(cloud)
    header, columns = _header(cloud, lost)
    whole = [Cloud(points, columns, metadata=cloud.metadata)]
    # Points that have not moved keep their grid. A sample spares most moved clouds the attempt.
    unmoved = (
        "las" in cloud.metadata and grid_steps(points[:: len(points) // 100 + 1], header, True) is not None
    )
    if unmoved and write_records(stream, header, whole, suffix, exactly=True):
        return lost
    lost += _choose_grid(header, *bounds(points), cloud)
    if not write_records(stream, header, whole, suffix):
        raise InputError(_UNSTORABLE)
    return lost


def rewrite(
    source: Path,
    stream: IO[bytes],
    suffix: str,
    change: Callable[[Cloud], Cloud],
    progress: Callable[[float], None],
    spacing: float | None = None,
) -> list[str]:
    """Pass a file through `change`, which may move points and alter attributes, in constant memory.

    A `spacing` thins what comes out, which takes 8 bytes for each point that is kept.
    """
    with opened(source) as reader:
        lost: list[str] = []
        original = reader.header
        empty = decode(np.empty(0, original.point_format.dtype()), original)
        first = next((part for part, _ in chunks(reader, _SAMPLE)), empty)
    first.metadata["path"] = source
    first = change(first)
    header, _ = _header(first, lost)
    changed = partial(changed_chunks, source, change, progress, spacing)
    unmoved = grid_steps(first.points, header, True) is not None
    if unmoved and write_records(stream, header, changed(), suffix, exactly=True):
        return lost
    # The header's box tells where the points will go. If it proves wrong, measure them in an extra pass.
    box = np.meshgrid(*np.linspace(np.nan_to_num(original.mins), np.nan_to_num(original.maxs), 3).T)
    reach = bounds(change(replace(empty, points=np.reshape(box, (3, -1)).T, attributes={})).points)
    if not _choose_grid(header, *reach, first) and write_records(stream, header, changed(), suffix):
        return lost
    reach = bounds(np.vstack([np.empty((0, 3)), *(bounds(part.points) for part in changed())]))
    lost += _choose_grid(header, *reach, first)
    if not write_records(stream, header, changed(), suffix):
        raise InputError(_UNSTORABLE)
    return lost


def changed_chunks(
    source: Path, change: Callable[[Cloud], Cloud], progress: Callable[[float], None], spacing: float | None
) -> Iterator[Cloud]:
    thin = Thinner(spacing)
    with opened(source) as reader:
        for part, done in chunks(reader):
            part.metadata["path"] = source
            yield thin(change(part))
            progress(done)


def _header(cloud: Cloud, lost: list[str]) -> tuple[Any, dict[str, Array]]:
    """Return a header with a dimension for each attribute, and the attributes under those names."""
    attributes = translated(cloud, "las", 65535)
    if "las" in cloud.metadata:
        header = deepcopy(cloud.metadata["las"])
        # A COPC index describes where the points were, and their places in the old file.
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [record for record in records if record.user_id != "copc"]
        for record in header.evlrs or []:  # laspy leaves other text than ASCII as bytes, and cannot write it
            if isinstance(record.description, bytes):
                record._description = record.description.decode("ascii", "ignore")
        if header.version.minor == 0:  # laspy cannot write it, and 1.1 has the same records
            header.version = laspy.header.Version(1, 1)
        encoding = header.global_encoding
        if encoding.waveform_data_packets_internal and not waveform_records(header):
            lost.append("the waveforms")
            encoding.waveform_data_packets_internal = False
        if encoding.waveform_data_packets_external:
            lost.append("the waveforms, which stay in the input's .wdp file (copy it, named like the output)")
        header.start_of_waveform_data_packet_record = 0
    else:
        coloured = all(name in attributes and holds("u2", attributes[name]) for name in COLOUR)
        header = laspy.LasHeader(version="1.4", point_format=7 if coloured else 6)
        header.global_encoding.wkt = True
        first = np.ones(len(cloud), np.uint8)
        known = set(map(plain_name, attributes))
        attributes |= {
            name: first for name in ("return_number", "number_of_returns") if plain_name(name) not in known
        }
    write_crs(header, cloud.metadata.get("crs"))
    dimensions = {dimension.name: dimension for dimension in header.point_format.dimensions[3:]}
    spelt = standard_names(header.point_format)
    columns, others = {}, {}
    for name, values in attributes.items():
        key = name if name in dimensions else spelt.get(plain_name(name), "")
        if key in dimensions and key not in columns and fits(dimensions[key], values):
            columns[key] = values
        else:
            others[name] = values
    for name in set(header.point_format.extra_dimension_names) - columns.keys():
        header.remove_extra_dim(name)
    for name, values in numbers(single_columns(others), lost, r"[^ -~]").items():
        taken = {"x", "y", "z", *header.point_format.dimension_names, *header.point_format.dtype().names}
        key = f"{name}_original" if name in taken else name
        if len(key) > _NAME_BYTES or key in taken:
            lost += named([name])
            continue
        lost += [f"{name!r} in its standard field (it is stored as {key!r})"] * (key != name)
        header.add_extra_dim(laspy.ExtraBytesParams(key, values.dtype.newbyteorder("=")))
        columns[key] = values
    # laspy would take each extra dimension's range from its first value alone: state no range instead.
    for record in header.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK) if entry.data_type else 255
    return header, columns


def standard_names(point_format: Any) -> dict[str, str]:
    """Return the standard dimensions by their plain names, as other programs and CloudCompare spell them."""
    names = point_format.standard_dimension_names
    return {prefix + plain_name(name): name for name in names for prefix in ("", "scalar")}


def fits(dimension: Any, values: Array) -> bool:
    if (
        values.shape[1:] != (dimension.num_elements,) * (dimension.num_elements > 1)
        or values.dtype.kind not in "biuf"
    ):
        return False
    if dimension.dtype is None:
        return holds("u1", values) and values.max(initial=0) <= dimension.max
    if dimension.scales is None:
        return holds(dimension.dtype.base, values)
    steps = (values - dimension.offsets) / dimension.scales
    return dimension.dtype.base.kind == "f" or (
        np.allclose(steps, np.rint(steps), rtol=1e-12, atol=1e-3)
        and holds(dimension.dtype.base, np.rint(steps))
    )


def _choose_grid(header: Any, low: Array, high: Array, cloud: Cloud) -> list[str]:
    """Set the coarsest decimal scale whose rounding is harmless, if the integers reach that far."""
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    extent, original = (high - low).max() or 1.0, cloud.metadata.get("las")
    own, was = (system(text) for text in (cloud.metadata.get("crs"), original and read_crs(original)))
    in_degrees = bool(own and own.unit is None)
    was_las = original is not None and in_degrees == bool(was and was.unit is None)
    # Axes of unknown origin may differ in unit, as degrees and metres do.
    spans = np.full(3, extent) if was_las else np.maximum(high - low, extent * 1e-6)
    needed = np.maximum(2 * harmless_rounding(spans), min(extent * _FINEST, 1e-9))
    needed = 10 ** np.floor(np.log10(needed) + 1e-9)
    needed[:2] = _DEGREE_STEP if in_degrees else needed[:2]
    wanted = np.minimum(needed, np.abs(cloud.metadata["las"].scales)) if was_las else needed
    possible = 10 ** np.ceil(np.log10(np.maximum(high - low, 1e-300) / (1.8 * STEPS)))
    header.scales = np.maximum(wanted, possible)
    unit = header.scales * 1e6
    header.offsets = np.round((low + high) / 2 / unit) * unit
    return [f"steps finer than {header.scales.max():g} over this extent"] * bool((possible > needed).any())
