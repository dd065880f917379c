"""Change the CRS or the unit of a cloud, as `scpd convert` does."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from .cloud import Cloud
from .errors import InputError
from .io.crs import Reprojection, System, in_unit, system, with_heights, wkt_of
from .io.formats import format_name, naming, read
from .transforms import Linear
from .transforms.clouds import move


@dataclass(frozen=True)
class Conversion:
    """Call it on a cloud, or on each chunk of one.

    Attributes:
        scale: The factor for every coordinate. The cloud's own CRS then gets the new unit.
        source_crs: What the points are in, once scaled, in place of what the cloud says.
        crs: What to reproject them to. If it has no heights, they keep their datum and take its unit.
    """

    scale: float = 1.0
    source_crs: str | None = None
    crs: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.scale < np.inf:
            raise InputError(f"the scale must be a positive number, not {self.scale}")
        if self.crs and self.scale != 1 and not self.source_crs:
            raise InputError(
                "--crs sets the unit by itself: leave out --scale, or say by --source-crs what it gives"
            )

    def __call__(self, cloud: Cloud) -> Cloud:
        dimension, text = cloud.points.shape[1], self.source_crs or cloud.metadata.get("crs")
        if self.scale != 1:
            cloud = Linear(np.diag([*[self.scale] * dimension, 1.0]))(cloud)
            text = self.source_crs or (text and _scaled(text, self.scale))
        if self.crs:
            if not text or system(text) is None:
                raise InputError("it states no CRS that can be read; say what it is in with --source-crs")
            projection, end = _route(text, self.crs, dimension)
            cloud, text = _reprojected(cloud, projection), end
        # A table's header, and a CAD file's note, may name the old axes and unit.
        stale = ("text", "unit") if self.crs or self.scale != 1 else ()
        metadata = {key: value for key, value in cloud.metadata.items() if key not in stale}
        return replace(cloud, metadata=metadata | ({"crs": text} if text else {}))


def crs_named(name: str) -> str:
    """Return the WKT for a code such as EPSG:25832, for WKT or a PROJ string, or for the CRS of a file."""
    text: str | None = name
    if name.lower().endswith((".prj", ".wkt")):
        with naming(name):
            text = Path(name).read_text("utf-8-sig", "replace")
    elif format_name(name) == "las":
        from .io.las.crs import read_crs
        from .io.las.reader import opened

        with naming(name), opened(Path(name)) as reader:
            text = read_crs(reader.header)
    elif format_name(name) and "=" not in name:
        text = read(name).metadata.get("crs")
    if (found := system(text)) is None:
        raise InputError(
            f"{name[:80]!r} gives no CRS; write a code such as EPSG:25832, or name a file that has one"
        )
    return wkt_of(found.whole)


def _scaled(text: str, scale: float) -> str:
    if (own := system(text)) is None or own.unit is None:
        raise InputError("its CRS has no unit of length to change; use --crs")
    flat = in_unit(own.horizontal, own.unit / scale)
    return wkt_of(
        flat if own.vertical is None else with_heights(flat, in_unit(own.vertical, own.height_unit / scale))
    )


@lru_cache(8)
def _route(source: str, target: str, dimension: int) -> tuple[Reprojection, str]:
    start, end = system(source), system(target)
    assert start is not None and end is not None
    if dimension > 3 or (dimension == 2 and (start.horizontal.is_geocentric or end.horizontal.is_geocentric)):
        raise InputError(f"these systems do not hold {dimension}-D points")
    if start.is_placed != end.is_placed:
        raise InputError("a site's own grid lies on no map: register the cloud, or give --source-crs")
    if len(end.whole.axis_info) == 2 and start.vertical is not None and start.height_datum:
        vertical = in_unit(start.vertical, end.height_unit)
        end = System(with_heights(end.horizontal, vertical), end.horizontal, vertical)
    return Reprojection(start, end, dimension), wkt_of(end.whole)


def _reprojected(cloud: Cloud, projection: Reprojection) -> Cloud:
    with np.errstate(invalid="ignore"):
        moved = move(cloud, projection)
    if (np.isfinite(cloud.points).all(axis=1) & ~np.isfinite(moved.points).all(axis=1)).any():
        raise InputError("some points lie outside what the projection covers; is the file's CRS right?")
    return moved
