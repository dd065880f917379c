"""The data of a PLY file. ASCII rows become a run of float64, so that one decoder serves all encodings."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from ...cloud import Array, Cloud
from ...errors import InputError
from ..attributes import NORMAL
from ..columns import BLOCK, native, to_cloud
from ..numerals import parse_block
from ..polygons import Ragged, runs, triangulate, unstripped
from .header import Columns, Element, Header, Property, read_header


def read(path: Path) -> Cloud:
    with path.open("rb") as stream:
        header = read_header(stream)
        if "vertex" not in header.elements:
            raise InputError('the header declares no "vertex" element')
        size = path.stat().st_size - stream.tell()
        for name, element in header.elements.items():
            if element.count * len(element.properties) > size:
                raise InputError(
                    f"the header claims {element.count} {name} rows, but only {size} bytes follow"
                )
        (_read_binary if header.byte_order else _read_ascii)(stream, header)
    return _assemble(header)


def _assemble(header: Header) -> Cloud:
    vertex = header.elements["vertex"]
    strips = header.elements.get("tristrips", Element(0)).polygons()
    if strips is not None and not header.elements.get("face", Element(0)).count:
        del header.elements["tristrips"]  # few programs read strips, so they are written as faces
        triangles = unstripped(strips)
        corners = Ragged(np.full(len(triangles), 3, np.uint8), triangles.ravel())
        header.elements["face"] = Element(len(triangles), columns={"vertex_indices": corners})
    scalars = {name: values for name, values in vertex.columns.items() if not isinstance(values, Ragged)}
    vertex.columns = {name: values for name, values in vertex.columns.items() if name not in scalars}
    extras = [f"the {name!r} rows" for name in header.elements if name not in ("vertex", "face")]
    extras += [f"the vertex list {name!r}" for name in vertex.columns]
    extras += ["the obj_info lines"] * bool(header.obj_info)
    cloud = to_cloud(scalars, ply=header, comments=header.comments, extras=extras)
    face = header.elements.get("face", Element(0))
    polygons = face.polygons()
    if polygons is None or (faces := triangulate(polygons, cloud.points)) is None:
        return cloud
    extras += [
        f"the face property {name!r}" for name, column in face.columns.items() if column is not polygons
    ]
    if all(isinstance(face.columns.get(name), np.ndarray) for name in NORMAL):
        rows = polygons.values.take(polygons.starts, mode="clip").astype(np.int64)
        cloud.metadata["normals"] = (rows, np.column_stack([face.columns[name] for name in NORMAL]))
    cloud.metadata["triangles"] = faces
    return replace(cloud, faces=faces)


def _read_binary(stream: IO[bytes], header: Header) -> None:
    start = stream.tell()
    data = np.fromfile(stream, np.uint8)
    at = 0
    for name, element in header.elements.items():
        try:
            element.columns, used = _decode(
                data[at:], element.count, element.properties, header.byte_order or ""
            )
        except InputError as error:
            raise InputError(f"the {name} rows from byte {start + at}: {error}") from None
        at += used
    if data[at:].tobytes().strip(b"\0\r\n \t"):
        raise InputError(
            f"byte {start + at}: {len(data) - at} bytes follow the rows that the header declares"
        )


def _read_ascii(stream: IO[bytes], header: Header) -> None:
    lines = ((number, line) for number, line in enumerate(stream, header.lines + 1) if not line.isspace())
    for name, element in header.elements.items():
        wide = {key: Property("f8", kind.length and "f8") for key, kind in element.properties.items()}
        parts = [_parse(block, wide) for block in _take(lines, element.count if wide else 0, name)]
        for key, kind in element.properties.items():
            pieces = [part[key] for part in parts]
            if kind.length:
                lengths, values = (_join([piece[half] for piece in pieces]) for half in (0, 1))
                element.columns[key] = Ragged(_narrow(lengths, kind.length), _narrow(values, kind.value))
            else:
                # Digits beyond float32 count in coordinates: map data is often declared as "float".
                exact = name == "vertex" and key.lower() in ("x", "y", "z")
                element.columns[key] = _narrow(_join(pieces), "f8" if exact else kind.value)
    if (surplus := next(lines, None)) is not None and surplus[1].strip(b"\0\x1a\r\n \t"):
        raise InputError(f"line {surplus[0]}: more rows follow than the header declares")


def _take(lines: Iterator[tuple[int, bytes]], count: int, name: str) -> Iterator[list[tuple[int, bytes]]]:
    for done in range(0, count, BLOCK):
        block = list(islice(lines, min(BLOCK, count - done)))
        if len(block) < min(BLOCK, count - done):
            raise InputError(f"the file ends after {done + len(block)} of {count} {name} rows")
        yield block


def _parse(block: list[tuple[int, bytes]], properties: dict[str, Property]) -> Columns:
    """Decode numbered lines of one row each."""

    def parse(lines: Sequence[str]) -> Columns:
        ragged = any(kind.length for kind in properties.values())
        values = np.loadtxt([" ".join(lines)] if ragged else lines, comments=None).ravel()
        columns, used = _decode(values.view(np.uint8), len(lines), properties, "=")
        if used != values.nbytes:
            raise ValueError("numbers are left over")
        return columns

    lines, numbers = [line.strip().decode("latin-1") for _, line in block], [number for number, _ in block]
    return parse_block(parse, lines, numbers, f"numbers for {' '.join(properties)}")


def _join(pieces: list) -> Array:
    return np.concatenate([np.empty(0), *pieces])


def _narrow(values: Array, code: str) -> Array:
    """Return the values in their declared type, unless they do not fit it."""
    with np.errstate(all="ignore"):
        narrow = values.astype(code)
        close = np.isclose(narrow, values, rtol=1e-7 * (code == "f4"), atol=0, equal_nan=True)
    return narrow if close.all() else values


def _decode(data: Array, count: int, properties: dict[str, Property], order: str) -> tuple[Columns, int]:
    """Return the columns of `count` rows at the start of `data`, and the number of bytes they take."""
    if not properties:
        return {}, 0
    # Nearly always every list is as long as in the first row, and the rows are records of one size.
    first, size = _walk(data, min(count, 1), properties, order)
    if size * count <= len(data):
        columns: Columns = {}
        for (name, kind), (starts, lengths) in zip(properties.items(), first, strict=True):
            start, length = int(starts.sum()), int(lengths.sum())
            values = _strided(data[start:], order + kind.value, count, size, length if kind.length else 1)
            if not kind.length:
                columns[name] = values[:, 0]
                continue
            before = start - np.dtype(kind.length).itemsize
            stated = _strided(data[before:], order + kind.length, count, size, 1)[:, 0]
            if (stated != length).any():
                break
            columns[name] = Ragged(native(stated), native(values.reshape(-1)))
        else:
            return columns, size * count
    if not any(kind.length for kind in properties.values()):
        raise InputError(f"the file ends after {len(data) // size} of {count} rows")
    places, size = _walk(data, count, properties, order)
    columns = {}
    for (name, kind), (starts, lengths) in zip(properties.items(), places, strict=True):
        step = np.dtype(kind.value).itemsize
        at_any_byte = _strided(data, order + kind.value, max(size - step + 1, 0), 1, 1)[:, 0]
        values = native(at_any_byte[runs(starts, lengths, step)])
        columns[name] = Ragged(lengths.astype(kind.length), values) if kind.length else values
    return columns, size


def _strided(data: Array, code: str, count: int, stride: int, width: int) -> Array:
    if not count or not width:
        return np.empty((count, width), code)
    return np.ndarray((count, width), code, data.data, strides=(stride, np.dtype(code).itemsize))


def _walk(data: Array, count: int, properties: dict[str, Property], order: str) -> tuple[Array, int]:
    """Step through the rows. Return byte offsets and lengths as (properties, 2, rows), and the end."""
    letters = {"i8": "q", "u8": "Q"}
    steps = [
        (
            struct.Struct(order + letters.get(kind.length, np.dtype(kind.length).char))
            if kind.length
            else None,
            np.dtype(kind.value).itemsize,
        )
        for kind in properties.values()
    ]
    buffer, places, at = data.data, [], 0
    for row in range(count):
        for prefix, step in steps:
            length = 1
            if prefix and at + prefix.size <= len(buffer):
                (length,) = prefix.unpack_from(buffer, at)
                if not length >= 0 or length % 1:
                    raise InputError(f"row {row + 1} has a list of length {length}")
            at += prefix.size if prefix else 0
            places += [at, length]
            at += int(length) * step
            if at > len(buffer):
                raise InputError(f"the file ends after {row} of the rows")
    return np.array(places, np.int64).reshape(count, len(steps), 2).transpose(1, 2, 0), at
