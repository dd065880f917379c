"""Which lines of sight pass through a surface made of discs (in 2-D, of segments)."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles
from .jit import kernel
from .pool import over_rows
from .simd import WIDTH, below, larger, load, magnitude, smaller, splat, store, where_below

# In cells. Discs that are a little too small do not overhang an outline.
_RADIUS = 0.5
_SHORT, _BEHIND = 1.5, 0.5  # a ray's end lies this far beyond a disc that blocks it, and behind its plane
_FROM = 0.4  # of a ray: an estimated viewpoint may lie behind things that the sensor never faced


def blocked(
    viewpoints: Array, poses: Array, ends: Tiles, discs: Tiles, normals: Array, solid: Array, size: float
) -> Array:
    """Return (V, N): 1 where the ray from a viewpoint to an end passes through a disc, and else 0.

    `poses` (V, D + 1, D + 1) take each of the `viewpoints` (V, D) and all the ends into the discs' frame.
    The discs are `size` apart; only those that are `solid` (V, M) block anything.
    """
    count, dimension = viewpoints.shape
    rays = np.zeros((count, 3, 4), np.float32)
    rays[:, :dimension, :dimension], rays[:, :dimension, 3] = poses[:, :-1, :-1], poses[:, :-1, -1]
    origins = np.zeros((count, 3), np.float32)
    origins[:, :dimension] = viewpoints
    out = np.empty((count, len(ends.coords), WIDTH), np.float32)
    work = 3.0 * count * len(ends.points) * len(discs.points)
    over_rows(_blocked, count, work, origins, rays, ends.coords, *discs[1:], normals, solid, size, out)
    return out.reshape(count, -1)[:, : len(ends.points)]


@kernel
def _blocked(
    start: int,
    stop: int,
    origins: Array,
    poses: Array,
    ends: Array,
    centres: Array,
    boxes: Array,
    normals: Array,
    solid: Array,
    size: float,
    out: Array,
) -> None:
    radius, behind, deep = np.float32(_RADIUS * size), np.float32(_BEHIND * size), normals.shape[1] - 2
    for v in range(start, stop):
        m, ox, oy, oz = poses[v], origins[v, 0], origins[v, 1], origins[v, 2]
        vx = m[0, 0] * ox + m[0, 1] * oy + m[0, 2] * oz + m[0, 3]
        vy = m[1, 0] * ox + m[1, 1] * oy + m[1, 2] * oz + m[1, 3]
        vz = m[2, 0] * ox + m[2, 1] * oy + m[2, 2] * oz + m[2, 3]
        for tile in range(len(ends)):
            a, b, c = load(ends, tile, 0) - ox, load(ends, tile, 1) - oy, load(ends, tile, 2) - oz
            x, y = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c, m[1, 0] * a + m[1, 1] * b + m[1, 2] * c
            z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c
            share = 1.0 / (x * x + y * y + z * z)
            least, hit = share * (_SHORT * size) ** 2, splat(0.0)
            for leaf in range(len(centres)):
                # Pass over a tile of discs if no ray meets the ball round its box.
                box = boxes[leaf >> 4, :, leaf & 15]
                cx, cy = (box[0] + box[3]) / 2 - vx, (box[1] + box[4]) / 2 - vy
                cz = (box[2] + box[5]) / 2 - vz
                width = np.sqrt((box[3] - box[0]) ** 2 + (box[4] - box[1]) ** 2 + (box[5] - box[2]) ** 2)
                t = smaller(larger((x * cx + y * cy + z * cz) * share, _FROM), 1.0)
                a, b, c = t * x - cx, t * y - cy, t * z - cz
                if not below(a * a + b * b + c * c, (width / 2 + radius) ** 2):
                    continue
                for j in range(min(WIDTH, len(normals) - leaf * WIDTH)):
                    cx, cy, cz = centres[leaf, 0, j] - vx, centres[leaf, 1, j] - vy, centres[leaf, 2, j] - vz
                    row = leaf * WIDTH + j
                    if not solid[v, row]:
                        continue
                    nx, ny = np.float32(normals[row, 0]), np.float32(normals[row, 1])
                    nz = np.float32(normals[row, 1 + deep] * deep)
                    height, slope = cx * nx + cy * ny + cz * nz, x * nx + y * ny + z * nz
                    t = height / slope
                    a, b, c = t * x - cx, t * y - cy, t * z - cz
                    rest = where_below(behind, magnitude(slope - height), larger(1.0 - t, 0.0), 0.0)
                    through = where_below(least, where_below(_FROM, t, rest * rest, 0.0), 1.0, hit)
                    hit = where_below(a * a + b * b + c * c, radius * radius, through, hit)
            store(out, v, tile, hit)
