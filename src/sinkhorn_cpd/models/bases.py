"""The functions from which a warp is built, in bands from stiff to supple."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..cloud import Array
from ..geometry.pyramid import Pyramid
from ..kernels.radial import gaussians, thin_plates
from ..transforms import Linear, Transform
from ..transforms.radial import GaussianWarp, SplineWarp

# Lengths are in radii of the source.
_STRAIN = 0.2  # the stretch and shear expected before the data are seen
_AMPLITUDE = 0.2  # likewise, the displacement in the widest band
_WIDEST = 1.6
_DECAY = 1.3  # the expected displacement falls as this power of the width
_GAP = 1.2  # between neighbouring controls, in widths
_BAND_CONTROLS, _BANDS = 250, 6  # a fit costs the square of the number of controls
_SPLINE_CONTROLS = 360
_SPLINE_BANDS = (8, 32, 110)  # modes, by rising bending energy, at which a new band starts
_KEPT = 4  # tables of features


class Basis(ABC):
    """Features of a point: 1, its coordinates, and then the functions of each band.

    Attributes:
        stops: Where each band ends among the features. The constant and the coordinates are bands 0 and 1.
        widths: The size of the detail that each band can follow.
        variances: The prior variance of each band's coefficients.
    """

    def __init__(self, source: Pyramid, radius: float) -> None:
        self.source, self.radius, self.dimension = source, radius, source.dimension
        self.stops = [1, 1 + self.dimension]
        self.widths = [np.inf, np.inf]
        self.variances = [1e8 * radius**2, _STRAIN**2]
        self._tables: dict[int, tuple[Array, Array, int]] = {}

    @abstractmethod
    def band(self, band: int, points: Array) -> Array:
        """Return the (K, N) features of one band, from 2 up."""

    @abstractmethod
    def transform(self, coefficients: Array) -> Transform:
        """Return the map with these (K, D) coefficients of the first K features."""

    @cached_property
    def bands(self) -> Array:
        """The band of each feature."""
        return np.repeat(np.arange(len(self.stops)), np.diff([0, *self.stops]))

    def rank_for(self, width: float, most: float) -> int:
        """Return the number of features in the bands that are wider than `width`, up to `most`."""
        usable = [
            stop for stop, own in zip(self.stops, self.widths, strict=True) if own > width and stop <= most
        ]
        return usable[-1]

    def features(self, points: Array, rank: int) -> Array:
        """Return (rank, N) float32. The tables of the last few arrays of points are kept."""
        if id(points) not in self._tables:
            table = np.empty((self.stops[-1], len(points)), np.float32)
            table[0], table[1 : self.stops[1]] = 1, points.T.clip(-1e6, 1e6)
            self._tables[id(points)] = points, table, 2
        _, table, done = self._tables.pop(id(points))
        while self.stops[done - 1] < rank:
            for start in range(0, len(points), 512):
                block = slice(start, start + 512)
                table[self.stops[done - 1] : self.stops[done], block] = self.band(done, points[block])
            done += 1
        self._tables[id(points)] = points, table, done
        if len(self._tables) > _KEPT:
            del self._tables[next(iter(self._tables))]
        return table[:rank]

    def _add(self, count: int, width: float, variance: float) -> None:
        self.stops.append(self.stops[-1] + count)
        self.widths.append(width)
        self.variances.append(variance)

    def _affine(self, coefficients: Array) -> Linear:
        return Linear.from_parts(coefficients[1 : self.stops[1]].T, coefficients[0])

    @property
    def _frame_and_box(self) -> tuple[Linear, Array]:
        return Linear.identity(self.dimension), self.box

    @cached_property
    def box(self) -> Array:
        """(2, D) the bounds of the source, strays aside."""
        points = self.source.points
        near = points[np.einsum("ij,ij->i", points, points) < (10 * self.radius) ** 2].T
        return np.array([[axis.min(), axis.max()] for axis in near]).T.copy()

    def _controls(self, size: float) -> Array:
        return self.source.cells(size).points


class Flat(Basis):
    """No bands: an affine map."""

    def band(self, band: int, points: Array) -> Array:
        raise IndexError(band)

    def transform(self, coefficients: Array) -> Linear:
        return self._affine(coefficients)


class Gaussians(Basis):
    """Gaussians on the source's cells, each band half as wide as the last."""

    def __init__(self, source: Pyramid, radius: float) -> None:
        super().__init__(source, radius)
        self.controls: list[Array] = []
        for level in range(_BANDS):
            width = _WIDEST * radius / 2**level
            # The widest bands need a few more controls than their width asks for, to bend at all.
            size = min(_GAP * width, 0.7 * _GAP * np.sqrt(width * radius))
            if level and source.count_at(size) > _BAND_CONTROLS:
                size = source.size_for(_BAND_CONTROLS)
                width = size / _GAP
            if width > 0.8 * self.widths[-1] or (level > 2 and width < source.spacing):
                break
            controls = self._controls(size)
            overlap = (gaussians(controls, controls, np.full(len(controls), width)) ** 2).sum(axis=0).mean()
            amplitude = _AMPLITUDE * radius * (width / radius / _WIDEST) ** _DECAY
            self.controls.append(controls)
            self._add(len(controls), width, amplitude**2 / overlap)

    def band(self, band: int, points: Array) -> Array:
        controls = self.controls[band - 2]
        return gaussians(points, controls, np.full(len(controls), self.widths[band]))

    def transform(self, coefficients: Array) -> GaussianWarp:
        weights = coefficients[self.stops[1] :]
        controls = np.vstack(self.controls)[: len(weights)]
        widths = np.array(self.widths)[self.bands[self.stops[1] : len(coefficients)]]
        if not len(weights):
            controls, weights, widths = self.controls[0], 0 * self.controls[0], np.ones(len(self.controls[0]))
        return GaussianWarp(*self._frame_and_box, self._affine(coefficients), controls, weights, widths)


