"""VTK's .vtk and .vtp, through VTK itself. Cells become triangles: those of a volume, its surface."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError, MissingExtraError
from .attributes import COLOUR, NORMAL, numbers, take, translated
from .columns import coordinate_type, spatial
from .objects import from_vtk

try:
    from vtkmodules import vtkCommonCore, vtkCommonDataModel, vtkIOLegacy, vtkIOXML
    from vtkmodules.util import numpy_support
except ImportError as error:
    raise MissingExtraError("A VTK file", "vtk") from error

_LEGACY_VERSION = 42  # programs built on VTK 8 cannot read later ones
_listening = Lock()


@contextmanager
def _complaints() -> Iterator[None]:
    """Raise what VTK would only print: it goes on after damage, with whatever it has."""
    windows, logger, heard = (
        vtkCommonCore.vtkOutputWindow,
        vtkCommonCore.vtkLogger,
        vtkCommonCore.vtkStringOutputWindow(),
    )
    with _listening:
        before, verbosity = windows.GetInstance(), logger.GetCurrentVerbosityCutoff()
        windows.SetInstance(heard)
        logger.SetStderrVerbosity(logger.VERBOSITY_OFF)
        try:
            yield
        finally:
            windows.SetInstance(before)
            logger.SetStderrVerbosity(verbosity)
    if lines := [line for line in str(heard.GetOutput() or "").splitlines() if line.strip()]:
        raise InputError(f"not valid VTK: {lines[min(1, len(lines) - 1)].rpartition('): ')[2][:200]}")


def read(path: Path) -> Cloud:
    if legacy := path.suffix.lower() == ".vtk":
        reader: Any = vtkIOLegacy.vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
        # If text ends inside a number, VTK does not notice that the rest is missing.
        reader.ReadFromInputStringOn()
        reader.SetInputArray(
            numpy_support.numpy_to_vtk(
                np.frombuffer(path.read_bytes() + b"\n", np.int8), True, vtkCommonCore.VTK_CHAR
            )
        )
    else:
        reader = vtkIOXML.vtkXMLPolyDataReader()
        reader.SetFileName(str(path))
    with _complaints():
        reader.Update()
    data = reader.GetOutput()
    if not isinstance(data, vtkCommonDataModel.vtkPointSet) or not data.GetNumberOfPoints():
        raise InputError("it holds no points of its own; save a mesh or a cloud, not an image")
    cloud = from_vtk(data)
    title = str(reader.GetHeader() or "") if legacy else ""
    cloud.metadata["comments"] = [title] * (title not in ("", "vtk output"))
    if (space := data.GetFieldData().GetAbstractArray("SPACE")) is not None and "SPACE=" not in title:
        cloud.metadata["comments"].append(f"SPACE={space.GetVariantValue(0).ToString()}")
    return cloud


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    lost = list(cloud.metadata.get("extras", [])) if cloud.metadata.get("format") == "vtk" else []
    data = vtkCommonDataModel.vtkPolyData()
    data.SetPoints(points := vtkCommonCore.vtkPoints())
    points.SetData(_array(spatial(cloud).astype(coordinate_type(cloud)), "Points"))
    corners = np.arange(len(cloud))[:, None] if cloud.faces is None else np.asarray(cloud.faces)
    cells = vtkCommonDataModel.vtkCellArray()
    cells.SetData(
        corners.shape[1], numpy_support.numpy_to_vtkIdTypeArray(corners.astype(np.int64).ravel(), True)
    )
    (data.SetVerts if cloud.faces is None else data.SetPolys)(cells)
    attributes = translated(cloud, "", 255, lost)
    if (normals := take(attributes, NORMAL)) is not None:
        data.GetPointData().SetNormals(_array(normals, "Normals"))
    if (colours := take(attributes, COLOUR, "u1")) is not None:
        data.GetPointData().SetScalars(_array(colours, "RGB"))
    for name, values in numbers(attributes, lost, r"[^ -~]").items():
        data.GetPointData().AddArray(_array(values.reshape(len(values), -1), name))
    comments = cloud.metadata.get("comments", [])
    if suffix == ".vtk":
        writer: Any = vtkIOLegacy.vtkPolyDataWriter()
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(_LEGACY_VERSION)
        writer.SetHeader(
            " ".join(" ".join(comments).split()).encode("ascii", "replace")[-250:] or "vtk output"
        )
    else:
        writer = vtkIOXML.vtkXMLPolyDataWriter()
        lost += ["the comments"] * any("SPACE=" not in line for line in comments)
        for line in [line for line in comments if "SPACE=" in line][:1]:
            data.GetFieldData().AddArray(space := vtkCommonCore.vtkStringArray())
            space.SetName("SPACE")
            space.InsertNextValue(line.partition("SPACE=")[2][:3])
    with _complaints():
        writer.SetInputData(data)
        writer.WriteToOutputStringOn()
        writer.Write()
    text = writer.GetOutputStdString() if suffix == ".vtk" else writer.GetOutputString()
    stream.write(text.encode() if isinstance(text, str) else text)
    return lost


def _array(values: Array, name: str) -> Any:
    array = numpy_support.numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    return array
