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
FEW = 30  # so few points are marks, and have no surface
_GAPS = {2: 1.8, 3: 1.0}  # in spacings: random points leave longer gaps on a curve than on a surface
_SLOPE, _MOST_GAIN = 0.25, 50.0
_LOPSIDED = 60  # the larger cloud may have this many times as many cells
_STEP = RATIO**0.25  # sizes are powers of this, so a prepared cloud meets the same ones again
_SURFACE = {2: 0.65, 3: 0.6}  # points that fill space have a mean flatness of about 0.4


def rounded(size: float) -> float:
    """Return the standard cell size nearest to `size`."""
    return RATIO ** (round(math.log(size, _STEP)) / 4)


def relief_gain(source: View, target: View) -> float:
    return min(_SLOPE / max(source.relief, target.relief, 1e-9), _MOST_GAIN)


class Pairing:
    """A source and a target pyramid, on the supposition that the source must grow by `scale`."""

    def __init__(self, source: Pyramid, target: Pyramid, scale: float = 1.0) -> None:
        self.source, self.target, self.scale = self._cleaned(source), self._cleaned(target), scale
        self.dimension = source.dimension
        self._views: dict[float, tuple[View, View]] = {}

    _cleaned = staticmethod(without_clutter)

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
            size = max(size, gain * larger.size_for(_LOPSIDED * count))
        return rounded(size)

    def views(self, count: float) -> tuple[View, View]:
        """Return the source's and the target's view at `size(count)`."""
        if count not in self._views:
            self._views[count] = self._build(count)
        return self._views[count]

    def _build(self, count: float) -> tuple[View, View]:
        size = self.size(count)
        sides = (self.source, rounded(size / self.scale)), (self.target, size)
        source, target = each(lambda side: View.of(*side), sides, 1500 * count)
        return source, target

    def flatness(self, count: float) -> float:
        return min(view.mean_flatness for view in self.views(count))

    @cached_property
    def surfaces(self) -> bool:
        """Whether both clouds are surfaces (in 2-D, curves), and not volumes, wires or loose marks."""
        if self.marks or self.dimension > 3:
            return False
        return (
            self.flatness(COARSE) > _SURFACE[self.dimension]
            or self.flatness(ROUGH) > _SURFACE[self.dimension]
        )

    @property
    def marks(self) -> bool:
        return min(len(self.source), len(self.target)) < FEW


class SteepPairing(Pairing):
    """Its views exaggerate gentle relief, until the slopes are those of an ordinary scene."""

    def _build(self, count: float) -> tuple[View, View]:
        source, target = super()._build(count)
        gain = max(relief_gain(source, target), 1.0)
        return source.steepened(gain), target.steepened(gain)


class QuickPairing(Pairing):
    """It keeps the clutter and views the pyramids' standard levels, which a method has already built."""

    _cleaned = staticmethod(lambda pyramid: pyramid)

    def _build(self, count: float) -> tuple[View, View]:
        size = RATIO ** math.ceil(math.log(self.size(count), RATIO) - 0.3)
        return View.of(self.source, rounded(size / self.scale)), View.of(self.target, size)
