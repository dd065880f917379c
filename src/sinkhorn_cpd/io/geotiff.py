"""Elevation models as GeoTIFF: a point at the middle of each cell that has a height."""

import warnings
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError, MissingExtraError
from .attributes import named, unheld
from .columns import harmless_rounding
from .raster import cell_size, resampled

_MEASURES = (
    "deviation",
    "level_of_detection",
    "significant",
)  # written as bands, as are those that were read
_NO_DATA = -9999.0
_SPARSEST = 50  # cells of its former grid that a moved model may take for each that it had


class Grid(NamedTuple):
    """A raster's 3 × 3 `matrix` from (column, row, 1) to the map, its `shape`, CRS and other `bands`."""

    matrix: Array
    shape: tuple[int, int]
    crs: str | None
    bands: tuple[str, ...]


def _rasterio() -> Any:
    try:
        import rasterio
    except ImportError as error:
        raise MissingExtraError("GeoTIFF", "raster") from error
    return rasterio


def read(path: Path) -> Cloud:
    rasterio = _rasterio()
    try:
        with warnings.catch_warnings(), rasterio.Env(GTIFF_REPORT_COMPD_CS=True):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(path.resolve(), driver="GTiff") as file:
                if file.transform.is_identity:
                    raise InputError("this image has no place on a map, so it is no elevation model")
                if {kind.name for kind in file.colorinterp} & {"red", "palette"}:
                    raise InputError("this is a picture in colour, not an elevation model")
                bands = file.read(masked=True, out_dtype=np.float64).filled(np.nan)
                bands = bands * np.reshape(file.scales, (-1, 1, 1)) + np.reshape(file.offsets, (-1, 1, 1))
                names = tuple(name or f"band_{k}" for k, name in enumerate(file.descriptions[1:], 2))
                grid = Grid(
                    np.reshape(file.transform[:9], (3, 3)), file.shape, file.crs and file.crs.to_wkt(), names
                )
    except rasterio.errors.RasterioError as error:
        raise InputError(f"not valid GeoTIFF: {error.__cause__ or error}") from error
    rows, columns = np.nonzero(np.isfinite(bands[0]))
    if not len(rows):
        raise InputError("no cell has a height")
    x, y = grid.matrix[:2, :2] @ np.array([columns + 0.5, rows + 0.5]) + grid.matrix[:2, 2:]
    attributes = {name: band[rows, columns] for name, band in zip(names, bands[1:], strict=True)}
    metadata = {"geotiff": grid} | ({"crs": grid.crs} if grid.crs else {})
    return Cloud(np.column_stack([x, y, bands[0, rows, columns]]), attributes, metadata=metadata)


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    rasterio = _rasterio()
    if cloud.points.shape[1] != 3:
        raise InputError(f"an elevation model needs 3-D points, not {cloud.points.shape[1]}-D ones")
    if not (valid := np.isfinite(cloud.valid_points()).all(axis=1)).any():
        raise InputError("no point is finite")
    points, former, crs = (
        cloud.points[valid],
        cloud.metadata.get("geotiff"),
        cloud.metadata.get("crs") or None,
    )
    names = [name for name in cloud.attributes if name in (*_MEASURES, *(former.bands if former else ()))]
    matrix, shape = _grid_for(points, former if former and former.crs == crs else None)
    columns = [points[:, 2], *(np.asarray(cloud.attributes[name], np.float64)[valid] for name in names)]
    bands = np.array([resampled(_cells(points, matrix), column, shape) for column in columns])
    rounding = np.nanmax(abs(bands[0] - bands[0].astype(np.float32)), initial=0)
    kind = "float32" if rounding <= harmless_rounding(np.ptp(points, axis=0).max()) else "float64"
    empty = np.nan if (bands == _NO_DATA).any() else _NO_DATA
    layout = {"height": shape[0], "width": shape[1], "count": len(bands), "dtype": kind, "nodata": empty}
    place = {"crs": crs, "transform": rasterio.Affine(*matrix[:2].ravel())}
    packing = {"compress": "deflate", "predictor": 3, "tiled": True, "bigtiff": "if_safer"}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", **layout, **place, **packing) as file:
            file.write(np.where(np.isnan(bands), empty, bands).astype(kind))
            file.descriptions = ("elevation", *names)
        stream.write(memory.getbuffer())
    lost = named(name for name in cloud.attributes if name not in names) + unheld(cloud, "faces", "comments")
    return lost + [f"single points (they became cells {np.hypot(*matrix[:2, 0]):g} wide)"] * (not former)


def _cells(points: Array, matrix: Array) -> Array:
    """Return (2, N) rows and columns, which are whole at the middles of cells."""
    return (np.linalg.solve(matrix[:2, :2], (points[:, :2] - matrix[:2, 2]).T) - 0.5)[::-1]


def _grid_for(points: Array, former: Grid | None) -> tuple[Array, tuple[int, int]]:
    """Keep a model's cells, and its extent if that still holds it. Other clouds get cells of a round size."""
    if former:
        cells = np.round(_cells(points, matrix := former.matrix))
        if (cells >= 0).all() and (cells.max(axis=1) < former.shape).all():
            return matrix, former.shape
        growth = np.prod(np.ptp(cells, axis=1) + 1) / np.prod(former.shape)
    if not former or growth > _SPARSEST:
        size = cell_size(points[:, :2])
        cells = np.round(_cells(points, matrix := np.diag([size, -size, 1])))
    (top, left), (bottom, right) = cells.min(axis=1), cells.max(axis=1)
    if (bottom - top + 1) * (right - left + 1) > 1e6 + 1000 * len(points):
        raise InputError("the points are too scattered for a raster: remove those that lie far from the rest")
    return matrix @ [[1, 0, left], [0, 1, top], [0, 0, 1]], (int(bottom - top + 1), int(right - left + 1))
