"""Geometric hashing of triangles (Lamdan and Wolfson 1988), each with the points round it."""

import numpy as np

from ..cloud import Array
from .jit import kernel
from .simd import WIDTH, lane, larger, load, smaller, splat, store

_THIN = 0.15  # height over base: a thinner triangle fixes no turn about its base in 3-D
# The likelihood ratio of a point whose squared ratio of nearest to second nearest distance is u, which by
# chance is uniform: _MISSING + _FOUND / (u + _BLUR).
_MISSING, _FOUND, _BLUR = 0.6, 0.1, 0.02


@kernel
def frame_triangles(
    stars: Array, corners: Array, cell: float, flat: bool, scaled: bool, keys: Array, framed: Array
) -> None:
    """Hash the shape of triangles, and put the points round each into the triangle's own frame.

    Args:
        stars: (A, 3, 16) float32, the offsets from each anchor to itself and its neighbours.
        corners: (C, 2) the lanes that make a triangle with the anchor. The first ends its base.
        cell: The width of a hash cell, in lengths of the base.
        flat: Whether the points are 2-D, so that a triangle cannot be turned over.
        scaled: Whether size is ignored.
        keys: (A C,) receives a hash that is not negative, or -1 for a triangle of no use.
        framed: (A C, 3, 16) float32, receives the stars.
    """
    for star in range(len(stars)):
        for pair in range(len(corners)):
            row, i, j = star * len(corners) + pair, corners[pair, 0], corners[pair, 1]
            ux, uy, uz = stars[star, 0, i], stars[star, 1, i], stars[star, 2, i]
            cx, cy, cz = stars[star, 0, j], stars[star, 1, j], stars[star, 2, j]
            mx, my, mz = (ux + cx) / 3, (uy + cy) / 3, (uz + cz) / 3
            base = np.sqrt(ux * ux + uy * uy + uz * uz)
            ux, uy, uz = ux / base, uy / base, uz / base
            along = cx * ux + cy * uy + cz * uz
            vx, vy, vz, across = -uy, ux, 0.0, cy * ux - cx * uy
            if not flat:
                vx, vy, vz = cx - along * ux, cy - along * uy, cz - along * uz
                across = np.sqrt(vx * vx + vy * vy + vz * vz)
                vx, vy, vz = vx / across, vy / across, vz / across
            x, y = along / base, across / base
            keys[row] = -1
            if not (x * x + y * y < (1 + cell) ** 2 and (flat or y * (1 + 10 * cell) > _THIN)):
                continue
            size = 0 if scaled else int((np.log(base) + 50) / cell)
            keys[row] = int((x + 50) / cell) * 73856093 ^ int((y + 50) / cell) * 19349663 ^ size * 83492791
            unit = np.float32(1 / base if scaled else 1.0)
            px, py = (load(stars, star, 0) - mx) * unit, (load(stars, star, 1) - my) * unit
            pz = (load(stars, star, 2) - mz) * unit
            wx, wy, wz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
            store(framed, row, 0, px * ux + py * uy + pz * uz)
            store(framed, row, 1, px * vx + py * vy + pz * vz)
            store(framed, row, 2, px * wx + py * wy + pz * wz)


@kernel
def match_triangles(
    framed: Array,
    places: Array,
    spans: Array,
    others: Array,
    other_places: Array,
    reach: float,
    partners: Array,
    scores: Array,
) -> None:
    """Find for each framed star the likeliest among the `others` in its span of rows (T, 2).

    Stars whose `places` (T, 3) are more than `reach` apart are not compared. With none, the score is 0.
    """
    for row in range(len(framed)):
        qx, qy, qz = load(framed, row, 0), load(framed, row, 1), load(framed, row, 2)
        partners[row], scores[row] = 0, 0.0
        for other in range(spans[row, 0], spans[row, 1]):
            square = 0.0
            for k in range(3):
                square += (places[row, k] - other_places[other, k]) ** 2
            if square > reach * reach:
                continue
            best = second = splat(1e30)
            for j in range(WIDTH):
                x, y, z = others[other, 0, j] - qx, others[other, 1, j] - qy, others[other, 2, j] - qz
                d2 = x * x + y * y + z * z
                second, best = smaller(larger(d2, best), second), smaller(d2, best)
            ratios = _MISSING + _FOUND * second / (best + _BLUR * second + 1e-20)
            score = 1.0
            for j in range(WIDTH):
                score *= lane(ratios, j)
            if score > scores[row]:
                partners[row], scores[row] = other, score
