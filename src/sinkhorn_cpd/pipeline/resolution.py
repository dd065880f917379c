"""The two clouds at matching resolutions."""

import math
from functools import cached_property

from ..geometry.clutter import without_clutter
from ..geometry.features import View
from ..geometry.pyramid import RATIO, Pyramid
from ..kernels.pool import each

# The cells of the smaller cloud at each level of the search. Every length follows from these counts.
ROUGH, COARSE, FINE, FINEST = 300, 900, 2200, 5000
SHARE = {2: 0.2, 3: 1.0}  # of those counts: an outline needs fewer cells than a surface
_GAPS = {2: 1.8, 3: 1.0}  # in spacings: random points leave longer gaps on a curve than on a surface
_LARGER = 60  # the larger cloud may have this many times as many cells
_STEP = RATIO**0.25  # sizes are powers of this, so a prepared cloud meets the same ones again
_SLOPE, _GENTLE, _MOST_GAIN = 0.25, 1.5, 50.0  # an ordinary scene's slope, and the range of gains toward it


def rounded(size: float) -> float:
    """Return the standard cell size nearest to `size`."""
    return RATIO ** (round(math.log(size, _STEP)) / 4)


class Resolutions:
    """A source and a target without their clutter, supposing that the source must grow by `scale`."""

    def __init__(self, source: Pyramid, target: Pyramid, scale: float = 1.0, solid: bool = False) -> None:
        self.source, self.target, self.scale = without_clutter(source), without_clutter(target), scale
        self.dimension, self.solid = source.dimension, solid
        self._views: dict[float, tuple[View, View]] = {}

    @cached_property
    def spacing(self) -> float:
        """The narrowest cells that both clouds fill, in the target's frame."""
        return _GAPS[self.dimension] * max(self.scale * self.source.dense_spacing, self.target.dense_spacing)

    def size(self, count: float) -> float:
        """Return the cell size, in the target's frame, that leaves the smaller cloud about `count` cells."""
        count *= SHARE[self.dimension]
        own, other = self.scale * self.source.size_for(count), self.target.size_for(count)
        larger, gain = (self.source, self.scale) if own > other else (self.target, 1.0)
        size = max(min(own, other), self.spacing)
        if max(own, other) > 3 * size:
            size = max(size, gain * larger.size_for(_LARGER * count))
        return rounded(size)

    @cached_property
    def gain(self) -> float:
        """How many times slopes and heights count: above 1 for two near-planes, unless one is `solid`."""
        gain = _SLOPE / max(*(view.relief for view in self._plain(COARSE)), _SLOPE / _MOST_GAIN)
        return gain if gain > _GENTLE and not self.solid else 1.0

    def views(self, count: float) -> tuple[View, View]:
        """Return the source's and the target's view at `size(count)`, with gentle relief exaggerated."""
        if count not in self._views:
            source, target = self._plain(count)
            self._views[count] = source.steepened(self.gain), target.steepened(self.gain)
        return self._views[count]

    def _plain(self, count: float) -> list[View]:
        size = self.size(count)
        sides = (self.source, rounded(size / self.scale)), (self.target, size)
        return each(lambda side: View.of(*side), sides, 1500 * count)

    def flatness(self, count: float) -> float:
        return min(view.mean_flatness for view in self.views(count))
