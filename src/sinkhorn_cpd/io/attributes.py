"""What attributes mean, and how they carry over from one format to another."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from ..cloud import Array, Cloud

NORMAL = ("nx", "ny", "nz")
COLOUR = ("red", "green", "blue")

# Spellings, once case and punctuation are gone.
_NORMAL_PREFIXES = ("n", "normal", "normals", "norm", "nornormal", "scalarn")
_COLOURS = (COLOUR, ("r", "g", "b"), *(tuple(prefix + c for c in COLOUR) for prefix in ("color", "diffuse")))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def normal_names(names: Iterable[str], dimension: int = 3) -> list[list[str]]:
    """Return each set of columns that holds the components of a normal."""
    spellings = [[prefix + axis for axis in "xyz"[:dimension]] for prefix in _NORMAL_PREFIXES]
    return _find(names, spellings)


def _find(names: Iterable[str], spellings: Iterable[Iterable[str]]) -> list[list[str]]:
    known = {plain_name(name): name for name in names}
    return [[known[word] for word in words] for words in spellings if all(word in known for word in words)]


def is_normal_array(name: str, values: Array, dimension: int) -> bool:
    return plain_name(name) in ("normal", "normals") and np.shape(values)[1:] == (dimension,)


def translated(cloud: Cloud, into: str) -> dict[str, Array]:
    """Return the attributes for format `into`; from another format, as nx, ny, nz and red, green, blue."""
    columns = {name: np.asarray(values) for name, values in cloud.attributes.items()}
    if cloud.metadata.get("format") == into:
        return columns
    for name, values in list(columns.items()):
        packed = name in ("rgb", "rgba") and values.ndim == 1 and values.dtype.str[1:] in ("f4", "u4", "i4")
        if packed and not columns.keys() & {*COLOUR, "alpha"}:
            word = columns.pop(name).view(np.uint32)
            channels = zip((*COLOUR, "alpha")[: len(name)], (16, 8, 0, 24), strict=False)
            columns |= {key: (word >> shift).astype(np.uint8) for key, shift in channels}
        elif is_normal_array(name, values, 3) and not columns.keys() & set(NORMAL):
            columns |= dict(zip(NORMAL, columns.pop(name).T, strict=True))
    renamed: dict[str, str] = {}
    for usual, found in ((NORMAL, normal_names(columns)), (COLOUR, _find(columns, _COLOURS))):
        if found and not columns.keys() & set(usual):
            renamed |= dict(zip(found[0], usual, strict=True))
    columns = {renamed.get(name, name): values for name, values in columns.items()}
    if all(
        name in columns and columns[name].dtype.kind in "iu" and holds("u1", columns[name]) for name in COLOUR
    ):
        columns |= {name: columns[name].astype(np.uint8, copy=False) for name in COLOUR}
    return columns


def holds(code: str | np.dtype, values: Array) -> bool:
    """Return whether every value is stored exactly in the given type."""
    if values.dtype.kind not in "biuf":
        return False
    if values.dtype == code:
        return True
    with np.errstate(all="ignore"):
        stored = values.astype(code)
        there = np.array_equal(stored, values, equal_nan=True)
        return there and np.array_equal(stored.astype(values.dtype), values, equal_nan=True)


def take(columns: dict[str, Array], names: Iterable[str], code: str | None = None) -> Array | None:
    """Remove the named columns and return them side by side, if all are there and `code` holds them."""
    if not all(
        name in columns and columns[name].ndim == 1 and holds(code or "f8", columns[name]) for name in names
    ):
        return None
    stacked = np.column_stack([columns.pop(name) for name in names])
    return stacked.astype(code or stacked.dtype, copy=False)


def single_columns(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Split attributes with several values a point into name_0, name_1 and so on."""
    return {
        "_".join(map(str, (name, *at))): values[:, *at]
        for name, values in columns.items()
        for at in np.ndindex(values.shape[1:])
    }


def numbers(columns: Mapping[str, Array], lost: list[str], forbidden: str = r"\s") -> dict[str, Array]:
    """Return the numeric columns under distinct names without `forbidden` characters; the rest are `lost`."""
    kept: dict[str, Array] = {}
    for name, values in columns.items():
        if values.dtype.kind not in "biuf":
            lost += named([name])
            continue
        word = re.sub(forbidden, "_", name) or "_"
        while word in kept:
            word += "_"
        kept[word] = values.astype(
            {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype), copy=False
        )
    return kept


def named(attributes: Iterable[str]) -> list[str]:
    names = [repr(name) for name in attributes]
    return [f"the attribute{'s' * (len(names) > 1)} {' '.join(names)}"] if names else []


def unheld(cloud: Cloud, *parts: str) -> list[str]:
    """Name those of "attributes", "faces" and "comments" that the cloud has."""
    present = {
        "attributes": named(cloud.attributes),
        "faces": [] if cloud.faces is None else ["the faces"],
        "comments": ["the comments"] if cloud.metadata.get("comments") else [],
    }
    return [words for part in parts for words in present[part]]
