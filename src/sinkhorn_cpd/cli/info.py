"""`scpd info`."""

from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..cloud import Array
from ..io.columns import bounds
from ..io.crs import name_of
from ..io.large import is_large, read_chunks
from .console import show, show_json
from .reading import parsed

_FEW = 20  # an integer attribute with at most this many values is listed with their counts


def command(file: Path, /, *, columns: str | None = None, json: bool = False) -> None:
    """Describe a point cloud or mesh file: its points, bounds and attributes.

    Args:
        file: The file to describe.
        columns: Those of x, y and z in a table, by name or by number from 1, such as E,N,H or 3,2,4.
        json: Print the description as JSON.
    """
    facts: dict[str, Any] = {"file": str(file), "format": None, "points": 0, "finite_points": 0}
    boxes: list[Array] = []
    described: dict[str, Any] = {}
    for cloud in (
        read_chunks(file) if columns is None and is_large(file) else [io.read(file, parsed(columns))]
    ):
        finite = np.isfinite(cloud.points).all(axis=1)
        facts["points"] += len(cloud)
        facts["finite_points"] += int(finite.sum())
        boxes += bounds(cloud.points if finite.all() else cloud.points[finite])
        described = {
            name: _describe(values, described.get(name, {})) for name, values in cloud.attributes.items()
        }
    low, high = bounds(np.array(boxes))
    for about in described.values():
        if 0 < np.count_nonzero(counts := about.pop("counts", 0)) <= _FEW:
            about["counts"] = {str(value): int(counts[value]) for value in np.flatnonzero(counts)}
    facts |= {
        "format": cloud.metadata["format"],
        "dimension": cloud.points.shape[1],
        "faces": 0 if cloud.faces is None else len(cloud.faces),
        "min": low,
        "max": high,
        "attributes": described,
        "crs": cloud.metadata.get("crs"),
        "unit": cloud.metadata.get("unit"),
        "comments": cloud.metadata.get("comments", []),
    }
    if json:
        show_json(facts)
        return
    lines = {
        "File": f"{file} ({facts['format']})",
        "Points": f"{facts['points']:,} in {facts['dimension']}-D",
    }
    if missing := facts["points"] - facts["finite_points"]:
        lines["Points"] += f", {missing:,} of them not finite"
    lines["Triangles"] = f"{facts['faces']:,}" * bool(facts["faces"])
    lines |= {
        label: "  ".join(f"{v:.11g}" for v in values)
        for label, values in (("Min", low), ("Max", high), ("Size", high - low))
    }
    lines["Attributes"] = "\n".join(
        f"{name}: {_in_words(about)}" for name, about in facts["attributes"].items()
    )
    lines["CRS"] = "" if facts["crs"] is None else name_of(facts["crs"])
    lines["Unit"] = facts["unit"]
    lines["Comments"] = "\n".join(facts["comments"][:_FEW]).strip()
    show({label: text for label, text in lines.items() if text})


def _describe(values: Array, earlier: dict[str, Any]) -> dict[str, Any]:
    """Add a chunk of an attribute to what is known from `earlier` ones."""
    if values.dtype.kind not in "biuf":
        return {"type": "text"}
    about: dict[str, Any] = {"type": values.dtype.name + "".join(f" × {size}" for size in values.shape[1:])}
    for key, extreme in (("min", np.fmin), ("max", np.fmax)) if values.size else ():
        own: Any = extreme.reduce(values, axis=None)
        about[key] = extreme(own, earlier.get(key, own))
    if values.ndim == 1 and values.dtype == np.uint8:
        about["counts"] = np.bincount(values, minlength=256) + earlier.get("counts", 0)
    return about


def _in_words(about: dict[str, Any]) -> str:
    if "counts" in about:
        return ", ".join(f"{value} ({count:,})" for value, count in about["counts"].items())
    return f"{about['min']!s} to {about['max']!s}, {about['type']}" if "min" in about else about["type"]
