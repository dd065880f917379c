"""How much better the boundaries of two filled clouds agree than a plain shape or chance would make them.

A misfit is the geometric mean of the gaps between them, in units of their noise, so never under 1.
"""

import math
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.boundary import Boundary, beyond
from ...geometry.pyramid import sample_rows
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest
from ...transforms import Linear

NOISE_ALONE = 1.25  # the misfit of two samples of one shape
_PROBES = 400  # of each boundary
_ASIDE, _LUCK = 0.3, 0.7  # a search brings the misfit of a pose so many radii aside down to this share
# Log odds for each e-fold of misfit: below the null's; above what two cuts of one specimen show; and above
# the best pose's, for each dimension of the boundary. Unrelated outlines stay 1.4 times above the null, give
# or take a fifth; and which of two wrong poses wins by a third is chance.
_BELOW_NULL, _ROUGH, _BEHIND = 20.0, 5.0, 9.0
_AT_NULL = 1.0  # in log odds: few unrelated outlines of one size come as low as the null
_ALIKE = 1.5
_LEAD = 0.25  # in e-folds: shapes that agree only roughly are related if one pose stands out so far
_ON, _SHARED, _OUTSIDE = 1.5, 0.5, 0.02  # a part has this share within so many noises, and hardly any outside
_ALONG = 0.9  # the cosine within which normals belong to one face of a box


class Agreement(NamedTuple):
    """The `misfit` of the share of both boundaries that is `seen` within the other cloud's limits.

    `part` says whether one cloud may be the other, or a piece of it.
    """

    misfit: float
    seen: float
    part: bool


def agreement(source: Boundary, target: Boundary, pose: Linear) -> Agreement:
    noise = _noise(source, target, pose)
    sides = _gaps(source, target, pose) / noise, pose.scale * _gaps(target, source, pose.inverse()) / noise
    part = any(np.mean(abs(gaps) < _ON) > _SHARED and np.mean(gaps > 2 * _ON) < _OUTSIDE for gaps in sides)
    gaps = np.concatenate(sides)
    seen = gaps[~np.isnan(gaps)]
    return Agreement(_misfit(seen), len(seen) / len(gaps), part)


def log_odds(source: Boundary, target: Boundary, poses: list[Linear], found: list[Agreement]) -> Array:
    """Return the log odds that each of some distinct poses, mirror images among them, is right."""
    misfits, seen, parts = np.array(found).T
    best = poses[int((misfits / seen.clip(0.01)).argmin())]
    noise, radius = _noise(source, target, best), math.sqrt(target.points.var(axis=0).sum())
    shifts = _ASIDE * radius * np.linalg.eigh(np.cov(target.points.T))[1].T
    aside = [agreement(source, target, Linear.from_parts(best.linear, best.translation + s)) for s in shifts]
    plain = min(plain_misfit(source, noise / best.scale), plain_misfit(target, noise))
    gains = np.log(min(plain, _LUCK * max(one.misfit for one in aside)) / misfits)
    gains = np.minimum(gains, seen * gains) - 1.0 * (seen == 0)
    first = gains.argmax()
    behind, roughness = gains[first] - gains, math.log(misfits[first] / NOISE_ALONE)
    lead = np.delete(behind, first).min(initial=_LEAD)
    # Where the noise of two samples cancels, they share their grid: that earns nothing.
    gain = gains[first] - max(min(roughness, _LEAD - lead), -seen[first] * roughness)
    odds = _AT_NULL + _BELOW_NULL * gain - _ROUGH * max(math.log(misfits[first] / _ALIKE), 0)
    return (max(odds, 0.0) if parts[first] else odds) - _BEHIND * (best.dimension - 1) * behind


def plain_misfit(boundary: Boundary, noise: float) -> float:
    """Return the misfit of the nearest ellipsoid or box, which may be only the shape of the view."""
    points, normals = _probes(boundary)
    points = points - points.mean(axis=0)
    return min(_misfit(gaps(points, normals) / noise) for gaps in (_from_ellipsoid, _from_box))


def _noise(source: Boundary, target: Boundary, pose: Linear) -> float:
    return math.hypot(pose.scale * source.noise, target.noise)


def _misfit(gaps: Array) -> float:
    return math.exp(np.log1p(gaps**2).sum() / max(2 * len(gaps), 1))


def _probes(boundary: Boundary) -> tuple[Array, Array]:
    rows = sample_rows(len(boundary.points), _PROBES)
    return boundary.points[rows], boundary.normals[rows]


def _gaps(own: Boundary, other: Boundary, pose: Linear) -> Array:
    """Return how far some points of one boundary lie outside the other; NaN where that was out of view."""
    points, normals = _probes(own)
    moved = pose.apply(points)
    rows, squares = nearest(pack(moved), pack(other.points), np.inf)
    across = np.einsum("ij,ij->i", moved - other.points[rows], other.normals[rows])
    opposed = np.einsum("ij,ij->i", normals @ pose.linear.T, other.normals[rows]) < 0
    gaps = np.maximum(abs(across), np.sqrt(squares) - other.step) + other.step * opposed
    return np.where(beyond(other.limits, moved), np.nan, np.copysign(gaps, across))


def _from_ellipsoid(points: Array, normals: Array) -> Array:
    count, dimension = points.shape
    terms = np.column_stack([(points[:, :, None] * points[:, None]).reshape(count, -1), points])
    quadric = np.linalg.lstsq(terms, np.ones(count))[0]
    gradients = 2 * points @ quadric[:-dimension].reshape(dimension, dimension) + quadric[-dimension:]
    return (terms @ quadric - 1) / np.linalg.norm(gradients, axis=1).clip(1e-9)


def _from_box(points: Array, normals: Array) -> Array:
    axes = np.empty((0, points.shape[1]))
    for _ in range(points.shape[1]):  # each axis is the commonest normal across the earlier ones
        across = normals - normals @ axes.T @ axes
        axis = across[8 * (abs(across[::8] @ across.T) - _ALONG).clip(0).sum(axis=1).argmax()]
        for _ in range(3):
            axis = np.copysign((abs(along := across @ axis) - _ALONG).clip(0), along) @ across
            axis /= np.linalg.norm(axis) or 1
        axes = np.vstack([axes, axis])
    axes = np.vstack([axes, -axes])
    heights, faces = points @ axes.T, (normals @ axes.T).argmax(axis=1)
    return np.max([heights[:, k] - np.median(heights[faces == k, k]) for k in np.unique(faces)], axis=0)
