"""The CRS of a LAS header: WKT, or the GeoTIFF keys of versions before 1.4."""

import re
import struct
from functools import lru_cache
from typing import Any

import laspy
import numpy as np

from ..crs import in_unit, system, unit_name, with_heights, wkt_of

OWNER = "LASF_Projection"
_WKT, _KEYS, _DOUBLES = 2112, 34735, 34736  # the records
_MODEL, _GEODETIC, _PROJECTED, _PROJECTION, _METHOD, _UNIT = 1024, 2048, 3072, 3074, 3075, 3076
_VERTICAL, _HEIGHT_UNIT = 4096, 4099
_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_WKT1 = re.compile(r"\s*[A-Z_]+(?<!R)CS\[")
_EPSG = range(1024, 32767)
# Projections that a file spells out: GeoTIFF's numbers for the usual methods and their parameters.
_METHODS = {1: "tmerc", 8: "lcc", 11: "aea"}
_PARAMETERS = {3078: "lat_1", 3079: "lat_2", 3080: "lon_0", 3081: "lat_0", 3082: "x_0", 3083: "y_0"}
_PARAMETERS |= {3084: "lon_0", 3085: "lat_0", 3086: "x_0", 3087: "y_0", 3088: "lon_0", 3092: "k_0"}


def read_crs(header: Any) -> str | None:
    """Return the WKT, "" for records that state none we can read, or None without such records."""
    records = {one.record_id: one for one in (*header.vlrs, *(header.evlrs or ())) if one.user_id == OWNER}
    if not records:
        return None
    text = getattr(records.get(_WKT), "string", "").strip("\0 \n'")
    if _KEYS not in records or (text and header.global_encoding.wkt):
        return text
    stored = (bytes(records[key].record_data_bytes()) if key in records else b"" for key in (_KEYS, _DOUBLES))
    keyed = _from_keys(*stored)
    return text if text and not ((found := system(keyed)) and found.is_placed) else keyed


@lru_cache(16)
def _from_keys(directory: bytes, doubles: bytes) -> str:
    import pyproj

    numbers = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist()
    keys: dict[int, Any] = {
        key: numbers[value] if place else value
        for key, place, _, value in struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8])
        if not place or (place == _DOUBLES and value < len(numbers))
    }
    unit, height_unit = _UNITS.get(keys.get(_UNIT, 0)), _UNITS.get(keys.get(_HEIGHT_UNIT, 0))
    try:
        crs = _horizontal(keys, unit)
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None and unit:  # where it lies is unknown, but its unit still counts
        crs = pyproj.CRS(f'LOCAL_CS["an unknown grid",UNIT["{unit_name(unit)}",{unit!r}]]')
    if crs is None:
        return ""
    if len(crs.axis_info) > 2:
        return wkt_of(crs)
    try:
        vertical = pyproj.CRS.from_epsg(keys[_VERTICAL]) if keys.get(_VERTICAL) in _EPSG else None
    except pyproj.exceptions.CRSError:  # GeoTIFF 1.0 numbers datums and ellipsoids here
        vertical = None
    if vertical is None or not vertical.is_vertical or vertical.is_compound:
        if height_unit in (
            None,
            1.0 if crs.is_geographic else unit or crs.axis_info[0].unit_conversion_factor,
        ):
            return wkt_of(crs)
        vertical = pyproj.CRS('VERT_CS["height",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]')
    return wkt_of(with_heights(crs, in_unit(vertical, height_unit) if height_unit else vertical))


def _horizontal(keys: dict[int, Any], unit: float | None) -> Any:
    from pyproj.crs import CRS, CoordinateOperation, ProjectedCRS

    geodetic = CRS.from_epsg(keys[_GEODETIC]) if keys.get(_GEODETIC) in _EPSG else None
    if keys.get(_PROJECTED) in _EPSG:
        crs = CRS.from_epsg(keys[_PROJECTED])
    elif keys.get(_MODEL) in (2, 3) or not keys.keys() & {_MODEL, _PROJECTED, _PROJECTION, _METHOD}:
        return geodetic or (CRS.from_epsg(4326) if keys.get(_MODEL) == 2 else None)
    elif geodetic and keys.get(_PROJECTION) in _EPSG:
        conversion: Any = CoordinateOperation.from_epsg(keys[_PROJECTION])
        crs = ProjectedCRS(conversion, f"{geodetic.name} / {conversion.name}", geodetic_crs=geodetic)
    elif geodetic and keys.get(_METHOD) in _METHODS:
        terms = {
            name: keys[key] * ((unit or 1) if name in ("x_0", "y_0") else 1)
            for key, name in _PARAMETERS.items()
            if key in keys
        }
        conversion = CRS({"proj": _METHODS[keys[_METHOD]], **terms}).coordinate_operation
        crs = ProjectedCRS(conversion, f"{geodetic.name} / a projection of its own", geodetic_crs=geodetic)
    else:
        return None
    return in_unit(CRS(crs), unit) if unit and crs.is_projected else crs


def write_crs(header: Any, text: str | None) -> None:
    """Make the header state this system, or none. Records that state it already stay as they are."""
    if text == read_crs(header):
        return
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [
            one
            for one in records
            if one.user_id != OWNER and (one.user_id, one.record_id) != ("liblas", _WKT)
        ]
    if not text:
        return
    own = system(text)
    if header.version.minor < 4 and own and own.code and not own.horizontal.is_geocentric:
        units = {unit_name(metres): code for code, metres in _UNITS.items()}
        codes = map(int, own.code.removeprefix("EPSG:").split("+"))
        keys = dict(zip((_PROJECTED if own.unit else _GEODETIC, _VERTICAL), codes, strict=False))
        keys[_MODEL] = 1 if own.unit else 2
        for key, metres in ((_UNIT, own.unit), (_HEIGHT_UNIT, own.vertical and own.height_unit)):
            if metres and unit_name(metres) in units:
                keys[key] = units[unit_name(metres)]
        rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in sorted(keys.items()))]
        raw = laspy.VLR(OWNER, _KEYS, "GeoTIFF GeoKeyDirectoryTag", np.array(rows, "<u2").tobytes())
        header.vlrs.append(laspy.vlrs.known.GeoKeyDirectoryVlr.from_raw(raw))
    else:
        header.vlrs.append(
            laspy.vlrs.known.WktCoordinateSystemVlr(
                wkt_of(own.whole) if own and not _WKT1.match(text) else text
            )
        )
        header.global_encoding.wkt = header.version.minor >= 4
