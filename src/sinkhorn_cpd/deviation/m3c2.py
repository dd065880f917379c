"""M3C2 (Lague, Brodu and Leroux 2013): change along the local normal, with its level of detection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..cloud import Array, as_array
from ..errors import InputError
from ..geometry.pyramid import sample_rows
from ..kernels.bvh import Tiles, pack, spatial_order
from ..kernels.cylinders import ball_scatter, cylinder_heights
from ..kernels.pool import each
from .neighbourhoods import neighbours

_IN_CYLINDER = 16  # points of the sparser cloud: the mean is four times as exact as one of them
_NORMAL_RADII = 2.0, 3.0, 4.5  # tried, in cylinder radii
_SMOOTH = 25  # the paper's least ratio of a normal's diameter to the roughness within it
_FEWEST = 6  # points that give a normal
_LENGTHS = 1, 4, 16  # in normal radii: a cylinder grows until it holds the other surface
_PROBES = 2000  # places at which the scales are chosen
_ENCLOSING = 0.6  # the mean cosine between normal and radius of a surface round its centre; foliage has 0.5
_BALANCED = 0.25  # and the most that such outward normals may lean to one side
_UPRIGHT = 0.25  # the vertical part of a cliff's or a facade's normal
_PART = 1 << 17  # core points measured at once
_ROUNDING = 2.0**-22  # of float32 coordinates within the unit ball: smaller change is never significant


@dataclass(frozen=True)
class M3C2:
    """The scales of M3C2, in the clouds' unit. Those left out are chosen from the data.

    Attributes:
        radius: Of the cylinder in which each cloud is averaged.
        normal_radius: Of the ball to which each normal is fitted.
        viewpoint: A point on the positive side, such as the scanner's position. By default that side is above
            ground, outside a closed surface, and one and the same side all along a facade.
    """

    radius: float | None = None
    normal_radius: float | None = None
    viewpoint: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name in ("radius", "normal_radius"):
            if (size := getattr(self, name)) is not None and not (
                isinstance(size, Real) and 0 < float(size) < np.inf
            ):
                raise InputError(f"M3C2's {name} must be a distance above 0, not {size!r}")
        if self.viewpoint is not None:
            point = as_array(self.viewpoint, "the viewpoint")
            if point.shape != (3,) or not np.isfinite(point).all():
                raise InputError(f"the viewpoint must be three finite coordinates, not {self.viewpoint!r}")


class Epochs:
    """Two finite (N, 3) clouds in one frame of unit size, each in spatial order. `order` is that of `a`."""

    def __init__(self, a: Array, b: Array) -> None:
        sample = a[sample_rows(len(a), _PROBES)]
        self.centre = np.median(sample, axis=0)
        self.unit = float(np.percentile(np.linalg.norm(sample - self.centre, axis=1), 90)) or 1.0
        self.order, other = each(spatial_order, [a, b], 1000 * len(b))
        self.a, self.b = (
            pack((points.take(order, axis=0) - self.centre) / self.unit)
            for points, order in ((a, self.order), (b, other))
        )

    def scales(self, given: M3C2) -> M3C2:
        """Fill in the radii that are not given."""
        radius = given.radius or max(map(_crowded, (self.a, self.b))) * self.unit
        if not radius:
            raise InputError("the clouds have too few distinct points to choose M3C2's radius from")
        if given.normal_radius:
            return replace(given, radius=radius)
        probes = pack(np.ascontiguousarray(self.b.points[sample_rows(len(self.b.points), _PROBES)]))
        for factor in _NORMAL_RADII:
            size = factor * radius / self.unit
            variances = np.linalg.eigvalsh(ball_scatter(probes, self.b, size)[1])[:, 0]
            if np.median(variances) * _SMOOTH**2 <= (2 * size) ** 2:
                break
        return replace(given, radius=radius, normal_radius=factor * radius)

    def positive_side(self, scales: M3C2) -> Callable[[Array], Array]:
        """Return the function that gives a vector to the positive side at places in the input."""
        if scales.viewpoint is not None:
            return partial(np.subtract, scales.viewpoint)
        probes = np.ascontiguousarray(self.b.points[sample_rows(len(self.b.points), _PROBES)])
        normals = self._normals(pack(probes), (scales.normal_radius or 0) / self.unit)
        middle = probes.mean(axis=0)
        radii = probes - middle
        cosines = np.einsum("ij,ij->i", normals, radii) / np.linalg.norm(radii, axis=1).clip(1e-30)
        lean = np.linalg.norm(np.sign(cosines) @ normals) / len(normals)
        if abs(cosines).mean() > _ENCLOSING and lean < _BALANCED:
            centre = middle * self.unit + self.centre
            return lambda places: places - centre
        shares, axes = np.linalg.eigh(normals.T @ normals / len(normals))
        facade = shares[2] > 0.5 and abs(axes[2, 2]) < _UPRIGHT
        side = axes[:, 2] * np.copysign(1, axes[2, 2]) if facade else np.array([0, 0, 1.0])
        return lambda places: np.broadcast_to(side, places.shape)

    def measure(
        self,
        scales: M3C2,
        side: Callable[[Array], Array],
        length: float | None,
        registration: Any,
        progress: Callable[[float], None] = lambda _: None,
        cores: Array | None = None,
    ) -> Array:
        """Return (2, N): distances from `b` and levels of detection, for all rows of `a` or its `cores`."""
        assert scales.radius and scales.normal_radius
        radius, out = scales.radius / self.unit, np.full((2, len(self.order)), np.nan)
        lengths = [size / self.unit for size in cylinder_lengths(scales, length)]
        wanted = np.arange(len(self.order)) if cores is None else np.flatnonzero(cores[self.order])
        for start in range(0, len(wanted), _PART):
            cores = self.a.points.take(part := wanted[start : start + _PART], axis=0)
            places = cores * self.unit + self.centre
            normals = self._normals(pack(cores), scales.normal_radius / self.unit)
            normals *= np.where(np.einsum("ij,ij->i", normals, side(places)) < 0, -1.0, 1.0)[:, None]
            sums, rows = np.empty((2, 3, len(cores))), np.arange(len(cores))
            for size in lengths:
                queries = pack(cores[rows])
                for cloud, own in zip((self.a, self.b), sums, strict=True):
                    own[:, rows] = cylinder_heights(queries, normals[rows], cloud, radius, size)
                if not len(rows := rows[(sums[1, 0, rows] < 2) | (abs(sums[1, 1, rows]) > size / 2)]):
                    break
            variance = registration_variance(registration, places, normals) / self.unit**2
            out[:, self.order[part]] = _detect(sums, variance) * self.unit
            progress(min((start + _PART) / len(wanted), 1))
        return out

    def _normals(self, cores: Tiles, radius: float) -> Array:
        """Fit them to `b`, or to `a` where `b` has moved out of the ball."""
        counts, scatter = ball_scatter(cores, self.b, radius)
        if (few := counts < _FEWEST).any():
            scatter[few] = ball_scatter(pack(cores.points[few]), self.a, radius)[1]
        return _least_axes(scatter)


def cylinder_lengths(scales: M3C2, length: float | None) -> list[float]:
    """Return the half-lengths to try in turn: the one given, or growing ones."""
    base = max(scales.normal_radius or 0, scales.radius or 0)
    return [length] if length is not None else [factor * base for factor in _LENGTHS]


def registration_variance(registration: Any, places: Array, normals: Array) -> Array:
    """Return the variance along each normal that comes from a pose's `covariance`, or from one 1 σ error."""
    if isinstance(registration, Real):
        return np.full(len(places), float(registration) ** 2)
    levers = np.hstack([normals, np.cross(places - registration.pivot, normals)])
    return np.einsum("ij,ij->i", levers @ registration.covariance, levers)


