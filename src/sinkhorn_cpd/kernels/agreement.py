"""How well two surfaces agree under each of many poses, and the step that would improve each."""

import numpy as np

from ..cloud import Array
from .bvh import pack_arrays
from .fitting import move
from .jit import kernel
from .neighbours import nearest_rows
from .simd import WIDTH

TALLIES = 4
_TIGHT, _APART = 0.12, 0.7  # in cells, along the normal


@kernel
def weigh_poses(
    start: int,
    stop: int,
    poses: Array,
    points: Array,
    traits: Array,
    others: Array,
    other_traits: Array,
    coords: Array,
    boxes: Array,
    size: float,
    reach: float,
    width: float,
    gain: float,
    equations: Array,
    tallies: Array,
    distances: Array,
) -> None:
    """Pair each moved point with the nearest of `others` within `reach`, and sum over the pairs.

    A row of traits is a normal padded to 3-D, its flatness and a weight. Pairs count while their distance
    along the normal is within about `width` and their normals are parallel. Such distances, and
    angles between normals, count `gain` times.

    `equations[pose]` becomes Σ w j jᵀ for j = (normal, point × normal, point · normal, residual): the
    normal equations of a shift, a turn and a scaling. `tallies[pose]` becomes four weights: what touches
    the other surface, whose cells are `size` wide; what lies tightly on it; what touches it but fits badly;
    and what passes over it at a distance. `distances[pose]` becomes each point's from the other, in cells.
    """
    last = points.shape[1] - 1
    deep = 1.0 * (last == 2)
    found = np.empty((3, (len(points) + WIDTH - 1) // WIDTH, WIDTH), np.float32)
    j, sums = np.empty(8), np.empty((8, 8))
    for pose in range(start, stop):
        m = poses[pose]
        moved = move(points, m)
        queries, query_boxes = pack_arrays(moved)
        nearest_rows(0, len(queries), queries, query_boxes, coords, boxes, reach * reach, found)
        unit = 1 / np.sqrt(m[0, 0] * m[0, 0] + m[1, 0] * m[1, 0] + deep * m[2, 0] * m[2, 0])
        for a in range(TALLIES):
            tallies[pose, a] = 0.0
        for a in range(8):
            for b in range(8):
                sums[a, b] = 0.0
        for i in range(len(points)):
            row = np.float32(found[0, i // WIDTH, i % WIDTH]).view(np.int32)
            distances[pose, i] = distance = np.sqrt(found[1, i // WIDTH, i % WIDTH]) / size
            if row < 0:
                continue
            x, y, z = traits[i, 0] * unit, traits[i, 1] * unit, traits[i, 2] * unit
            x, y, z = (
                m[0, 0] * x + m[0, 1] * y + m[0, 2] * z,
                m[1, 0] * x + m[1, 1] * y + m[1, 2] * z,
                (m[2, 0] * x + m[2, 1] * y + m[2, 2] * z) * deep,
            )
            nx, ny, nz = other_traits[row, 0], other_traits[row, 1], other_traits[row, 2]
            cosine = x * nx + y * ny + z * nz
            # The mean of the two normals cancels the curvature between the points.
            own, other = np.copysign(traits[i, 3], cosine), other_traits[row, 3] + 1e-3
            nx, ny, nz = other * nx + own * x, other * ny + own * y, other * nz + own * z
            share = 1 / np.sqrt(nx * nx + ny * ny + nz * nz)
            nx, ny, nz = nx * share, ny * share, nz * share
            x, y, z = moved[i, 0], moved[i, 1], moved[i, last] * deep
            residual = (others[row, 0] - x) * nx + (others[row, 1] - y) * ny + (others[row, last] - z) * nz
            flat = abs(own) * other
            flat *= flat
            fit = 1 / (1 + gain * gain * ((residual / width) ** 2 + 4 * flat * (1 - cosine * cosine)))
            fit *= fit
            weight = min(traits[i, 4], other_traits[row, 4])
            touching = min(max(3.0 - 2 * distance, 0.0), 1.0)
            height = abs(residual) / size
            tallies[pose, 0] += traits[i, 4] * touching
            tallies[pose, 1] += weight * touching * fit / (1 + (gain * height / _TIGHT) ** 4)
            tallies[pose, 2] += weight * touching * (1 - fit) * (1 - fit)
            # Beyond the other's edge a surface may go on. Only passing over it speaks against the pose.
            tallies[pose, 3] += (
                weight * (gain * height > _APART) * (distance * distance - height * height < 1.0)
            )
            if touching == 0 and width <= size / 2:
                continue
            weight *= fit * max(touching, 1 - distance * size / reach if width > size / 2 else 0.0)
            j[0], j[1], j[2], j[3], j[4], j[5] = nx, ny, nz, y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
            j[6], j[7] = x * nx + y * ny + z * nz, residual
            for a in range(8):
                for b in range(8):
                    sums[a, b] += weight * j[a] * j[b]
        for a in range(8):
            for b in range(8):
                equations[pose, a, b] = sums[a, b]
