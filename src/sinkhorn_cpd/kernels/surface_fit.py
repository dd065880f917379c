"""The last fit point by point. `own` and `other` are tuples of the columns of `Quadrics`."""

import math

import numpy as np

from ..cloud import Array
from .jit import kernel

Columns = tuple[Array, ...]

_EDGE = 1.3  # in spacings: a random surface leaves one point in 200 this far from the nearest
_SKEW = 0.25  # two normals whose squared sine is this much more than their noise are of different faces
_LAYER = 0.1  # noise over squared spacing: in so thick a layer, such as a tree, every direction is along it


@kernel
def measure(
    own: Columns,
    other: Columns,
    found: Array,
    reach: float,
    exact: bool,
    sparser: float,
    directions: Array,
    out: Array,
) -> None:
    """Fill `directions` (N, D), and `out` (3, N) with the distances, `along` and `drift` of `Residuals`.

    The partners' normals and heights are flipped in place to agree with the sample's.
    """
    points, normals, _, _, _, tilts, spacings, _ = own
    partners, partner_normals, heights, _, _, partner_tilts, partner_spacings, _ = other
    for i in range(len(points)):
        cosine = square = height = across = length = share = 0.0
        for k in range(points.shape[1]):
            offset = points[i, k] - partners[i, k]
            cosine, square = cosine + normals[i, k] * partner_normals[i, k], square + offset * offset
            height += offset * partner_normals[i, k]
        sign, near = -1.0 if cosine < 0 else 1.0, found[i]
        spacing = spacings[i] if exact else partner_spacings[i]
        if not exact:
            # Along the mean of both normals, two points of one quadric have no gap (Rusinkiewicz 2019).
            ratio, least = spacing / spacings[i], min(spacing, spacings[i])
            if tilts[i] < 1:
                share = min(sparser * ratio * ratio, 1.0) * (1.0 if partner_tilts[i] >= 1 else 0.5)
            # Where points lie further apart than the reach, the surface between them may be within it.
            near &= square < reach * reach or (square < least * least and abs(height) < reach)
        heights[i] *= sign
        for k in range(points.shape[1]):
            partner_normals[i, k] *= sign
            directions[i, k] = partner_normals[i, k] + share * (normals[i, k] - partner_normals[i, k])
            length += directions[i, k] * directions[i, k]
        unit = 1 / math.sqrt(length)
        for k in range(points.shape[1]):
            directions[i, k] *= unit
            across += (points[i, k] - partners[i, k]) * directions[i, k]
        aside = max(square - across * across, 0.0)
        out[0, i] = across - heights[i] if near else np.inf
        out[1, i] = math.sqrt(aside) / spacing if near else np.inf
        out[2, i] = 2 * aside * (share * share * tilts[i] + (1 - share) * (1 - share) * partner_tilts[i])


@kernel
def trust_pairs(
    own: Columns,
    other: Columns,
    rows: Array,
    distances: Array,
    along: Array,
    spacings: Array,
    slack: float,
    out: Array,
) -> None:
    """Fill `out` for some `rows`: about 1 if the partner is the same piece of surface, whatever the gap."""
    normals, tilts = own[1], own[5]
    _, partner_normals, heights, noise, _, partner_tilts, _, _ = other
    for j in range(len(rows)):
        i, cosine = rows[j], 0.0
        for k in range(normals.shape[1]):
            cosine += normals[i, k] * partner_normals[i, k]
        unit, tilt = 1 / spacings[i], tilts[i] + partner_tilts[i]
        depth, width = (distances[i] + heights[i]) * unit, _EDGE + slack * unit
        edge = (
            (along[i] * along[i] + min(noise[i] * unit * unit / _LAYER, 1.0) * depth * depth) / width / width
        )
        skew = (1 - cosine * cosine) / (_SKEW + 4 * tilt)
        out[j] = 1 / ((1 + edge * edge * edge) * (1 + skew * skew * skew * skew)) if tilt < 2 else 0.0


@kernel
def plane_slopes(arms: Array, normals: Array, rows: Array, out: Array) -> None:
    """Fill `out` (K, N): how fast each parameter moves the end of each arm along its row of `normals`."""
    dimension = arms.shape[1]
    turns = 2 * dimension - 3
    for k in range(dimension):
        for j in range(len(rows)):
            out[k, j] = normals[rows[j], k]
    for k in range(turns):
        a, b = ((k + 1) % 3, (k + 2) % 3) if dimension == 3 else (0, 1)
        for j in range(len(rows)):
            out[dimension + k, j] = arms[j, a] * out[b, j] - arms[j, b] * out[a, j]
    if len(out) > dimension + turns:
        for j in range(len(rows)):
            growth = 0.0
            for k in range(dimension):
                growth += arms[j, k] * out[k, j]
            out[dimension + turns, j] = growth


@kernel
def own_shifts(own: Array, inverse: Array, common: Array, ridge: float, out: Array) -> None:
    """Fit each region a shift of its own, while a motion (G,) fits all.

    Args:
        own: (S, D, G + D + 1) each region's normal equations of the shift, which are overwritten.
        inverse, common: The inverse of the motion's normal equations, and the motion without any shift.
        out: (S, G + D + 1) takes the motion, the shift and what that gains.
    """
    dimension, count = own.shape[1], len(common)
    last, coupling = count + dimension, np.empty((dimension, count))
    for s in range(len(own)):
        for j in range(dimension):
            own[s, j, count + j] += ridge
            for a in range(count):
                total = 0.0
                for b in range(count):
                    total += own[s, j, b] * inverse[a, b]
                coupling[j, a] = total
                own[s, j, last] += own[s, j, a] * common[a]
                for k in range(dimension):
                    own[s, j, count + k] -= total * own[s, k, a]
        out[s, last] = 0.0
        for j in range(dimension):  # Gauss and Jordan: the matrix is positive definite
            out[s, last] += own[s, j, last] * own[s, j, last] / own[s, j, count + j]
            for k in range(dimension):
                factor = 0.0 if k == j else own[s, k, count + j] / own[s, j, count + j]
                for a in range(count, last + 1):
                    own[s, k, a] -= factor * own[s, j, a]
        for j in range(dimension):
            out[s, count + j] = -own[s, j, last] / own[s, j, count + j]
        for a in range(count):
            out[s, a] = common[a]
            for j in range(dimension):
                out[s, a] -= out[s, count + j] * coupling[j, a]