class Splines(Basis):
    """The principal warps of a thin-plate spline, scaled so that each has a bending energy of 1."""

    def __init__(self, source: Pyramid, radius: float, most: int = _SPLINE_CONTROLS) -> None:
        super().__init__(source, radius)
        self.controls = self._controls(source.size_for(most) if len(source) > most else 0.0)
        affine = np.column_stack([np.ones(len(self.controls)), self.controls])
        back, table = np.linalg.pinv(affine, 1e-9), thin_plates(self.controls, self.controls)
        rest = np.eye(len(affine)) - affine @ back
        softness, modes = np.linalg.eigh(rest @ table @ rest)
        kept = np.flatnonzero(softness > 1e-10 * abs(table).sum(axis=0).max())[::-1]
        self.modes = modes[:, kept] / np.sqrt(softness[kept])
        # Each mode comes with the affine map that cancels it on average, so that it only bends.
        self.offsets = -back @ table @ self.modes
        variance = (0.6 * _AMPLITUDE * radius) ** 2 * len(affine) / (softness[kept].sum() or 1.0)
        starts = [start for start in (0, *_SPLINE_BANDS) if start < len(kept)]
        for level, count in enumerate(np.diff([*starts, len(kept)])):
            self._add(count, radius / 2**level, variance)

    def band(self, band: int, points: Array) -> Array:
        columns = slice(self.stops[band - 1] - self.stops[1], self.stops[band] - self.stops[1])
        offsets = self.offsets[:, columns].T
        bent = self.modes[:, columns].T @ thin_plates(points, self.controls)
        return bent + offsets[:, :1] + offsets[:, 1:] @ points.T

    def transform(self, coefficients: Array) -> SplineWarp:
        amounts = coefficients[self.stops[1] :]
        linear = self._affine(coefficients[: self.stops[1]] + self.offsets[:, : len(amounts)] @ amounts)
        return SplineWarp(
            *self._frame_and_box, linear, self.controls, self.modes[:, : len(amounts)] @ amounts
        )


BASES: dict[str, Callable[[Pyramid, float], Basis]] = {"nonrigid": Gaussians, "tps": Splines}
