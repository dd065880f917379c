"""Names for files, clouds and options that are the same from one run, and one release, to the next."""

import dataclasses
import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud, as_array
from ..errors import InputError
from ..geometry.scan import Scan
from ..inputs import as_cloud

_LONG = 200  # characters of a description that is still worth reading in a message
# Stored names rest on these fields, whatever the classes gain.
_FIELDS = {
    Cloud: ("points", "attributes", "faces", "metadata"),
    Scan: ("points", "weights", "rows", "count", "dropped", "centre", "unit", "radius"),
}


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


@cache
def release() -> str:
    from importlib.metadata import version

    return version("sinkhorn-cpd")


def fingerprint(part: Any) -> tuple[str, str]:
    """Return which file or cloud this is, and its state: "" if this machine cannot see the file.

    A file's state is its size and time, and a cloud's is its attributes.
    """
    if is_path(part):
        try:
            status = Path(part).stat()
        except (OSError, ValueError):
            return os.path.normpath(part), ""
        return os.path.realpath(part), f"{status.st_size} {status.st_mtime_ns}"
    try:
        part = part if part is None or dataclasses.is_dataclass(part) else as_cloud(part, "the cloud")
        which = described(part, short=True)
    except InputError:  # the worker will say what is wrong with it
        return "", ""
    attributes = getattr(getattr(part, "cloud", part), "attributes", {})
    return which, described(sorted(attributes.items()), short=True) if attributes else ""


def described(value: Any, short: bool = False) -> str:
    """Return a value as text, or as a digest if that is long or must be `short`."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        text = _call(value, _FIELDS.get(type(value)) or tuple(one.name for one in dataclasses.fields(value)))
    elif isinstance(value, dict):
        text = ""
    elif isinstance(value, list | tuple):
        text = f"[{', '.join(map(described, value))}]"
    elif hasattr(value, "__array__") and np.ndim(value):
        worded = isinstance(value, np.ndarray) and value.dtype.kind in "OSU"
        content = ascii(value.tolist()).encode() if worded else as_array(value, "an option").data
        text = f"{tuple(value.shape)} {hashlib.sha256(content).hexdigest()[:32]}"
    else:
        text = os.fspath(value) if is_path(value) else getattr(value, "__qualname__", None) or str(value)
    return _digested(text, short)


def descriptions(value: Any) -> list[str]:
    """Return `described(value)`, and what it was before an object's last options, if unused, were added."""
    texts = [described(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = list(dataclasses.fields(value))
        while fields and described(getattr(value, fields[-1].name)) == described(fields.pop().default):
            texts.append(_digested(_call(value, tuple(one.name for one in fields))))
    return texts


def _call(value: Any, names: tuple[str, ...]) -> str:
    parts = (f"{name}={described(getattr(value, name))}" for name in names)
    return f"{type(value).__name__}({', '.join(parts)})"


def _digested(text: str, short: bool = False) -> str:
    if short or len(text) > _LONG:
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
    return text