def _least_axes(scatter: Array) -> Array:
    """Return each (3, 3) covariance's axis of least variance in closed form, which is quicker than LAPACK."""
    a, b, c, d, e, f = scatter.reshape(-1, 9).T[[0, 1, 2, 4, 5, 8]]
    mean = (a + d + f) / 3
    a, d, f = a - mean, d - mean, f - mean
    spread = np.sqrt((a * a + d * d + f * f + 2 * (b * b + c * c + e * e)) / 6) + 1e-50
    volume = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    least = 2 * spread * np.cos((np.arccos((volume / (2 * spread**3)).clip(-1, 1)) + 2 * np.pi) / 3)
    a, d, f = a - least, d - least, f - least
    # Every column of the adjugate lies along the axis. With no plane to speak of, it is vertical.
    xx, yy, zz = d * f - e * e, a * f - c * c, a * d - b * b + 1e-100
    xy, xz, yz = c * e - b * f, b * e - c * d, b * c - a * e
    axes = np.where(zz >= np.maximum(xx, yy), [xz, yz, zz], np.where(xx > yy, [xx, xy, xz], [xy, yy, yz]))
    return np.ascontiguousarray((axes / np.sqrt((axes * axes).sum(axis=0))).T)


def _crowded(cloud: Tiles) -> float:
    """Return the radius that usually holds enough of the cloud's points."""
    probes = cloud.points[sample_rows(len(cloud.points), _PROBES)]
    return float(np.median(neighbours(cloud.points, _IN_CYLINDER + 1, probes)[0][:, -1]))


def _detect(sums: Array, registration: Array) -> Array:
    """Compare the means by Welch's test: with few points, 1.96 σ would be exceeded too often."""
    from scipy.special import stdtrit

    counts, means, squares = sums.transpose(1, 0, 2)
    with np.errstate(all="ignore"):
        variances = squares.clip(0) / (counts - 1) / counts
        total = variances.sum(axis=0) + registration + _ROUNDING**2
        inverse_freedom = (variances**2 / (counts - 1)).sum(axis=0) / total**2
        grid = np.linspace(1e-9, 1, 256)  # the quantile is smooth in the inverse of the degrees of freedom
        level = np.interp(inverse_freedom, grid, stdtrit(1 / grid, 0.975)) * np.sqrt(total)
    return np.array([np.where(counts.all(axis=0), means[0] - means[1], np.nan), level])
