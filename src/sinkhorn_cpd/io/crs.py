"""Coordinate reference systems, held as WKT: what they say, and how points pass from one to another."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError


@dataclass(frozen=True, eq=False)
class System:
    """A `pyproj.CRS` taken apart.

    Attributes:
        horizontal: Without the heights, unless it is geocentric.
        vertical: The system of the heights, if one is named.
    """

    whole: Any
    horizontal: Any
    vertical: Any

    @property
    def unit(self) -> float | None:
        """Of x and y, in metres; None for degrees."""
        return None if self.horizontal.is_geographic else self.horizontal.axis_info[0].unit_conversion_factor

    @property
    def height_unit(self) -> float:
        """In metres. Heights that name no unit have that of x and y."""
        axes = self.whole.axis_info
        return axes[2].unit_conversion_factor if len(axes) > 2 else self.unit or 1.0

    @property
    def height_datum(self) -> str | None:
        """What heights are measured from, if that is stated."""
        if self.vertical is None:
            return "the ellipsoid" if len(self.whole.axis_info) > 2 and self.is_placed else None
        datum = self.vertical.datum
        return None if datum is None or datum.name.lower().startswith(("unknown", "unnamed")) else datum.name

    @property
    def is_placed(self) -> bool:
        """Whether it lies anywhere on the Earth, which a site's own grid does not."""
        return self.horizontal.geodetic_crs is not None

    @cached_property
    def code(self) -> str | None:
        """Such as "EPSG:26910+5703", if every part has a number."""
        codes = [part.to_epsg() for part in (self.horizontal, self.vertical) if part is not None]
        return "EPSG:" + "+".join(map(str, codes)) if all(codes) else None


@lru_cache(64)
def system(text: str | None) -> System | None:
    """Parse WKT or a code; None if it states no horizontal system that PROJ understands."""
    if not text:
        return None
    import pyproj

    try:
        whole: Any = pyproj.CRS(text)
        if not re.search(r"[:=\[]|^\d+$", text) and text.strip().lower() != whole.name.lower():
            return None  # PROJ takes any word for a part of some system's name
        whole = whole.source_crs if whole.is_bound else whole
        parts: list[Any] = [part.source_crs if part.is_bound else part for part in whole.sub_crs_list] or [
            whole
        ]
        if parts[0].is_vertical or len(parts[0].axis_info) < 2:
            return None
        flat = parts[0] if parts[0].is_geocentric or len(parts[0].axis_info) == 2 else parts[0].to_2d()
    except (pyproj.exceptions.CRSError, UnicodeError):
        return None
    return System(whole, flat, next((part for part in parts[1:] if part.is_vertical), None))


def name_of(text: str) -> str:
    found = system(text)
    return found.whole.name if found else text.split('"')[1] if '"' in text else text or "unreadable"


def wkt_of(crs: Any) -> str:
    """Return WKT 1, which the LAS standard asks for, or WKT 2 for what that cannot say."""
    import pyproj

    try:
        return crs.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        return crs.to_wkt()


def in_unit(crs: Any, metres: float, axes: slice = slice(None)) -> Any:
    """Return a projected or vertical system with its `axes` in another unit, under its EPSG name if any."""
    import pyproj

    if all(np.isclose(axis.unit_conversion_factor, metres, 1e-9, 0) for axis in crs.axis_info[axes]):
        return crs
    parts = {key: value for key, value in crs.to_json_dict().items() if key not in ("id", "ids")}
    for axis in parts["coordinate_system"]["axis"][axes]:
        axis["unit"] = {"type": "LinearUnit", "name": unit_name(metres), "conversion_factor": metres}
    parts["coordinate_system"].pop("id", None)
    changed = pyproj.CRS.from_json_dict(parts | {"name": f"{crs.name} in {unit_name(metres)}"})
    return pyproj.CRS.from_epsg(code) if (code := changed.to_epsg()) else changed


def unit_name(metres: float) -> str:
    known = {1.0: "metre", 0.3048: "foot", 1200 / 3937: "US survey foot", 1e-3: "millimetre"}
    return next((name for size, name in known.items() if np.isclose(size, metres, 1e-9, 0)), f"{metres:g} m")


def with_heights(horizontal: Any, vertical: Any) -> Any:
    from pyproj.crs import CompoundCRS

    return CompoundCRS(f"{horizontal.name} + {vertical.name}", [horizontal, vertical])


class Reprojection:
    """The map from one system to another, for points of `dimension` 2 or 3, with x east and y north.

    Heights change their unit, and their datum too if both systems state one and `datums` is set.
    """

    def __init__(self, source: System, target: System, dimension: int = 3, datums: bool = True) -> None:
        import pyproj

        self.dimension, self._source, self._target = dimension, source, target
        self._transformer: Any = None
        heights = source.height_datum, target.height_datum
        shifted = datums and dimension == 3 and None not in heights and heights[0] != heights[1]
        self._spatial = shifted or source.horizontal.is_geocentric or target.horizontal.is_geocentric
        if source.is_placed and target.is_placed:
            start, end = (
                _in_space(end, shifted) if self._spatial else end.horizontal for end in (source, target)
            )
            try:
                self._transformer = pyproj.Transformer.from_crs(
                    start, end, always_xy=True, allow_ballpark=False if shifted else None
                )
            except pyproj.exceptions.ProjError as error:
                cause = f"heights above {heights[0]} need a geoid grid to become heights above {heights[1]}"
                raise InputError(
                    f"{cause}: install it with `pyproj sync`, or name a system without heights"
                    if shifted
                    else f"PROJ knows no way from {source.whole.name} to {target.whole.name}"
                ) from error

    def __call__(self, points: Array) -> Array:
        """Map (N, D) points; those that the projection cannot reach become infinite."""
        source, target = self._source, self._target
        x, y = points[:, 0], points[:, 1]
        z = points[:, 2] * source.height_unit if self.dimension == 3 else np.zeros(len(points))
        if self._transformer is None:  # a site's own grid has only its unit to change
            x, y = (values * (source.unit or 1) / (target.unit or 1) for values in (x, y))
        else:  # as lists if there is one point, which pyproj would take for a scalar
            given = [values.tolist() if len(points) == 1 else values for values in (x, y, z)]
            x, y, shifted = self._transformer.transform(*given)
            z = np.asarray(shifted) if self._spatial else z
        return np.column_stack([x, y, z / target.height_unit][: self.dimension])

    def jacobian(self, points: Array) -> Array:
        """Return (N, D, D), by which normals turn. With degrees on one side they stay east, north and up."""
        axes = np.eye(self.dimension)
        if self._source.unit is None or self._target.unit is None:
            return np.broadcast_to(axes, (len(points), *axes.shape))
        moved, step = self(points), 1 / self._source.unit
        return np.stack([self(points + by) - moved for by in step * axes], axis=2) / step


def _in_space(end: System, datum: bool) -> Any:
    """Return the 3-D system with heights in metres: above its own datum, or else above the ellipsoid."""
    if datum and end.vertical is not None:
        return with_heights(end.horizontal, in_unit(end.vertical, 1.0))
    return end.horizontal if end.horizontal.is_geocentric else end.horizontal.to_3d()


def wgs84() -> str:
    """Return what longitudes and latitudes are in where nothing else is said."""
    import pyproj

    return wkt_of(pyproj.CRS.from_epsg(4326))
