"""Warps that add radial functions, centred on control points, to a linear map."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from ..cloud import Array
from ..errors import InputError
from ..kernels.pool import each
from ..kernels.radial import gaussians, thin_plates
from .linear import Linear
from .warp import FramedWarp, Warp, framed

_TABLE = 1 << 16  # entries worked on at once: they stay in the processor's cache
_PAIR_COST = 4  # in the pool's unit of work


@dataclass(frozen=True, eq=False)
class Radial(FramedWarp):
    """p -> linear(q) + Σ_k weights_k φ_k(|q - controls_k|), where q = frame(p).

    Attributes:
        frame: To coordinates of about unit size.
        box: (2, D) the bounds, in those coordinates, of the points that it was fitted on.
        controls, weights: (K, D).
    """

    box: Array
    linear: Linear
    controls: Array
    weights: Array

    def __post_init__(self) -> None:
        size = self.frame.dimension
        shapes = self.box.shape, self.linear.linear.shape, self.controls.shape, self.weights.shape
        if size not in (2, 3) or shapes != ((2, size), (size, size), *[(len(self.controls), size)] * 2):
            raise InputError(f"a warp is 2-D or 3-D in all its parts, but they have the shapes {shapes}")
        if not (self.box[1] >= self.box[0]).all() or not (self.box[1] > self.box[0]).any():
            raise InputError("the box of a warp must run from a lower to a higher corner")

    @abstractmethod
    def table(self, points: Array) -> Array:
        """Return (K, N): each φ at each point."""

    @property
    def corners(self) -> Array:
        return framed(self.frame, self.box)

    def apply(self, points: Array) -> Array:
        local = self.frame.apply(points)
        moved = self.linear.apply(local)
        step = max(_TABLE // max(len(self.controls), 1), 64)

        def add(start: int) -> None:
            moved[start : start + step] += self.table(local[start : start + step]).T @ self.weights

        each(add, range(0, len(points), step), _PAIR_COST * len(points) * len(self.controls))
        return moved

    def __rmatmul__(self, then: Any) -> Warp:
        if isinstance(then, Linear) and then.dimension == self.dimension:
            return replace(self, linear=then @ self.linear, weights=self.weights @ then.linear.T)
        return super().__rmatmul__(then)


@dataclass(frozen=True, eq=False)
class GaussianWarp(Radial):
    """φ_k(r) = exp(-r² / 2 widths_k²). Far from the controls, only the linear map is left."""

    widths: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.widths.shape != (len(self.controls),) or not (self.widths > 0).all():
            raise InputError("a Gaussian warp needs one positive width for each control point")

    def table(self, points: Array) -> Array:
        return gaussians(points, self.controls, self.widths)


@dataclass(frozen=True, eq=False)
class SplineWarp(Radial):
    """A thin-plate spline: φ(r) = r² log r in 2-D, and -r in 3-D."""

    def table(self, points: Array) -> Array:
        return thin_plates(points, self.controls)
