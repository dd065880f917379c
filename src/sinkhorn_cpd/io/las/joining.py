"""One LAS header for clouds from unlike files."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import laspy
import numpy as np

from ...cloud import Array, Cloud
from ..attributes import COLOUR, plain_name
from .crs import write_crs
from .records import waveform_records
from .writer import fits, standard_names

_ANGLE_STEP = 0.006  # degrees, from point format 6 on
_WAVEFORMS = set(laspy.PointFormat(9).dimension_names) - set(laspy.PointFormat(6).dimension_names)


def common_header(
    clouds: Sequence[Cloud], tables: list[dict[str, Array]], names: Sequence[str], lost: list[str]
) -> Any:
    """Return a header for all the clouds, and bring their attributes in `tables` into its terms."""
    headers = [cloud.metadata.get("las") for cloud in clouds]
    known = [one for one in headers if one is not None]
    header = deepcopy(known[0])
    if all(one is known[0] for one in headers):  # parts of one file
        return header
    if any(one.point_format.has_waveform_packet for one in known):
        lost.append("the waveforms are left out")
        header.global_encoding.waveform_data_packets_internal = False
        header.global_encoding.waveform_data_packets_external = False
        for at in reversed(waveform_records(header)):
            del header.evlrs[at]
    present = {name for table in tables for name in table} - _WAVEFORMS
    if None in headers or max(one.point_format.id for one in known) > 5:
        number = 8 if "nir" in present else 7 if present >= set(COLOUR) else 6
    else:
        number = ("gps_time" in present) + 2 * (present >= set(COLOUR))
    if number != header.point_format.id:
        point_format = laspy.PointFormat(number)
        standard = set(point_format.dimension_names)
        point_format.dimensions += [
            one for one in header.point_format.extra_dimensions if one.name not in standard
        ]
        version = max(header.version, laspy.header.Version(1, 4 if number > 5 else 2))
        if number > 5 >= header.point_format.id:  # these formats take the CRS only as WKT, so write it anew
            write_crs(header, None)
        header.set_version_and_point_format(version, point_format)
    for table, own, cloud in zip(tables, headers, clouds, strict=True):
        for name in _WAVEFORMS & table.keys():
            del table[name]
        if number > 5 and "scan_angle_rank" in table and "scan_angle" not in table:
            table["scan_angle"] = np.rint(table.pop("scan_angle_rank") / _ANGLE_STEP).astype(np.int16)
        if own is None:
            _standardise(table, header.point_format, lost)
            for name in ("return_number", "number_of_returns"):
                table.setdefault(name, np.ones(len(cloud), np.uint8))
    _one_clock(header, headers, tables, list(map(len, clouds)), names, lost)
    return header


def _standardise(table: dict[str, Array], point_format: Any, lost: list[str]) -> None:
    """Give another format's attributes the standard's names and types, or keep them out of its fields."""
    spelt = standard_names(point_format)
    for name in [name for name in table if plain_name(name) in spelt and name not in COLOUR]:
        dimension, values = point_format.dimension_by_name(spelt[plain_name(name)]), table.pop(name)
        if fits(dimension, values):
            table[dimension.name] = values.astype(dimension.dtype or np.uint8)
        else:
            table[f"{name}_original"] = values
            lost.append(f"some values of {name!r} do not fit its LAS field, and are in '{name}_original'")


def _one_clock(
    header: Any,
    headers: list[Any],
    tables: list[dict[str, Array]],
    counts: list[int],
    names: Sequence[str],
    lost: list[str],
) -> None:
    """Seconds of the week cannot become standard time, since the files do not say which week."""
    timed = [at for at, own in enumerate(headers) if own is not None and "gps_time" in tables[at]]
    weekly = [at for at in timed if not headers[at].global_encoding.gps_time_type]
    for at, table in enumerate(tables) if timed else ():
        table.setdefault("gps_time", np.zeros(counts[at]))  # readers expect a number here
    header.global_encoding.gps_time_type = int(len(weekly) < len(timed))
    if 0 < len(weekly) < len(timed):
        for at in weekly:
            tables[at]["gps_week_time"] = tables[at]["gps_time"]
            tables[at]["gps_time"] = np.zeros(counts[at])
        files = ", ".join(names[at] for at in weekly)
        lost.append(
            f"the GPS times of {files} are seconds of the week, unlike the rest, and are in 'gps_week_time'"
        )
