"""Named columns to a cloud and back, for the formats that store tables."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from ..kernels.pool import each

T = TypeVar("T")

# Rows handled at once: the block stays in the processor's cache while its columns are copied.
BLOCK = 16384

# Rounding is harmless below both bounds: a share of the extent, and 0.05 mm if the unit is metres.
_HARMLESS_SHARE = 1e-6
_HARMLESS_LENGTH = 5e-5


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def over_blocks(function: Callable[[slice], T], count: int) -> list[T]:
    """Call `function` on blocks of rows, on several threads. Long blocks hold the GIL least."""
    return each(function, list(blocks(count, 4 * BLOCK)), 10 * count)


def interleave(columns: Sequence[Array]) -> Array:
    """Return columns side by side as float64."""
    points = np.empty((len(columns[0]), len(columns)))
    with np.errstate(invalid="ignore"):  # signalling NaNs
        for rows in blocks(len(points)):
            for axis, column in enumerate(columns):
                points[rows, axis] = column[rows]
    return points


def fields(records: Array) -> dict[str, Array]:
    return {name: records[name] for name in records.dtype.names or ()}


def native(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def to_cloud(columns: Mapping[str, Array], faces: Array | None = None, **metadata: Any) -> Cloud:
    """Take the columns x, y and perhaps z, in any letter case, as points, and the rest as attributes."""
    names = {name.lower(): name for name in columns} | {name: name for name in columns}
    if "x" not in names or "y" not in names:
        raise InputError(f"no coordinates x, y, z among the fields {', '.join(columns) or '(none)'}")
    axes = [names[axis] for axis in "xyz" if axis in names]
    if any(columns[axis].ndim != 1 or columns[axis].dtype.kind not in "iuf" for axis in axes):
        raise InputError("each of the fields x, y, z must hold one number a point")
    metadata["single"] = all(native(columns[axis][:0]).dtype == np.float32 for axis in axes)
    attributes = {name: native(values) for name, values in columns.items() if name not in axes}
    return Cloud(interleave([columns[axis] for axis in axes]), attributes, faces, metadata)


def spatial(cloud: Cloud) -> Array:
    """Return (N, 3) points, with z = 0 for a 2-D cloud."""
    dimension = cloud.points.shape[1]
    if dimension > 3:
        raise InputError(f"this format holds 3-D points, not {dimension}-D ones; write .npy instead")
    return cloud.points if dimension == 3 else np.pad(cloud.points, ((0, 0), (0, 1)))


def bounds(points: Array) -> tuple[Array, Array]:
    """Return the least and greatest finite value of each coordinate; NaN where there is none."""
    dimension = points.shape[1]
    # NumPy reduces long rows far faster than rows of three, so fold many points into each row.
    whole = len(points) - len(points) % 512
    wide = points[:whole].reshape(-1, 512 * dimension)
    low, high = (
        pick.reduce(np.vstack([pick.reduce(wide, initial=np.nan).reshape(-1, dimension), points[whole:]]))
        for pick in (np.fmin, np.fmax)
    )
    if np.isinf(low).any() or np.isinf(high).any():
        return bounds(np.where(np.isfinite(points), points, np.nan))
    return low, high


def harmless_rounding(extent: Any) -> Any:
    """Return how far rounding may move the coordinates of a cloud of this extent."""
    return np.minimum(_HARMLESS_SHARE * extent, _HARMLESS_LENGTH)


def single_rounding(points: Array) -> float:
    """Return how far float32 would move the points, or 0 if that is harmless."""
    low, high = bounds(points)
    harmless = harmless_rounding(np.nan_to_num(high - low).max())
    if np.nan_to_num(np.abs([low, high])).max() * 2.0**-24 <= harmless:
        return 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        errors = (np.abs(points[rows].astype(np.float32) - points[rows]) for rows in blocks(len(points)))
        worst = max((np.fmax.reduce(error, axis=None, initial=0) for error in errors), default=0)
    return float(worst) if worst > harmless else 0.0


def coordinate_type(cloud: Cloud) -> str:
    """Return float32 if the points came as such and still fit it, otherwise float64."""
    return "<f4" if cloud.metadata.get("single") and not single_rounding(cloud.points) else "<f8"


def record_blocks(columns: Mapping[str, Array], types: Mapping[str, Any], count: int) -> Iterator[memoryview]:
    """Yield the columns as packed little-endian records; `types` overrides a column's own type."""
    layout = [
        (name, np.dtype(types.get(name, values.dtype)).newbyteorder("<"), values.shape[1:])
        for name, values in columns.items()
    ]
    for rows in blocks(count if columns else 0):
        records = np.empty(rows.stop - rows.start, layout)
        for name, values in columns.items():
            records[name] = values[rows]
        yield records.view(np.uint8).data


def comment_lines(cloud: Cloud) -> list[str]:
    return [line for comment in cloud.metadata.get("comments", ()) for line in comment.splitlines() or [""]]


def read_lines(path: Path) -> IO[str]:
    """Open text, gzipped or not, so that bytes of another encoding pass through unchanged."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape")


def write_lines(stream: IO[bytes], lines: Iterable[str], end: str = "\n") -> None:
    remaining = iter(lines)
    while block := list(islice(remaining, BLOCK)):
        stream.write((end.join(block) + end).encode("utf-8", "surrogateescape"))
