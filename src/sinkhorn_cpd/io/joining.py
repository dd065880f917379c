"""One cloud from several, with the attributes of all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import COLOUR, named, translated, white_of


def joined(clouds: Sequence[Cloud], names: Sequence[str], lost: list[str]) -> Cloud:
    """Return clouds that lie in one frame as one. `lost` gets a word on whatever does not carry over.

    An attribute that a cloud lacks is NaN, 0 or empty there. The first cloud gives the CRS.
    """
    tables = [translated(cloud, "") for cloud in clouds]
    whites = {white_of(table) for table in tables} - {None}
    if (
        len(whites) > 1 and len({id(cloud.metadata.get("las", cloud)) for cloud in clouds}) > 1
    ):  # not of one file
        tables = [translated(cloud, "", max(filter(None, whites))) for cloud in clouds]
    metadata: dict[str, Any] = {
        key: clouds[0].metadata[key] for key in ("crs", "space") if key in clouds[0].metadata
    }
    metadata["single"] = all(cloud.metadata.get("single") for cloud in clouds)
    if any("las" in cloud.metadata for cloud in clouds):
        from .las.joining import common_header

        metadata["las"] = common_header(clouds, tables, names, lost)
    counts = [len(cloud) for cloud in clouds]
    attributes = {
        name: _joined(name, [table.get(name) for table in tables], counts)
        for name in dict.fromkeys(name for table in tables for name in table)
    }
    # A number that was made up looks like one that was measured, unless it is NaN.
    zeroed = [
        name
        for name, values in attributes.items()
        if (values.dtype.kind in "biu" or name in COLOUR)
        and any(name not in table for table in tables)
        and any(table[name].any() for table in tables if name in table)
    ]
    lost += [f"not every scan has {words}; the others' points get 0" for words in named(zeroed)]
    starts = np.cumsum([0, *counts])
    faces = [c.faces + start for c, start in zip(clouds, starts, strict=False) if c.faces is not None]
    points = np.concatenate([cloud.points for cloud in clouds])
    return Cloud(points, attributes, np.concatenate(faces) if faces else None, metadata)


def _joined(name: str, columns: list[Array | None], counts: list[int]) -> Array:
    present = [column for column in columns if column is not None]
    if len({column.shape[1:] for column in present}) > 1:
        raise InputError(f"the attribute {name!r} has another number of values a point in some scans")
    kind, shape = present[0].dtype, present[0].shape[1:]
    blank = np.full(shape, {"f": 0 if name in COLOUR else np.nan, "O": "", "U": ""}.get(kind.kind, 0), kind)
    return np.concatenate(
        [
            np.broadcast_to(blank, (count, *shape)) if column is None else column
            for column, count in zip(columns, counts, strict=True)
        ]
    )
