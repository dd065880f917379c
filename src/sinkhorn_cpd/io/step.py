"""STEP, read only: the solids as triangles, in the file's own unit, which becomes "unit" in the metadata."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..cloud import Cloud
from ..errors import InputError, MissingExtraError
from . import obj
from .units import METRES

_CHORD = 5e-5  # the most that a triangle strays from its face, over the model's diagonal: 5 µm in 100 mm
_ANGLE = 0.5  # radians that one triangle may span
_CONTEXT = re.compile(rb"GLOBAL_UNIT_ASSIGNED_CONTEXT\(\(([#\d,]+)\)")
_LENGTH = re.compile(rb"(#\d+)=\(([^;]*?LENGTH_UNIT\(\)[^;]*);")
_UNITS = {
    b"SI_UNIT(.MICRO.,": "um",
    b"SI_UNIT(.CENTI.,": "cm",
    b"SI_UNIT($,": "m",
    b"CONVERSION_BASED_UNIT('METRE'": "m",
    b"CONVERSION_BASED_UNIT('INCH'": "in",
    b"CONVERSION_BASED_UNIT('FOOT'": "ft",
}


def read(path: Path) -> Cloud:
    text = path.read_bytes().translate(None, b" \t\r\n").upper()
    if b"ISO-10303-21;" not in text[:1024] or b"END-ISO-10303-21;" not in text:
        raise InputError('a STEP file starts with "ISO-10303-21;" and ends with "END-ISO-10303-21;"')
    size = np.linalg.norm(np.ptp(_triangles(path, 0.1, relative=True).points, axis=0))
    mesh, unit = _triangles(path, _CHORD * float(size), relative=False), _unit(text)
    return Cloud(mesh.points * (METRES["mm"] / METRES[unit]), faces=mesh.faces, metadata={"unit": unit})


def _triangles(path: Path, chord: float, relative: bool) -> Cloud:
    """Return the mesh in millimetres, as OpenCASCADE holds it, with an assembly's parts in their places."""
    try:
        import cascadio
    except ImportError as error:
        raise MissingExtraError("Reading STEP", "step") from error
    with TemporaryDirectory(prefix="scpd-") as folder:
        file = Path(folder) / "mesh.obj"
        if cascadio.step_to_obj(str(path), str(file), chord, _ANGLE, relative, False, False):
            raise InputError("the file is damaged, or holds no solid or surface")
        if not file.exists() or (mesh := obj.read(file)).faces is None:
            raise InputError("the file holds no solid or surface")
    return mesh


def _unit(text: bytes) -> str:
    """Return the unit of length that the file's shapes use, or "mm" if they use several."""
    used = {name for names in _CONTEXT.findall(text) for name in names.split(b",")}
    units = {
        next((unit for mark, unit in _UNITS.items() if mark in entity), "mm")
        for name, entity in _LENGTH.findall(text)
        if name in used
    }
    return units.pop() if len(units) == 1 else "mm"
