"""NumPy's .npy: an (N, D) array of coordinates, or records with fields x, y, z."""

from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import unheld
from .axes import Choice, chosen_axes
from .columns import coordinate_type, fields, to_cloud


def read(path: Path, choice: Choice = ()) -> Cloud:
    try:
        # Mapping refuses pickles, and a header that claims more than the file holds.
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"not a complete .npy array of numbers ({error})") from error
    if stored.dtype.names and stored.ndim == 1:
        columns = fields(np.array(stored))
        cloud = _chosen(columns, list(columns), choice) if choice else to_cloud(columns)
        cloud.metadata["npy"] = "records"
        return cloud
    if stored.ndim != 2 or stored.shape[1] < 2 or stored.dtype.kind not in "iuf":
        raise InputError(f"points must be real numbers of shape (N, D), not {stored.dtype} {stored.shape}")
    if choice:
        columns = {f"column_{at}": values for at, values in enumerate(np.array(stored).T, 1)}
        return _chosen(columns, [""] * len(columns), choice)
    return Cloud(np.array(stored, np.float64, order="C"), metadata={"single": stored.dtype == np.float32})


def _chosen(columns: dict[str, Array], names: list[str], choice: Choice) -> Cloud:
    axes = dict(zip(chosen_axes(names, choice), "xyz", strict=False))
    return to_cloud(
        {
            axes.get(at, f"{name}_{at + 1}" if name.lower() in ("x", "y", "z") else name): values
            for at, (name, values) in enumerate(columns.items())
        }
    )


def write(stream: IO[bytes], cloud: Cloud, suffix: str) -> list[str]:
    points = cloud.points.astype(coordinate_type(cloud), copy=False)
    if cloud.metadata.get("npy") != "records":
        np.save(stream, points, allow_pickle=False)
        return unheld(cloud, "attributes", "faces", "comments")
    columns = dict(zip("xyz", points.T, strict=False)) | cloud.attributes
    records = np.empty(
        len(cloud), [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    )
    for name, values in columns.items():
        records[name] = values
    np.save(stream, records, allow_pickle=False)
    return unheld(cloud, "faces", "comments")
