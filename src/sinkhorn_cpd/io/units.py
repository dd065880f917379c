"""Units of length, by their short names."""

from ..errors import InputError

METRES = {"um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254, "ft": 0.3048}
_SPELLINGS = {
    "µm": "um",
    "μm": "um",
    "micron": "um",
    "inch": "in",
    "inches": "in",
    "foot": "ft",
    "feet": "ft",
}
_PREFIXES = {"micro": "um", "milli": "mm", "centi": "cm", "": "m"}
_SPELLINGS |= {
    prefix + word: name
    for prefix, name in _PREFIXES.items()
    for word in ("metre", "meter", "metres", "meters")
}


def short_name(unit: str) -> str:
    name = _SPELLINGS.get(word := str(unit).strip().lower(), word)
    if name not in METRES:
        raise InputError(f"unknown unit {unit!r}: choose from {', '.join(METRES)}")
    return name


def metres_in(unit: str) -> float:
    return METRES[short_name(unit)]
