"""A cloud of any size on disk, from which the points in a box are read back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from ..io.large import Sampler
from ..kernels.bvh import spatial_order

_BLOCK = 4096  # points under one box: a cell of `spatial_order`
_SAMPLE = 200_000


class Spool:
    """The valid points of 3-D `chunks`, as records of x, y, z and the row, in blocks that are compact.

    Attributes:
        rows, count: How many rows the chunks had, and how many of them are valid.
        sample: (S, 3) a random sample of those.
        boxes: (blocks, 2, 3) the least and the greatest coordinates of each block.
    """

    def __init__(self, chunks: Iterable[Cloud], path: Path, name: str) -> None:
        self._path, self.rows, sampler = path, 0, Sampler(_SAMPLE)
        boxes, sizes = [], [0]
        with path.open("wb") as stream:
            for chunk in chunks:
                points = chunk.valid_points()
                if points.shape[1] != 3:
                    raise InputError(
                        f"the dimensions differ: {name} has {points.shape[1]}-D points, not 3-D ones"
                    )
                valid = np.all(np.isfinite(points), axis=1)
                rows = np.flatnonzero(valid)
                sampler.add(Cloud(points), valid)
                rows = rows[spatial_order(points.take(rows, axis=0))]
                records = np.column_stack([points.take(rows, axis=0), rows + self.rows])
                stream.write(records.data)
                for start in range(0, len(rows), _BLOCK):
                    block = np.ascontiguousarray(records[start : start + _BLOCK, :3].T)
                    boxes.append([block.min(axis=1), block.max(axis=1)])
                    sizes.append(block.shape[1])
                self.rows += len(chunk)
        if not boxes:
            raise InputError(f"{name} has no finite point")
        self.boxes, self._starts, self.sample = np.array(boxes), np.cumsum(sizes), sampler.cloud().points
        self.count = int(self._starts[-1])

    def gaps(self, low: Array, high: Array) -> Array:
        """Return each block's distance from a box."""
        return np.linalg.norm(np.maximum(self.boxes[:, 0] - high, low - self.boxes[:, 1]).clip(0), axis=1)

    def blocks(self, numbers: Iterable[int]) -> Iterator[Array]:
        with self._path.open("rb") as stream:
            for number in numbers:
                start, stop = self._starts[number : number + 2].tolist()
                stream.seek(32 * start)
                yield np.frombuffer(stream.read(32 * (stop - start))).reshape(-1, 4)

    def within(self, low: Array, high: Array) -> Array:
        """Return the (N, 4) records from `low` up to but not including `high`."""
        found = self.blocks(np.flatnonzero(self.gaps(low, high) == 0))
        return np.concatenate([np.empty((0, 4)), *(block[inside(block, low, high)] for block in found)])


def inside(records: Array, low: Array, high: Array) -> Array:
    x, y, z = ((low[k] <= records[:, k]) & (records[:, k] < high[k]) for k in range(3))
    return x & y & z
