"""One cloud from many placed scans."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from ..geometry.scan import Scan
from ..inputs import as_cloud
from ..io.attributes import translated
from ..transforms import Linear


def cloud_of(scan: Any) -> Cloud:
    return Cloud(scan.original()) if isinstance(scan, Scan) else as_cloud(scan, "a scan")


def check_spacing(spacing: float | None) -> None:
    if spacing is not None and not 0 < spacing < np.inf:
        raise InputError(f"spacing must be a positive length, not {spacing}")


def merged_cloud(scans: Sequence[Any], poses: Sequence[Array | None], spacing: float | None) -> Cloud:
    """Move and join the scans that have a pose. An attribute that a scan lacks is NaN, 0 or empty there."""
    check_spacing(spacing)
    parts = {
        number: _thinned(Linear(pose)(cloud_of(scan)), spacing)
        for number, (scan, pose) in enumerate(zip(scans, poses, strict=True))
        if pose is not None
    }
    if not parts:
        raise InputError("no scan is placed")
    clouds = list(parts.values())
    first = clouds[0].metadata  # this scan gives the frame, so its reference system holds
    metadata = {key: first[key] for key in ("crs",) if key in first}
    if all("las" in cloud.metadata for cloud in clouds):
        metadata |= {key: first[key] for key in ("las", "format")}
    metadata["single"] = all(cloud.metadata.get("single") for cloud in clouds)
    counts = [len(cloud) for cloud in clouds]
    starts = np.cumsum([0, *counts])
    columns = [translated(cloud, metadata.get("format", "")) for cloud in clouds]
    attributes = {
        name: _joined(name, [own.get(name) for own in columns], counts)
        for name in dict.fromkeys(name for own in columns for name in own)
    }
    label = "scan"
    while label in attributes:
        label += "_"
    attributes[label] = np.repeat(np.array(list(parts), np.min_scalar_type(len(scans))), counts)
    faces = [c.faces + start for c, start in zip(clouds, starts, strict=False) if c.faces is not None]
    points = np.concatenate([cloud.points for cloud in clouds])
    return _thinned(Cloud(points, attributes, np.concatenate(faces) if faces else None, metadata), spacing)


def _joined(name: str, columns: list[Array | None], counts: list[int]) -> Array:
    present = [column for column in columns if column is not None]
    if len({column.shape[1:] for column in present}) > 1:
        raise InputError(f"the attribute {name!r} has another number of values a point in some scans")
    kind, shape = present[0].dtype, present[0].shape[1:]
    blank = np.full(shape, np.nan, kind) if kind.kind == "f" else np.zeros(shape, kind)
    return np.concatenate(
        [
            np.broadcast_to(blank, (count, *shape)) if column is None else column
            for column, count in zip(columns, counts, strict=True)
        ]
    )


def _thinned(cloud: Cloud, spacing: float | None) -> Cloud:
    """Keep the first finite point in each cell, as it is, with its attributes."""
    if spacing is None:
        return cloud
    if cloud.faces is not None and len(cloud.faces):
        raise InputError("a spacing thins clouds, not meshes: their faces would be lost")
    rows = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
    cells = np.floor(cloud.points[rows] / spacing)
    order = np.lexsort(cells.T)
    fresh = np.diff(cells[order], axis=0, prepend=np.nan).any(axis=1)
    rows = rows[np.sort(order[fresh])]
    attributes = {name: np.asarray(values)[rows] for name, values in cloud.attributes.items()}
    return Cloud(cloud.points[rows], attributes, metadata=cloud.metadata)
