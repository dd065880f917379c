"""Which named columns are the coordinates: those that plainly say so, or those that the caller chooses."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from ..errors import InputError
from .attributes import plain_name

Choice = tuple[str | int, ...]  # two or three columns: names, or positions from 0

TITLE_HINT = " (if it is a title, start it with #)"
_UNITS = {
    "m": "m|meters?|metres?",
    "mm": "mm",
    "cm": "cm",
    "km": "km",
    "µm": "[uµμ]m",
    "ft": "(?:us)?ft|feet",
}
_UNIT = f"(?:in)?(?:{'|'.join(_UNITS.values())}|nm|px|pixels?|deg)?"
_ROLE = (
    "(?:points?|pt|pos|position|location|loc|coords?|coordinates?|koordinate|vertex|cartesian|utm|world"
    "|global|grid|local|field|center|centre|centroid|value){0,2}"
)
_DATUM = "(?:ortho(?:metric)?|ellips(?:oid(?:al)?)?|ell|ground|msl)?"


def _spelt(*words: str) -> list[re.Pattern[str]]:
    return [re.compile(f"{_ROLE}(?:{one}){_ROLE}{_UNIT}") for one in words]


# Spellings of x and y that go together, from the surest to the least sure.
_GEOGRAPHIC = _spelt("lon|long|lng|longitude", "lat|latitude")
_PAIRS = [
    [re.compile("x"), re.compile("y")],
    _spelt("x", "y"),
    _spelt("eastings?|east|rechts(?:wert)?|ost|este|est", "northings?|north|hoch(?:wert)?|nord|norte"),
    _spelt("e", "n"),
    _spelt("x|x?eastings?", "y|y?northings?"),
    _GEOGRAPHIC,
    _spelt("[tp]x|points0", "[tp]y|points1"),
]
_HEIGHTS = [
    re.compile("z"),
    *_spelt(
        "[tp]?z|points2",
        f"z?{_DATUM}(?:elevation|elev|altitude|rl|reducedlevel)",
        f"{_DATUM}(?:height|alt|h|ht|hgt|el|level|depth|up|h(?:ö|oe|o)?he|[ck]ot[ae]|quota|hauteur"
        "|altura|hoogte|h[öø]jde?|h[øo]yde|korkeus)",
    ),
]
_ANATOMICAL = {"lps": "LPS", "ras": "RAS"}  # as 3D Slicer heads its tables
_LIKE_A_HEIGHT = re.compile(r"elev|height|altit|depth|level|slice|(?<![a-z])(?:z|h|ht|hgt|alt)(?![a-z])")
_NO_HEIGHT = re.compile(
    r"intensity|reflect|class|time|frame|area|perimeter|weight|mass|radius|diam|dbh|size|mag|flux|mean|score"
    r"|confidence|deviation|distance|error|sigma|rms|angle|theta|count|^(?:[rgbt]|red|green|blue|n[xy])$|normal"
)
_ID = re.compile(
    r"(?:point|pt|p|row|station|f|object|landmark|marker|target)?(?:id|no|nr|num|number|index|idx|name|label)?"
    r"|unnamed0|punt[o]?|punkt(?:nr|nummer)?"
)
_GENERIC = re.compile(r"(?:v|var|col|column|field|unnamed)?\d*")  # what programs call columns without names


def checked_choice(columns: Any) -> Choice:
    """Return `columns=` as a tuple; text may list the names with commas."""
    parts = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
    try:
        choice = tuple(int(part) if isinstance(part, Integral) else part for part in parts)
    except TypeError:
        choice = ()
    if len(choice) not in (2, 3) or not all(isinstance(part, str | int) for part in choice):
        raise InputError(f"columns must be two or three names or positions, for x, y and z, not {columns!r}")
    return choice


def names_an_id(name: str) -> bool:
    return _ID.fullmatch(plain_name(name)) is not None


def are_generic(names: Sequence[str]) -> bool:
    return all(_GENERIC.fullmatch(plain_name(name)) or names_an_id(name) for name in names)


def _bare(name: str) -> str:
    """Units and the like in brackets do not count: "Easting (m)"."""
    return plain_name(re.sub(r"[(\[][^()\[\]]*[)\]]", "", name)) if len(name) < 80 else ""


def _matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(names) if pattern.fullmatch(name)]


def _candidates(names: Sequence[str]) -> list[list[int]]:
    """Return for x, y and z the columns with the surest spelling; nothing unless x and y have any."""
    bare = list(map(_bare, names))
    for pair in _PAIRS:
        if all(found := [_matching(pattern, bare) for pattern in pair]):
            heights = next(filter(None, (_matching(pattern, bare) for pattern in _HEIGHTS)), [])
            boxes = {"w", "width"} & set(bare) and any(bare[at] in ("h", "height") for at in heights)
            return [*found, [] if boxes else heights]
    return next(
        ([[bare.index(c)] for c in word] for word in _ANATOMICAL if word in "".join(_letters(bare))), []
    )


def _letters(bare: list[str]) -> list[str]:
    return [name if len(name) == 1 else " " for name in bare]


def likely_axes(names: Sequence[str], choice: Choice = ()) -> list[int]:
    """Return the columns that would be the coordinates if `names` were a header, or none if it is not one."""
    wanted = [_called(part, names) for part in choice if isinstance(part, str)]
    found = wanted if wanted and all(wanted) else _candidates(names)
    return [columns[0] for columns in found if columns]


def _called(name: str, names: Sequence[str]) -> list[int]:
    for form in (str.strip, str.casefold, plain_name, _bare):
        if form(name) and (found := [at for at, other in enumerate(names) if form(other) == form(name)]):
            return found
    return []


def chosen_axes(names: Sequence[str], choice: Choice) -> list[int]:
    """Return the positions of the caller's columns. A table without a header has empty `names`."""
    axes = []
    for part in choice:
        found = _called(part, names) if isinstance(part, str) else [part] * (0 <= part < len(names))
        if len(found) != 1:
            what = (
                f"named {part!r}"
                if isinstance(part, str)
                else f"number {part + 1} (position {part} in Python)"
            )
            raise refusal(f"there is {'more than one' if found else 'no'} column {what}", names)
        axes += found
    if len(set(axes)) < len(axes):
        raise refusal("one column is chosen twice", names)
    return axes


