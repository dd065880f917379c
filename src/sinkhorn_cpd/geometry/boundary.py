"""The boundary of a cloud that fills an area or a volume: where its smoothed density falls to a half."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.bvh import spatial_order
from .lattice import Lattice, lattice_of
from .pyramid import FEW, Pyramid

_BLUR = 0.75  # in steps: enough to close the gap of a missing point or two, and to round off the stairs
_RANDOM_BLUR = 1.2  # in cells
_WINDOW = 40  # random points under the blur. With fewer, chance gaps look like holes
_MOST_CELLS = 60_000  # that random points fill; more points make the density smoother instead
_EMPTY = 200  # the most cells of the grid for each one filled
_SOLID = 0.15  # the share of the points that must lie well inside; a shell or a wire has none
_CUT = 0.8  # an outermost layer of sites this nearly as full as the next is a cut, and no rounded end
_NOISE = 0.2, 0.4  # in cells, on a lattice and at random, as measured on discs
_MARGIN = 3  # cells


class Boundary(NamedTuple):
    """Points of a curve or a surface, holes included, in spatial order.

    Attributes:
        points, normals: (K, D); the normals point outward.
        limits: (L, D + 1) straight cuts along the lattice. They may be the limits of the view, and have
            no points.
        step: The distance between neighbours.
        noise: About how far the points lie from the true boundary.
    """

    points: Array
    normals: Array
    limits: Array
    step: float
    noise: float


def beyond(limits: Array, points: Array) -> Array:
    """Return whether each of (N, D) points lies on or past any of the `limits`."""
    return (points @ limits[:, :-1].T + limits[:, -1] > 0).any(axis=1)


def boundary_of(cloud: Pyramid) -> Boundary | None:
    """Return the boundary of a 2-D or 3-D cloud, or None if it fills no area or volume."""
    if boundary_of not in cloud.derived:
        cloud.derived[boundary_of] = _boundary(cloud) if len(cloud) >= FEW and cloud.dimension <= 3 else None
    return cloud.derived[boundary_of]


def _boundary(cloud: Pyramid) -> Boundary | None:
    from scipy.ndimage import gaussian_filter

    lattice = lattice_of(cloud)
    grid = lattice or _bins(cloud)
    if grid is None:
        return None
    sites = grid.coordinates(cloud.points).round()
    low = sites.min(axis=0) - _MARGIN
    shape = sites.max(axis=0) + _MARGIN + 1 - low
    if shape.prod() > _EMPTY * max(len(cloud) if lattice else 0, _MOST_CELLS):
        return None
    grid, sites = Lattice(grid.origin + low @ grid.basis, grid.basis), (sites - low).astype(np.intp)
    density = np.zeros(shape.astype(np.intp), np.float32)
    np.add.at(density, tuple(sites.T), np.float32(1))
    density = gaussian_filter(density, _BLUR if lattice else _RANDOM_BLUR, truncate=3.0)
    levels = density[tuple(sites.T)]
    density /= np.quantile(levels, 0.9 if lattice else 0.6)
    if lattice and np.mean(levels > 0.8) < _SOLID:
        return None
    places, slopes = _crossings(density)
    normals = -slopes @ np.linalg.inv(grid.basis).T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    points, widths = grid.origin + places @ grid.basis, np.linalg.norm(grid.basis, axis=1)
    limits = _limits(sites, grid) if lattice else np.empty((0, cloud.dimension + 1))
    seen = np.flatnonzero(~beyond(limits, points))
    if len(seen) < FEW:
        return None
    order, noise = seen[spatial_order(points[seen])], _NOISE[lattice is None] * widths.max()
    return Boundary(points[order], normals[order], limits, float(widths.mean()), float(noise))


def _bins(cloud: Pyramid) -> Lattice | None:
    """Return cells that put enough random points under the blur, or None if those fill no space."""
    dimension, probes = cloud.dimension, cloud.sample[:: 1 + len(cloud.sample) // 200]
    inner, outer = np.median(cloud.tree.query(probes, [9, FEW])[0], axis=0)
    if (outer / inner) ** (dimension - 0.6) > (FEW - 1) / 8:
        return None
    volume = np.pi * inner**dimension * (1 if dimension == 2 else 4 / 3) / 8  # of one point
    held = max(_WINDOW / (2 * np.sqrt(np.pi) * _RANDOM_BLUR) ** dimension, len(cloud) / _MOST_CELLS)
    return Lattice(np.zeros(dimension), (held * volume) ** (1 / dimension) * np.eye(dimension))


def _crossings(density: Array) -> tuple[Array, Array]:
    """Return where the density is a half between two neighbouring cells, and its gradient there."""
    inside, gradients = density > 0.5, np.stack(list(np.gradient(density)), axis=-1)
    places, slopes = [], []
    for axis, step in enumerate(np.eye(density.ndim, dtype=np.intp)):
        cells = np.argwhere(np.diff(inside, axis=axis))
        first, second = tuple(cells.T), tuple((cells + step).T)
        share = ((density[first] - 0.5) / (density[first] - density[second]))[:, None]
        places.append(cells + share * step)
        slopes.append((1 - share) * gradients[first] + share * gradients[second])
    return np.concatenate(places), np.concatenate(slopes)


def _limits(sites: Array, grid: Lattice) -> Array:
    """Return the half-spaces that hold each full outermost layer of the sites."""
    dimension, inverse, limits = len(grid.basis), np.linalg.inv(grid.basis), []
    indices = np.array([n for n in product((-1, 0, 1), repeat=dimension) if any(n)])
    # A grid is framed along its axes, or along layers that lie as far apart, as hexagons' do.
    gaps = 1 / np.linalg.norm(indices @ inverse.T, axis=1)
    for index in indices[(abs(indices).sum(axis=1) == 1) | (gaps > 0.8 * gaps.max())]:
        layers = sites @ index
        last, before = (np.count_nonzero(layers == layers.max() - k) for k in (0, 1))
        if last >= max(_CUT * before, 0.3 * len(sites) ** (1 - 1 / dimension)):
            limits.append([*inverse @ index, -grid.origin @ inverse @ index - layers.max() + 0.5])
    return np.array(limits).reshape(-1, dimension + 1)
