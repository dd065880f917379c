"""`scpd methods`."""

import dataclasses
import inspect
from typing import Any

from ..errors import InputError
from .console import show, show_json

_AUTO = "Search for the pose from any start, and refine it. The default."


def command(name: str | None = None, /, *, json: bool = False) -> None:
    """List the methods of register and fit, or describe one.

    Args:
        name: The method to describe, with its options.
        json: Print the list as JSON.
    """
    from ..recipes import FITS, METHODS

    known: dict[str, Any] = METHODS | FITS
    if name is not None and name != "auto" and name not in known:
        raise InputError(f"unknown method {name!r}: choose from auto, {', '.join(known)}")
    facts = {
        key: {
            "summary": method.__doc__.splitlines()[0],
            "register": method.models if key in METHODS else (),
            "fit": method.fits if key in FITS else (),
            "dimensions": method.dimensions,
            "class": method.__name__,
            "options": {option.name: option.default for option in dataclasses.fields(method)},
        }
        for key, method in known.items()
        if name in (None, key)
    }
    if json:
        show_json(({"auto": {"summary": _AUTO}} if name in (None, "auto") else {}) | facts)
    elif name is None:
        print("scpd register --method NAME")
        show({"  auto": _AUTO} | {f"  {key}": facts[key]["summary"] for key in METHODS})
        print("\nscpd fit --method NAME, for rows that are already paired")
        show({f"  {key}": facts[key]["summary"] for key in FITS})
    elif name == "auto":
        print(_AUTO)
    else:
        own = facts[name]
        print(inspect.cleandoc(known[name].__doc__), end="\n\n")
        options = ", ".join(f"{option}={value!r}" for option, value in own["options"].items())
        show(
            {f"Models in {call}": ", ".join(own[call]) for call in ("register", "fit") if own[call]}
            | {"Dimensions": " and ".join(map(str, own["dimensions"] or ["any"]))}
            | {"In Python": f"method=sc.{own['class']}({options})"}
        )
