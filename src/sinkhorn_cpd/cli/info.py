"""`scpd info`."""

from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..cloud import Array
from ..io.columns import bounds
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
    cloud = io.read(file, parsed(columns))
    finite = np.isfinite(cloud.points).all(axis=1)
    low, high = bounds(cloud.points if finite.all() else cloud.points[finite])
    facts: dict[str, Any] = {
        "file": str(file),
        "format": cloud.metadata["format"],
        "points": len(cloud),
        "finite_points": int(finite.sum()),
        "dimension": cloud.points.shape[1],
        "faces": 0 if cloud.faces is None else len(cloud.faces),
        "min": low,
        "max": high,
        "attributes": {name: _describe(values) for name, values in cloud.attributes.items()},
        "crs": cloud.metadata.get("crs"),
        "comments": cloud.metadata.get("comments", []),
    }
    if json:
        show_json(facts)
        return
    lines = {"File": f"{file} ({facts['format']})", "Points": f"{len(cloud):,} in {facts['dimension']}-D"}
    lines["Points"] += f", {len(cloud) - facts['finite_points']:,} of them not finite" * (not finite.all())
    lines["Triangles"] = f"{facts['faces']:,}" * bool(facts["faces"])
    lines |= {
        label: "  ".join(f"{v:.11g}" for v in values)
        for label, values in (("Min", low), ("Max", high), ("Size", high - low))
    }
    lines["Attributes"] = "\n".join(
        f"{name}: {_in_words(about)}" for name, about in facts["attributes"].items()
    )
    if facts["crs"] is not None:
        lines["CRS"] = (
            facts["crs"].split('"')[1] if '"' in facts["crs"] else facts["crs"] or "stated in GeoTIFF keys"
        )
    lines["Comments"] = "\n".join(facts["comments"][:_FEW]).strip()
    show({label: text for label, text in lines.items() if text})


def _describe(values: Array) -> dict[str, Any]:
    if values.dtype.kind not in "biuf":
        return {"type": "text"}
    about: dict[str, Any] = {"type": values.dtype.name + "".join(f" × {size}" for size in values.shape[1:])}
    if values.size:
        about |= {"min": np.fmin.reduce(values, axis=None), "max": np.fmax.reduce(values, axis=None)}
    if values.size and values.ndim == 1 and values.dtype == np.uint8:
        counts = np.bincount(values)
        if np.count_nonzero(counts) <= _FEW:
            about["counts"] = {str(value): int(counts[value]) for value in np.flatnonzero(counts)}
    return about


def _in_words(about: dict[str, Any]) -> str:
    if "counts" in about:
        return ", ".join(f"{value} ({count:,})" for value, count in about["counts"].items())
    return f"{about['min']!s} to {about['max']!s}, {about['type']}" if "min" in about else about["type"]
