"""`compare` for clouds larger than memory: both go to disk, and are measured one tile at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..io.large import SAMPLE, Sampler
from ..kernels.bvh import spatial_order
from ..kernels.distances import ShapeTree
from .comparing import is_mesh, surface_points, walls_of, within_reach
from .m3c2 import M3C2, Epochs, cylinder_lengths
from .spool import Spool, inside
from .summary import Deviation, summarise

Box = tuple[Array, Array]

_TILE = 1_000_000  # points of both clouds
_BATCH = 256  # blocks of the second cloud that are searched at once
_SCALE_TILES = 3  # from which M3C2's scales are chosen


class Tiled:
    """The measurements of `a`'s chunks against `b`, a mesh or chunks, kept in files in an empty `folder`.

    The options are those of `compare`, already checked.

    Attributes:
        deviation: Its rows and its percentiles are those of a random sample, whose places are `points`.
    """

    def __init__(
        self,
        a: Iterable[Cloud],
        b: Cloud | Iterable[Cloud],
        folder: Path,
        *,
        tolerance: float | None,
        scales: M3C2 | None,
        max_distance: float | None,
        registration: Any,
        progress: Callable[[str, float], None],
    ) -> None:
        mesh = b if isinstance(b, Cloud) and is_mesh(b) else None
        first, self._width = Spool(a, folder / "a", "the first cloud"), 2 if scales else 1
        self._files: list[Path] = []
        found: Iterator[tuple[Array, Array]]
        if mesh and not scales:
            walls, tiles = walls_of(mesh), _tiles([first])
            found = ((records, walls.measure(_places(records))[1][None]) for records in _each(first, tiles))
        else:
            b = Cloud(surface_points(mesh, min(first.count, 4 * SAMPLE))) if mesh else b
            second = Spool([b] if isinstance(b, Cloud) else b, folder / "b", "the second cloud")
            tiles = _tiles([first, second])
            if scales:
                scales = _scales(first, second, tiles, scales)
                found = _m3c2(first, second, tiles, scales, max_distance, registration or 0)
            else:
                found = ((one, _nearest(_places(one), second, max_distance)) for one in _each(first, tiles))
        sampler, done = Sampler(), 0
        for records, columns in found:
            columns, order = within_reach(columns, max_distance), np.argsort(records[:, 3])
            self._files.append(folder / f"{len(self._files)}.npy")
            np.save(self._files[-1], np.vstack([records[order, 3], columns[:, order]]))
            sampler.add(Cloud(records[:, :3], {"columns": columns.T}))
            progress("measuring", (done := done + len(records)) / first.count)
        sample = sampler.cloud()
        parts = (np.load(file)[1:] for file in self._files)
        deviation = summarise(parts, sample.attributes["columns"].T, bool(mesh or scales), tolerance, scales)
        self.deviation: Deviation = replace(deviation, unmeasured=first.rows - deviation.count)
        self.points = sample.points

    def columns(self, start: int, count: int) -> Array:
        """Return the measurements of these rows of `a`, as `summary.attributes` takes them."""
        out = np.full((self._width, count), np.nan)
        for file in self._files:
            stored = np.load(file, mmap_mode="r")
            part = stored[:, slice(*np.searchsorted(stored[0], [float(start), float(start + count)]))]
            out[:, part[0].astype(np.int64) - start] = part[1:]
        return out


def _tiles(spools: list[Spool]) -> list[Box]:
    """Halve space until each box holds few enough points, as the samples tell."""
    points = np.vstack([spool.sample for spool in spools])
    weights = np.concatenate([np.full(len(one.sample), one.count / len(one.sample)) for one in spools])
    waiting, tiles = [(np.full(3, -np.inf), np.full(3, np.inf), np.arange(len(points)))], []
    while waiting:
        low, high, rows = waiting.pop()
        axis = points[rows].std(axis=0).argmax()
        below = (values := points[rows, axis]) < (cut := np.median(values))
        if weights[rows].sum() <= _TILE or not below.any():
            tiles.append((low, high))
        else:
            own = np.arange(3) == axis
            waiting += [
                (low, np.where(own, cut, high), rows[below]),
                (np.where(own, cut, low), high, rows[~below]),
            ]
    return tiles


def _places(records: Array) -> Array:
    return np.ascontiguousarray(records[:, :3])


def _each(spool: Spool, tiles: list[Box]) -> Iterator[Array]:
    return (records for tile in tiles if len(records := spool.within(*tile)))


def _nearest(points: Array, other: Spool, max_distance: float | None) -> Array:
    """Search the nearest blocks first, for the points that a further block could still bring closer."""
    best = np.full(len(points), np.inf)
    rows, unread = spatial_order(points), np.ones(len(other.boxes), bool)
    while len(rows):
        queries = points.take(rows, axis=0)
        gaps, reach = other.gaps(queries.min(axis=0), queries.max(axis=0)), best[rows].max()
        numbers = np.flatnonzero(unread & (gaps < reach) & (gaps <= (max_distance or np.inf)))
        if not len(numbers := numbers[np.argsort(gaps[numbers], kind="stable")]):
            break
        rows, batch = rows[best[rows] > gaps[numbers[0]]], numbers[:_BATCH]
        unread[batch] = False
        tree = ShapeTree(np.concatenate([block[:, None, :3] for block in other.blocks(batch)]))
        best[rows] = np.minimum(best[rows], tree.nearest(points.take(rows, axis=0), reach)[1])
    return best[None]


def _scales(a: Spool, b: Spool, tiles: list[Box], given: M3C2) -> M3C2:
    """Choose the scales in the tiles that have most of both clouds: a sample's would be too coarse."""
    if given.radius and given.normal_radius:
        return given
    shares = [min(inside(spool.sample, *tile).mean() for spool in (a, b)) for tile in tiles]
    chosen = [tiles[k] for k in np.argsort(shares)[::-1][:_SCALE_TILES] if shares[k]]
    found = [Epochs(*(_places(spool.within(*tile)) for spool in (a, b))).scales(given) for tile in chosen]
    found = found or [Epochs(a.sample, b.sample).scales(given)]
    return sorted(found, key=lambda scales: scales.radius or 0)[len(found) // 2]


def _m3c2(
    a: Spool, b: Spool, tiles: list[Box], scales: M3C2, length: float | None, registration: Any
) -> Iterator[tuple[Array, Array]]:
    whole = Epochs(a.sample, b.sample)
    side = whole.positive_side(whole.scales(M3C2(viewpoint=scales.viewpoint)))
    halo = max(scales.normal_radius or 0, np.hypot(scales.radius or 0, cylinder_lengths(scales, length)[-1]))
    for low, high in tiles:
        records, others = (spool.within(low - halo, high + halo) for spool in (a, b))
        columns, cores = np.full((2, len(records)), np.nan), inside(records, low, high)
        if cores.any() and len(others):
            epochs = Epochs(_places(records), _places(others))
            columns = epochs.measure(scales, side, length, registration, cores=cores)
        if cores.any():
            yield records[cores], columns[:, cores]
