"""Read LAS and LAZ files that may not fit in memory: chunk by chunk, or as a random sample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cloud import Array, Cloud
from . import formats
from .thinning import rows_of

LARGE = 3_000_000  # points: more are not read whole
SAMPLE = 600_000  # points that stand for a large file: ten times as many would hardly improve a pose
_SLACK = 1.3  # a sample may grow by this factor before it is cut back


def is_large(path: Path) -> bool:
    if formats.format_name(path) != "las":
        return False
    from .las.reader import opened

    with formats.naming(path), opened(path) as reader:
        return bool(reader.header.point_count > LARGE)


def read_chunks(path: Path, progress: Callable[[float], None] = lambda _: None) -> Iterator[Cloud]:
    """Yield a LAS or LAZ file in parts. Each has the row of its start as "first_row" in its metadata."""
    from .las.reader import chunks, opened

    with formats.naming(path), opened(path) as reader:
        for part, done in chunks(reader):
            part.metadata["path"] = path.resolve()
            yield part
            progress(done)


class Sampler:
    """Keeps about `size` of the rows that it is offered, each with one chance, and the same every time."""

    def __init__(self, size: int | None = None) -> None:
        self._size, self._rng, self._offered = size or SAMPLE, np.random.default_rng(0), 0
        self._parts: list[tuple[Cloud, Array]] = []  # each with its rows' lots, of which the lowest are kept

    def add(self, cloud: Cloud, eligible: Array | None = None) -> None:
        rows = np.arange(len(cloud)) if eligible is None else np.flatnonzero(eligible)
        lots = self._rng.random(len(rows))
        self._offered += len(rows)
        drawn = lots * self._offered < self._size
        self._parts.append((rows_of(cloud, rows[drawn]), lots[drawn]))
        if sum(len(lots) for _, lots in self._parts) > _SLACK * self._size:
            self._cut()

    def cloud(self) -> Cloud:
        """Return the sample, which has "sampled" in its metadata."""
        self._cut()
        parts = [part for part, _ in self._parts]
        attributes = {
            name: np.concatenate([p.attributes[name] for p in parts]) for name in parts[0].attributes
        }
        points, metadata = np.concatenate([p.points for p in parts]), parts[0].metadata | {"sampled": True}
        return replace(parts[0], points=points, attributes=attributes, metadata=metadata)

    def _cut(self) -> None:
        for index, (part, lots) in enumerate(self._parts):
            kept = np.flatnonzero(lots * self._offered < self._size)
            self._parts[index] = rows_of(part, kept), lots[kept]
