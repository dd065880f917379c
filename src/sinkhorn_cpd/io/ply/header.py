"""The header of a PLY file, and the elements that it declares."""

from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from ...cloud import Array
from ...errors import InputError
from ..polygons import Ragged

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_CODES = {name: code for code, name in TYPE_NAMES.items()} | {
    np.dtype(code).name: code for code in (*TYPE_NAMES, "i8", "u8")
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_LINE = 1 << 20

Columns = dict[str, Array | Ragged]


class Property(NamedTuple):
    """The NumPy type of the values and, for a list, of its length."""

    value: str
    length: str | None = None


@dataclass
class Element:
    count: int
    properties: dict[str, Property] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)

    def polygons(self) -> Ragged | None:
        """Return the list of corners, if this element has one."""
        lists = (self.columns.get(name) for name in ("vertex_indices", "vertex_index"))
        return next((found for found in lists if isinstance(found, Ragged)), None)


@dataclass
class Header:
    byte_order: str | None = None  # "" for ASCII
    elements: dict[str, Element] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    obj_info: list[str] = field(default_factory=list)
    lines: int = 1


def read_header(stream: IO[bytes]) -> Header:
    """Parse the header, and leave the stream at the first byte of the data."""
    if stream.readline(64).decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise InputError('line 1: a PLY file starts with "ply"')
    header = Header()
    while raw := stream.readline(_LONGEST_LINE):
        header.lines += 1
        line = raw.decode("utf-8", "surrogateescape").lstrip().rstrip("\r\n")
        if line.strip() == "end_header":
            if header.byte_order is None:
                raise InputError('the header has no "format" line')
            return header
        try:
            _declare(header, line)
        except InputError as error:
            raise InputError(f"line {header.lines}: {error}: {line[:60]!r}") from None
    raise InputError(f'line {header.lines}: the file ends before "end_header"')


def _declare(header: Header, line: str) -> None:
    match line.split():
        case []:
            pass
        case ["comment", *_]:
            header.comments.append(line[len("comment ") :])
        case ["obj_info", *_]:
            header.obj_info.append(line[len("obj_info ") :])
        case ["format", encoding, _] if encoding in _BYTE_ORDERS:
            header.byte_order = _BYTE_ORDERS[encoding]
        case ["element", name, count]:
            if not (count.isdecimal() and len(count) < 19):
                raise InputError("the count must be a whole number")
            if name in header.elements:
                raise InputError("this element is declared twice")
            header.elements[name] = Element(int(count))
        case ["property", "list", length, value, name]:
            if _code(length)[0] == "f":
                raise InputError("the length of a list must have an integer type")
            _add(header, name, Property(_code(value), _code(length)))
        case ["property", value, name]:
            _add(header, name, Property(_code(value)))
        case _:
            raise InputError("this is not a PLY header line")


def _add(header: Header, name: str, declared: Property) -> None:
    if not header.elements:
        raise InputError("a property comes before any element")
    properties = next(reversed(header.elements.values())).properties
    if name in properties:
        raise InputError("this property is declared twice")
    properties[name] = declared


def _code(name: str) -> str:
    if name not in _CODES:
        raise InputError("unknown type")
    return _CODES[name]
