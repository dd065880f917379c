"""What attributes mean, and how they carry over from one format to another."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..cloud import Array, Cloud

NORMAL = ("nx", "ny", "nz")
COLOUR = ("red", "green", "blue")

# Spellings, once case and punctuation are gone.
_NORMAL_PREFIXES = ("n", "normal", "normals", "norm", "nornormal", "scalarn")
_COLOURS = (COLOUR, ("r", "g", "b"), *(tuple(prefix + c for c in COLOUR) for prefix in ("color", "diffuse")))
_COLOUR_ARRAYS = ("rgb", "rgba", "color", "colors", "colour", "colours")
_ROUNDED = 0.2  # of a step: how far an 8-bit colour is off once it is printed as a fraction of three digits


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


def translated(
    cloud: Cloud, into: str, white: int | None = None, lost: list[str] | None = None
) -> dict[str, Array]:
    """Return the attributes for format `into`; from another format, as nx, ny, nz and red, green, blue.

    Colours then run from 0 to `white`, which is 1, 255 or 65535, or keep their range for None. If that takes
    digits from them, `lost` gets a word.
    """
    columns = {name: np.asarray(values) for name, values in cloud.attributes.items()}
    if cloud.metadata.get("format") == into:
        return columns
    for name, values in list(columns.items()):
        uncoloured = not columns.keys() & {*COLOUR, "alpha"}
        if (
            uncoloured
            and name in ("rgb", "rgba")
            and values.ndim == 1
            and values.dtype.str[1:] in ("f4", "u4", "i4")
        ):
            word = columns.pop(name).view(np.uint32)
            channels = zip((*COLOUR, "alpha")[: len(name)], (16, 8, 0, 24), strict=False)
            columns |= {key: (word >> shift).astype(np.uint8) for key, shift in channels}
        elif uncoloured and plain_name(name) in _COLOUR_ARRAYS and values.shape[1:] in ((3,), (4,)):
            columns |= dict(zip((*COLOUR, "alpha"), columns.pop(name).T, strict=False))
        elif is_normal_array(name, values, 3) and not columns.keys() & set(NORMAL):
            columns |= dict(zip(NORMAL, columns.pop(name).T, strict=True))
    renamed: dict[str, str] = {}
    for usual, found in ((NORMAL, normal_names(columns)), (COLOUR, _find(columns, _COLOURS))):
        if found and not columns.keys() & set(usual):
            renamed |= dict(zip(found[0], usual, strict=True))
    columns = {renamed.get(name, name): values for name, values in columns.items()}
    if own := white_of(columns):
        for name in (*COLOUR, *["alpha"] * ("alpha" in columns and into != "las")):
            top = own if name in COLOUR else _white([columns[name]])
            columns[name] = _rescaled(columns[name], top, white or top, lost) if top else columns[name]
    return columns


def white_of(columns: Mapping[str, Array]) -> int | None:
    """Return the value of white in red, green and blue: 1, 255 or 65535; None if they are no colours."""
    return _white([columns[name] for name in COLOUR]) if columns.keys() >= set(COLOUR) else None


def _white(channels: list[Array]) -> int | None:
    """Go by the values, not the type: many LAS files hold 8 bits in their 16."""
    if any(values.ndim != 1 or values.dtype.kind not in "iuf" for values in channels):
        return None
    low, high = (pick.reduce([pick.reduce(v, initial=0) for v in channels]) for pick in (np.fmin, np.fmax))
    if high <= 1.001 and low >= -0.001 and channels[0].dtype.kind == "f":
        return 1
    return None if low < 0 or high > 65535 else 255 if high <= 255 else 65535


def _rescaled(values: Array, own: int, white: int, lost: list[str] | None) -> Array:
    if white == 1:
        return values if own == 1 else values / own
    code: Any = np.uint8 if white == 255 else np.uint16
    if own == white and not holds(code, values) and lost is None:
        return values
    if values.dtype.kind in "iu" and own != 1:  # 8 bits become 16 by a factor of 256 or 257
        if own <= white:
            return values.astype(code, copy=False) * code(white // own)
        scaled = (values >> 8).astype(code)
        exact = ((values & 255 == 0) | (values & 255 == scaled)).all()
    else:
        wanted = np.nan_to_num(values * (white / own)).clip(0, white)
        scaled = np.rint(wanted).astype(code)
        exact = white > 255 or abs(scaled - wanted).max(initial=0) < _ROUNDED
    if not exact and lost is not None:
        lost.append("colours finer than 8 bits")
    return scaled


def holds(code: DTypeLike, values: Array) -> bool:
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
    single = {}
    for name, values in columns.items():
        for at in np.ndindex(values.shape[1:]):
            key = "_".join(map(str, (name, *at)))
            while at and (key in columns or key in single):
                key += "_"
            single[key] = values[:, *at]
    return single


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
        lost += [f"the name {name!r} (it is stored as {word!r})"] * (word != name)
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
