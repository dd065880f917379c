"""Other libraries' objects as clouds, told by what they offer, so that none of them is imported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..cloud import Array, Cloud, as_array
from ..errors import InputError
from .attributes import COLOUR, NORMAL
from .axes import TITLE_HINT, are_generic, declared, likely_axes, plain_axes
from .polygons import Ragged, triangulate, unstripped


def from_object(data: Any, name: str) -> Cloud:
    """Return an array, tensor or data frame, or an object of Open3D, trimesh, PyVista, VTK or laspy."""
    if isinstance(data, Cloud):
        return data
    if (columns := _columns(data)) is not None:
        return _from_columns(columns, name)
    if hasattr(data, "GetPointData"):
        return from_vtk(data)
    if hasattr(data, "point_format"):
        return _from_laspy(data)
    if hasattr(data, "to_legacy"):
        data = data.to_legacy()
    elif hasattr(data, "to_geometry"):  # a trimesh.Scene: its parts, each where the scene puts it
        data = data.to_geometry()
    if not hasattr(data, "vertices") and not hasattr(data, "points"):
        return Cloud(as_array(data, name))
    points = as_array(data.vertices if hasattr(data, "vertices") else data.points, name)
    faces = np.asarray(data.faces if hasattr(data, "faces") else getattr(data, "triangles", ()))
    return Cloud(points, _appearance(data, len(points)), faces if faces.size else None)


def points_of(data: Any, name: str) -> Array:
    return (
        as_array(data, name)
        if type(data) is np.ndarray and not data.dtype.names
        else from_object(data, name).points
    )


def _appearance(data: Any, count: int) -> dict[str, Array]:
    """Return the colours, and Open3D's normals. trimesh would make up both if it were asked for them."""
    if hasattr(data, "visual"):
        parts = (
            [(COLOUR, data.visual.vertex_colors)] if getattr(data.visual, "kind", None) == "vertex" else []
        )
    else:
        prefix = "vertex_" * hasattr(data, "vertices")
        parts = [
            (names, getattr(data, prefix + key, ()))
            for names, key in ((COLOUR, "colors"), (NORMAL, "normals"))
        ]
    return {
        key: column
        for names, values in parts
        if np.ndim(values) == 2 and len(values) == count
        for key, column in zip(names, np.array(values).T, strict=False)
    }


def _columns(data: Any) -> list[tuple[str, Any]] | None:
    """Return the named columns of a data frame, a mapping or an array of records."""
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "items")):
        return [(str(key), values) for key, values in data.items()]
    if isinstance(data, np.ndarray):
        return [(key, data[key].ravel()) for key in data.dtype.names] if data.dtype.names else None
    keys = getattr(data, "column_names", None) or getattr(data, "columns", None)  # Arrow, Polars
    return None if keys is None else [(str(key), data[key]) for key in keys]


def _from_columns(given: list[tuple[str, Any]], name: str) -> Cloud:
    names = [key for key, _ in given]
    columns = [values if isinstance(values, np.ndarray) else np.asarray(values) for _, values in given]
    if any(values.shape[:1] != columns[0].shape[:1] or not values.ndim for values in columns) or not columns:
        raise InputError(f"{name} must be an array of real numbers, or named columns of one length")
    kinds = ["f" if values.dtype.kind in "iuf" and values.ndim == 1 else "O" for values in columns]
    numbered = all(key.isdecimal() for key in names)
    if numbered or (not likely_axes(names) and are_generic(names) and set(kinds) == {"f"} and len(names) < 4):
        axes = list(range(len(names)))
    else:
        try:
            axes = plain_axes(names, kinds)
        except InputError as error:
            cause = str(error).partition(". Choose")[0].replace(TITLE_HINT, "")
            raise InputError(
                f"{name}: {cause}. Name them x, y and z, or pass them alone as an array"
            ) from None
    points = np.column_stack([as_array(columns[at], name) for at in axes])
    attributes = {key: columns[at] for at, key in enumerate(names) if at not in axes}
    return Cloud(
        points,
        attributes,
        metadata={key: text for key, text in declared([names[at] for at in axes]).items() if key == "crs"},
    )


def _from_laspy(data: Any) -> Cloud:
    from .las.reader import decode

    if hasattr(data, "header") and hasattr(data, "points"):
        return decode(data.points.array, data.header)
    if hasattr(data, "scales"):  # a chunk of points
        return Cloud(np.column_stack([data.x, data.y, data.z]), {"withheld": np.asarray(data.withheld)})
    raise InputError("this laspy object has no scaled points; pass what laspy.read returns")


def from_vtk(data: Any) -> Cloud:
    """Return a VTK or PyVista data set: its points, their arrays, and the triangles of its surface."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    if not data.GetNumberOfPoints():
        return Cloud(np.empty((0, 3)))
    stored = vtk_to_numpy(data.GetPoints().GetData()) if data.IsA("vtkPointSet") else np.asarray(data.points)
    arrays = data.GetPointData()
    attributes: dict[str, Array] = {}
    for at in range(arrays.GetNumberOfArrays()):
        array = arrays.GetAbstractArray(at)
        key = array.GetName() or f"array_{at}"
        if array is arrays.GetNormals():
            attributes |= dict(zip(NORMAL, vtk_to_numpy(array).T.copy(), strict=True))
        elif array.IsNumeric() and not array.IsA("vtkBitArray"):
            attributes[f"{key}_" if key in ("x", "y", "z") else key] = vtk_to_numpy(array).copy()
        else:
            attributes[key] = np.array(
                [array.GetVariantValue(row).ToString() for row in range(len(stored))], object
            )
    extras = ["the cells' own arrays"] * bool(data.GetCellData().GetNumberOfArrays())
    cloud = Cloud(
        np.array(stored, np.float64),
        attributes,
        metadata={"single": stored.dtype == np.float32, "extras": extras},
    )
    rows = np.arange(len(stored))
    if not data.IsA("vtkPolyData"):
        extras.append("the cells of the volume")
        surface = vtkGeometryFilter()
        surface.PassThroughPointIdsOn()
        surface.SetInputData(data)
        surface.Update()
        data = surface.GetOutput()
        if (kept := data.GetPointData().GetArray("vtkOriginalPointIds")) is not None:
            rows = vtk_to_numpy(kept)
    extras += ["the lines"] * bool(data.GetNumberOfLines())

    def ragged(cells: Any) -> Ragged:
        offsets, corners = vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray())
        lengths = np.diff(offsets)
        if (
            (lengths < 0).any()
            or lengths.sum() != len(corners)
            or ((corners < 0) | (corners >= len(rows))).any()
        ):
            raise InputError(f"a cell refers to a point that is not among the {len(rows)} there are")
        return Ragged(lengths, rows[corners])

    parts = [triangulate(ragged(data.GetPolys()), cloud.points), unstripped(ragged(data.GetStrips()))]
    faces = np.vstack([part for part in parts if part is not None])
    return replace(cloud, faces=faces if len(faces) else None)
