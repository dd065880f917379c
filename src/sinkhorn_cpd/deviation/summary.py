"""What a comparison returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cloud import Array
from ..errors import InputError

if TYPE_CHECKING:
    from .m3c2 import M3C2

_PERCENTILES = (50, 90, 95, 99)


@dataclass(frozen=True, eq=False)
class Deviation:
    """Distances in the clouds' unit, and their statistics over the rows that were measured.

    Attributes:
        distances: One for each row of the first cloud; NaN where it is not finite or has nothing in reach.
        signed: Whether they have a sign: positive outside a mesh, or above or outside M3C2's second cloud.
        count, unmeasured: The rows with a distance, and those without.
        mean: Of the distances with their signs.
        rms, maximum, percentiles: Of their sizes.
        within: The share of points no farther than `tolerance`; None without one.
        level_of_detection: From M3C2, for each row: what unchanged ground exceeds 5 % of the time.
        changed: From M3C2, the share of the measured rows that are `significant`.
        scales: The radii that M3C2 used.
    """

    distances: Array = field(repr=False)
    signed: bool
    count: int
    mean: float
    rms: float
    maximum: float
    percentiles: dict[int, float]
    tolerance: float | None
    within: float | None
    unmeasured: int = 0
    level_of_detection: Array | None = field(default=None, repr=False)
    changed: float | None = None
    scales: "M3C2 | None" = None

    @property
    def significant(self) -> Array | None:
        """From M3C2, for each row: whether its distance exceeds its level of detection."""
        return None if self.level_of_detection is None else abs(self.distances) > self.level_of_detection

    @property
    def detectable(self) -> float | None:
        """From M3C2: the median level of detection."""
        levels = np.empty(0) if self.level_of_detection is None else self.level_of_detection
        return float(np.nanmedian(levels)) if np.isfinite(levels).any() else None


def attributes(columns: Array) -> dict[str, Array]:
    """Name measured `columns`, (1, N) distances or (2, N) with levels of detection, for a file."""
    if len(columns) == 1:
        return {"deviation": columns[0]}
    significant = (abs(columns[0]) > columns[1]).astype(np.uint8)
    return {"deviation": columns[0], "level_of_detection": columns[1], "significant": significant}


def summarise(
    parts: Iterable[Array], kept: Array, signed: bool, tolerance: float | None, scales: "M3C2 | None"
) -> Deviation:
    """Sum up measured columns that come in `parts`. The percentiles and the rows are those of `kept`."""
    sums, rows, maximum = np.zeros(5), 0, 0.0
    for part in parts:
        found = part[0][np.isfinite(part[0])]
        sizes, changed = abs(found), np.count_nonzero(abs(part[0]) > part[-1]) * (len(part) > 1)
        sums += np.array([len(found), found.sum(), found @ found, np.sum(sizes <= (tolerance or 0)), changed])
        rows, maximum = rows + part.shape[1], max(maximum, sizes.max(initial=0))
    if not (count := int(sums[0])):
        raise InputError("no point of the first cloud has the second within reach: are they aligned?")
    mean, square, within, changed = (sums[1:] / count).tolist()
    sizes = abs(kept[0][np.isfinite(kept[0])])
    percentiles: Any = np.percentile(sizes if len(sizes) else maximum, _PERCENTILES)
    return Deviation(
        distances=kept[0],
        signed=signed,
        count=count,
        mean=mean,
        rms=square**0.5,
        maximum=float(maximum),
        percentiles=dict(zip(_PERCENTILES, percentiles.tolist(), strict=True)),
        tolerance=tolerance,
        within=None if tolerance is None else within,
        unmeasured=rows - count,
        level_of_detection=kept[1] if scales else None,
        changed=changed if scales else None,
        scales=scales,
    )
