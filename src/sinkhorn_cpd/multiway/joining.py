"""One cloud from many placed scans, and many scans from one file."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError, LossWarning
from ..inputs import as_cloud
from ..io import PathLike, read
from ..io.frames import ends_of, frame_of
from ..io.joining import joined
from ..io.thinning import Thinner, rows_of
from ..transforms import Linear


def cloud_of(scan: Any) -> Cloud:
    return as_cloud(scan, "a scan")


def stations_in(path: PathLike) -> dict[str, Cloud]:
    """Return the scans that a file numbers, as E57 and PTX do, under names such as "site.e57#2"."""
    cloud = read(path)
    numbers = cloud.attributes.pop("scan", np.zeros(len(cloud), int))
    return {f"{os.fspath(path)}#{number}": rows_of(cloud, numbers == number) for number in np.unique(numbers)}


def merged_cloud(
    scans: Sequence[Any], poses: Sequence[Array | None], spacing: float | None, names: Sequence[str] = ()
) -> Cloud:
    """Move and join the scans that have a pose. A `LossWarning` names what unlike files cannot share."""
    names = names or [f"scan {number}" for number in range(len(scans))]
    thin, parts, systems = Thinner(spacing), {}, []
    for number, pose in enumerate(poses):
        if pose is not None:
            cloud, move = cloud_of(scans[number]), Linear(pose)
            parts[number] = thin(move(cloud))
            if place := frame_of(cloud, "").place[: move.dimension]:
                systems.append(ends_of(cloud, None, move(place) - place))
    if not parts:
        raise InputError("no scan is placed")
    lost: list[str] = []
    whole = joined(list(parts.values()), [names[number] for number in parts], lost)
    # The first scan gives the frame. If it has no CRS, that of a scan which has stayed in its place holds.
    if crs := next((ends.target for ends in systems if ends and ends.target), None):
        whole.metadata["crs"] = crs
    elif systems:
        lost.append(f"the CRS is dropped, since the frame is that of {names[min(parts)]}, which is on no map")
    if lost:
        warnings.warn(f"in the merged cloud, {'; '.join(dict.fromkeys(lost))}", LossWarning, stacklevel=3)
    label = "scan"
    while label in whole.attributes:
        label += "_"
    numbers = np.array(list(parts), np.min_scalar_type(len(scans)))
    return replace(
        whole, attributes=whole.attributes | {label: np.repeat(numbers, list(map(len, parts.values())))}
    )
