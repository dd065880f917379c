"""Names for clouds and options that are the same from one run to the next."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import as_array
from ..errors import InputError
from ..inputs import as_cloud
from .pairs import is_path

_LONG = 200  # characters of a description that is still worth reading in a message


def fingerprint(part: Any) -> tuple[str, str]:
    """Return which file or cloud this is, and the state of the file, if this machine can see it."""
    if is_path(part):
        try:
            status = Path(part).stat()
        except (OSError, ValueError):
            return os.path.normpath(part), ""
        return os.path.realpath(part), f"{status.st_size} {status.st_mtime_ns}"
    try:
        plain = part is None or dataclasses.is_dataclass(part)
        return described(part if plain else as_cloud(part, "the cloud"), short=True), ""
    except InputError:  # the worker will say what is wrong with it
        return "", ""


def described(value: Any, short: bool = False) -> str:
    """Return a value as text, or as a digest if that is long or must be `short`."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = (f"{one.name}={described(getattr(value, one.name))}" for one in dataclasses.fields(value))
        text = f"{type(value).__name__}({', '.join(parts)})"
    elif isinstance(value, dict):
        text = ""  # a cloud's attributes and metadata do not change its registration
    elif isinstance(value, list | tuple):
        text = f"[{', '.join(map(described, value))}]"
    elif hasattr(value, "__array__") and np.ndim(value):
        text = f"{tuple(value.shape)} {hashlib.sha256(as_array(value, 'an option').data).hexdigest()[:32]}"
    else:
        text = os.fspath(value) if is_path(value) else getattr(value, "__qualname__", None) or str(value)
    if short or len(text) > _LONG:
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
    return text
