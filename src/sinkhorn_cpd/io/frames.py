"""Whether clouds may be measured against each other as their files place them, and where results then lie."""

import shlex
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .crs import Reprojection, System, system, unit_name

_SAME_PLACE = 1e-3  # metres: systems that place points this much alike differ only in their words
_SAME_UNIT = 1e-5  # the two kinds of foot differ by less, which matters only far from the origin
_PROBE = 1000.0  # metres from the cloud's centre at which they are compared too
_STAYS = 5000.0  # a cloud that moves by more units than this has left its map for another frame


class Frame(NamedTuple):
    """What a cloud says about its coordinates.

    Attributes:
        name: The role of the cloud, such as "source", for when it has no `path`.
        crs: Its WKT, if any.
        place: One of its points, about the middle, in 3-D.
    """

    name: str
    path: Path | None
    crs: str | None
    place: tuple[float, ...]


class Ends(NamedTuple):
    """The CRS that a transform leads from, and the one that it leads to; None is a frame without one."""

    source: str | None
    target: str | None


def frame_of(cloud: Cloud | None, name: str) -> Frame:
    if cloud is None or not cloud.metadata.get("crs"):
        return Frame(name, None, None, ())
    some = np.pad(cloud.points[:: len(cloud) // 1000 + 1], ((0, 0), (0, 1)))[:, :3]
    some = some[np.isfinite(some).all(axis=1)]
    place = np.median(some, axis=0) if len(some) else np.zeros(3)
    return Frame(name, cloud.metadata.get("path"), cloud.metadata["crs"], tuple(place.tolist()))


def check_crs(source: Cloud | None, target: Cloud | None, *, aligning: bool = False) -> None:
    """Refuse two clouds whose coordinates are not the same lengths on the same map, and name the remedy.

    With `aligning`, heights may have different datums, since the fit takes out that shift.
    """
    check_frames([frame_of(target, "target"), frame_of(source, "source")], aligning=aligning)


def check_frames(frames: Sequence[Frame], *, aligning: bool = False) -> None:
    """Do as `check_crs` for any number of clouds. The first that has a system sets it for the others."""
    distinct = {frame.crs: frame for frame in reversed(frames)}
    known = [(frame, own) for frame in frames if distinct[frame.crs] is frame and (own := system(frame.crs))]
    if not known:
        return
    (first, reference), *_ = known
    for frame, own in known:
        scale = None
        if own.unit is None:
            fault = "is in degrees of longitude and latitude, which are no lengths"
        elif abs(own.height_unit / own.unit - 1) > _SAME_UNIT:
            fault = f"has x and y in the unit {unit_name(own.unit)}, but z in {unit_name(own.height_unit)}"
        elif frame is not first and not same_place(own, reference, first.place, not aligning):
            fault = f"is in {_title(own)}, but {_named(first)} is in {_title(reference)}"
            if not (own.is_placed and reference.is_placed):  # a site's own grid has only its unit to change
                scale = ["--scale", repr(own.unit / (reference.unit or 1))]
        else:
            continue
        flags = scale or ["--crs", _mended(first, reference)]
        raise InputError(f"{_named(frame)} {fault}; {_remedy(frame, *flags)}")


@lru_cache(64)
def same_place(one: System, other: System, place: tuple[float, ...], datums: bool = False) -> bool:
    """Return whether coordinates near `place` mean the same in both; with `datums`, their heights too."""
    if one.unit is None or other.unit is None:
        return one.horizontal.equals(other.horizontal, ignore_axis_order=True)
    heights = {one.height_datum, other.height_datum} - {None}
    if abs(one.height_unit / other.height_unit - 1) > _SAME_UNIT or (datums and len(heights) > 1):
        return False
    probes = np.array(place) + np.vstack([np.zeros(3), np.eye(3)[:2] * _PROBE / other.unit])
    try:
        gaps = abs(Reprojection(other, one, datums=False)(probes) - probes)[:, :2]
    except InputError:
        return False
    if not np.isfinite(gaps).all():  # the points lie off the map
        return one.horizontal.equals(other.horizontal, ignore_axis_order=True)
    return bool(gaps.max() * other.unit < _SAME_PLACE)


def ends_of(source: Cloud | None, target: Cloud | None, shift: Array) -> Ends | None:
    """Return the systems that a registration leads between, given the `shift` of the source's centre.

    A target without one is taken to be on the source's map if the source stays about where it is.
    """
    start, end = (None if cloud is None else cloud.metadata.get("crs") or None for cloud in (source, target))
    if end is None and np.linalg.norm(shift) < _STAYS:
        end = start
    return Ends(start, end) if start or end else None


def relabelled(cloud: Cloud, ends: Ends) -> dict:
    """Return the metadata of a cloud that a transform takes from one of its `ends` to the other."""
    frame = frame_of(cloud, "the cloud")
    own, start = (None, None) if frame.crs == ends.source else (system(frame.crs), system(ends.source))
    if own and start and not same_place(own, start, frame.place):
        raise InputError(
            f"{_named(frame)} is in {_title(own)}, but the transform starts from {_title(start)};"
            f" {_remedy(frame, '--crs', start.code or 'CRS')}"
        )
    rest = {key: value for key, value in cloud.metadata.items() if key != "crs"}
    return rest | ({"crs": ends.target} if ends.target else {})


def _mended(frame: Frame, own: System) -> str:
    """Return the value of `--crs` that puts any cloud on this one's map, in lengths of one unit."""
    if own.unit is None:
        longitude, latitude, _ = frame.place
        return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"
    code = own.horizontal.to_epsg()
    if abs(own.height_unit / own.unit - 1) > _SAME_UNIT:
        return f"EPSG:{code}" if code else own.horizontal.to_wkt()
    return own.code or str(frame.path or own.whole.to_wkt())


def _title(own: System) -> str:
    name, unit = own.whole.name, unit_name(own.unit) if own.unit else "degree"
    return name if unit == "metre" else f"{name} (unit: {unit})"


def _named(frame: Frame) -> str:
    return frame.path.name if frame.path else frame.name


def _remedy(frame: Frame, *flags: str) -> str:
    files = ["IN", "OUT"]
    if path := frame.path:
        ending = path.suffix if path.suffix.lower() in (".las", ".csv") else ".laz"
        files = [str(path), str(path.with_name(f"{path.name.split('.')[0]}-converted{ending}"))]
    return "convert it first: " + shlex.join(["scpd", "convert", *files, *flags])
