"""Choose the header of a LAS or LAZ file, and write it whole or as a stream of chunks."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import IO, Any

import laspy
import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..attributes import COLOUR, holds, named, numbers, plain_name, single_columns, translated, unheld
from ..columns import bounds, harmless_rounding, spatial
from .crs import write_crs
from .reader import chunks, decode, opened
from .records import STEPS, grid_steps, write_records

_FINEST = 1e-9  # as a share of the extent: a flat axis needs no finer grid
_NAME_BYTES = 32
_SAMPLE = 1000  # points that show what a change does to the header
_UNSTORABLE = "LAS cannot hold points that are not finite; write .ply or .pcd instead"


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    points = spatial(cloud)
    lost = unheld(cloud, "faces", "comments")
    header, columns = _header(cloud, lost)
    whole = [Cloud(points, columns, metadata=cloud.metadata)]
    # Points that have not moved keep their grid. A sample spares most moved clouds the attempt.
    unmoved = (
        "las" in cloud.metadata and grid_steps(points[:: len(points) // 100 + 1], header, True) is not None
    )
    if unmoved and write_records(stream, header, whole, suffix, exactly=True):
        return lost
    lost += _choose_grid(header, *bounds(points), "las" in cloud.metadata)
    if not write_records(stream, header, whole, suffix):
        raise InputError(_UNSTORABLE)
    return lost


def rewrite(
    source: Path,
    stream: IO[bytes],
    suffix: str,
    change: Callable[[Cloud], Cloud],
    progress: Callable[[float], None],
) -> list[str]:
    """Pass a file through `change`, which may move points and alter attributes, in constant memory."""

    def changed() -> Iterator[Cloud]:
        with opened(source) as reader:
            for part, done in chunks(reader):
                yield change(part)
                progress(done)

    with opened(source) as reader:
        lost: list[str] = []
        original = reader.header
        first = next(
            chunks(reader, _SAMPLE), (decode(np.empty(0, original.point_format.dtype()), original),)
        )[0]
        header, _ = _header(change(first), lost)
    # The header's box tells where the points will go. If it proves wrong, measure them in an extra pass.
    box = np.meshgrid(*np.linspace(np.nan_to_num(original.mins), np.nan_to_num(original.maxs), 3).T)
    reach = bounds(change(Cloud(np.reshape(box, (3, -1)).T)).points)
    if not _choose_grid(header, *reach, True) and write_records(stream, header, changed(), suffix):
        return lost
    header.scales = original.scales.copy()
    reach = bounds(np.vstack([np.empty((0, 3)), *(bounds(part.points) for part in changed())]))
    lost += _choose_grid(header, *reach, True)
    if not write_records(stream, header, changed(), suffix):
        raise InputError(_UNSTORABLE)
    return lost


def _header(cloud: Cloud, lost: list[str]) -> tuple[Any, dict[str, Array]]:
    """Return a header with a dimension for each attribute, and the attributes under those names."""
    attributes = translated(cloud, "las")
    if "las" in cloud.metadata:
        header = deepcopy(cloud.metadata["las"])
        # A COPC index describes where the points were, and their places in the old file.
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [record for record in records if record.user_id != "copc"]
        for record in header.evlrs or []:  # laspy leaves other text than ASCII as bytes, and cannot write it
            if isinstance(record.description, bytes):
                record._description = record.description.decode("ascii", "ignore")
        if header.global_encoding.waveform_data_packets_internal and header.version.minor < 4:
            lost.append("the waveforms")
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
    spelt = {plain_name(name): name for name in header.point_format.standard_dimension_names}
    columns, others = {}, {}
    for name, values in attributes.items():
        key = name if name in dimensions else spelt.get(plain_name(name), "")
        if key in dimensions and key not in columns and _fits(dimensions[key], values):
            columns[key] = values
        else:
            others[name] = values
    for name in others.keys() & set(header.point_format.extra_dimension_names):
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


def _fits(dimension: Any, values: Array) -> bool:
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


def _choose_grid(header: Any, low: Array, high: Array, was_las: bool) -> list[str]:
    """Set the coarsest decimal scale whose rounding is harmless, if the integers reach that far."""
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    extent = (high - low).max() or 1.0
    # Axes of unknown origin may differ in unit, as degrees and metres do.
    spans = np.full(3, extent) if was_las else np.maximum(high - low, extent * 1e-6)
    needed = np.maximum(2 * harmless_rounding(spans), min(extent * _FINEST, 1e-9))
    needed = 10 ** np.floor(np.log10(needed) + 1e-9)
    wanted = np.minimum(needed, np.abs(header.scales)) if was_las else needed
    possible = 10 ** np.ceil(np.log10(np.maximum(high - low, 1e-300) / (1.8 * STEPS)))
    header.scales = np.maximum(wanted, possible)
    unit = header.scales * 1e6
    header.offsets = np.round((low + high) / 2 / unit) * unit
    return [f"steps finer than {header.scales.max():g} over this extent"] * bool((possible > needed).any())
