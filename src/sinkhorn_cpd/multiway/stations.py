"""What a worker does with scans: it reads and prepares each once, and keeps a bounded number of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..geometry.scan import Scan, checked_points
from ..inputs import as_cloud, as_scan
from ..io.frames import Frame, frame_of
from ..jobs.keeping import kept

_HELD = 4_000_000  # points of prepared scans that a worker keeps
_OVERHEAD = 15_000  # a scan's descriptors and coarse levels take as much memory as this many points
_FEWEST, _MOST = 100_000, 400_000  # a larger scan is fitted by this many cells, depending on their number
_COARSE = 600  # cells that tell where a scan lies
DESCRIBED = 2200  # cells that tell what it looks like


@dataclass(frozen=True, eq=False)
class Station:
    """A scan as a task names it.

    Attributes:
        key: Tells it from every other scan of any run.
        cap: The most points to fit.
        room: How many prepared scans a worker may keep.
        unit: The working unit that all scans share, once it is known.
    """

    key: str
    name: str
    data: Any
    cap: int
    room: int
    unit: float | None = None

    def prepared(self) -> Scan:
        slot = kept(self.key, lambda: [self._read()], self.room)
        slot[0] = scan = slot[0].in_unit(self.unit or slot[0].unit)
        return scan

    def _read(self) -> Scan:
        data = self.data
        if not isinstance(data, Scan):
            data = as_cloud(data, self.name)
            if not (data.points.ndim == 2 and len(data) < 4 and data.points.shape[1] in (2, 3)):
                checked_points(data.points, self.name)
        try:
            scan = as_scan(data, None, "it")
        except InputError as error:
            raise TooFewPoints(f"{error}") from error
        if len(scan.points) <= self.cap:
            return scan
        cells = scan.pyramid.cells(scan.pyramid.size_for(self.cap))
        return replace(scan, points=cells.points, weights=None, rows=None, count=len(cells))


class TooFewPoints(InputError):
    """A sound file or array that shows nothing, as a blocked scanner gives. It spoils no other scan."""


class Summary(NamedTuple):
    """A first look at a scan. Lengths are in the input's unit.

    The `coarse` cells are measured from `centre` in radii, and `counts` are the points in each.
    """

    centre: Array
    radius: float
    points: int
    coarse: Array
    counts: Array
    coarse_size: float
    described_size: float
    frame: Frame


def summarise(station: Station) -> Summary | str:
    """Return the summary, or why the scan has no shape."""
    try:
        scan = station.prepared()
    except TooFewPoints as error:
        return str(error)
    if scan.dimension > 3:
        raise InputError(f"{station.name} has {scan.dimension}-D points; scans must be 2-D or 3-D")
    pyramid, unit = scan.pyramid, scan.unit
    size = pyramid.size_for(_COARSE)
    coarse = np.zeros((len(cells := pyramid.cells(size)), 3), np.float32)
    coarse[:, : scan.dimension] = cells.points * (1 / scan.radius)
    lengths = size * unit, pyramid.size_for(DESCRIBED) * unit
    return Summary(
        scan.centre,
        scan.radius * unit,
        len(scan.points),
        coarse,
        cells.weights.astype(np.float32),
        *lengths,
        frame_of(scan.cloud, station.name),
    )


def submap_cells(station: Station) -> Array:
    """Return the cells by which a scan takes part in its group, in the working frame."""
    pyramid = station.prepared().pyramid
    return pyramid.cells(pyramid.size_for(2 * DESCRIBED)).points.astype(np.float32)


def allowance(count: int, points: float | None = None) -> tuple[int, int]:
    """Return the `cap` and the `room` for `count` scans, of which the larger have this many `points`."""
    cap = int(np.clip(_HELD // count - _OVERHEAD, _FEWEST, _MOST))
    return cap, int(_HELD // ((points or cap) + _OVERHEAD))