def plain_axes(names: Sequence[str], kinds: Sequence[str]) -> list[int]:
    """Return the columns that plainly hold x, y and perhaps z, or refuse. See `Layout` for the `kinds`."""
    if not (found := _candidates(names)):
        raise refusal(f"the header{TITLE_HINT} does not name the coordinates", names)
    for axis, columns in zip("xyz", found, strict=True):
        if len(columns) > 1:
            raise refusal(f"{' and '.join(repr(names[at]) for at in columns)} may each be {axis}", names)
    axes = [columns[0] for columns in found if columns]
    after = next((at for at in range(max(axes[:2]) + 1, len(names)) if kinds[at] != "O"), None)
    # Apart from x and y, "height" may be a tree's or a pole's.
    if (
        axes[2:]
        and axes[2] not in (after, min(axes[:2]) - 1)
        and _HEIGHTS[-1].fullmatch(_bare(names[axes[2]]))
    ):
        raise refusal(f"column {axes[2] + 1} may or may not be z", names)
    for at, name in enumerate(names) if len(axes) == 2 else ():
        if at in axes or kinds[at] == "O":
            continue
        unknown = not (name and names_an_id(name)) and not _NO_HEIGHT.search(name.lower())
        if _LIKE_A_HEIGHT.search(name.lower()) or (unknown and at == after):
            raise refusal(f"column {at + 1} may or may not be z", names)
    if re.search("north|nord", names[axes[0]].lower()) and re.search("east|ost", names[axes[1]].lower()):
        raise refusal("x is called a northing and y an easting, which would mirror a map", names)
    if len(units := {unit for at in axes if (unit := _unit(names[at]))}) > 1:
        raise refusal(f"the coordinates are in different units, {' and '.join(sorted(units))}", names)
    return axes


def _unit(name: str) -> str | None:
    last = re.findall(r"[^\W_]+", name.lower())[1:][-1:]
    return next((unit for unit, spelling in _UNITS.items() if last and re.fullmatch(spelling, last[0])), None)


def declared(names: Sequence[str]) -> dict[str, str]:
    """Return what the names of the chosen x, y and z say about their frame, as a cloud's metadata."""
    bare = list(map(_bare, names))
    if len(bare) > 1 and all(
        pattern.fullmatch(name) for pattern, name in zip(_GEOGRAPHIC, bare, strict=False)
    ):
        from .crs import wgs84

        return {"crs": wgs84()}
    return {"space": _ANATOMICAL[word]} if (word := "".join(bare)) in _ANATOMICAL else {}


def refusal(cause: str, names: Sequence[str]) -> InputError:
    listed = ", ".join(f"{at} {name[:40]!r}" for at, name in enumerate(names[:60], 1))
    columns = f"The columns are {listed}" if any(names) else f"There are {len(names)} columns, without names"
    return InputError(
        f"{cause}. {columns}. Choose x, y and z with --columns, by name or number"
        " (in Python with columns=, which counts from 0)"
    )
