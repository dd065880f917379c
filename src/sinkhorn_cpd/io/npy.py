"""NumPy's .npy: an (N, D) array of coordinates, or records with fields x, y, z."""

from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from ..cloud import Cloud
from ..errors import InputError
from .attributes import unheld
from .columns import coordinate_type, fields, to_cloud


def read(path: Path) -> Cloud:
    try:
        # Mapping refuses pickles, and a header that claims more than the file holds.
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"not a complete .npy array of numbers ({error})") from error
    if stored.dtype.names and stored.ndim == 1:
        cloud = to_cloud(fields(np.array(stored)))
        cloud.metadata["npy"] = "records"
        return cloud
    if stored.ndim != 2 or stored.shape[1] < 2 or stored.dtype.kind not in "iuf":
        raise InputError(f"points must be real numbers of shape (N, D), not {stored.dtype} {stored.shape}")
    return Cloud(np.array(stored, np.float64, order="C"), metadata={"single": stored.dtype == np.float32})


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
