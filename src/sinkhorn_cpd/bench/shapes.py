"""Made-up shapes, for when there is no data at hand."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..cloud import Array
from ..transforms import Linear
from .cases import direction, generator, random_motion


def made_up_shape(count: int = 3000, shape: int = 0, seed: int = 0) -> Array:
    """Return `count` points on a closed, knobbly surface with no symmetry, inside the unit ball.

    `shape` chooses the surface, and `seed` the points on it.
    """
    rng = generator(shape, "shape")
    knobs = 40
    centres, heights = direction(rng, knobs), rng.uniform(-0.15, 0.35, knobs)
    sharpness = rng.uniform(8, 80, knobs)

    def surface(rays: Array) -> Array:
        swell = np.zeros(len(rays))
        for centre, height, sharp in zip(centres, heights, sharpness, strict=True):
            swell += height * np.exp(sharp * (rays @ centre - 1))
        return rays * np.exp(swell)[:, None] * (1.0, 0.75, 0.55)

    reach = 1.02 * np.linalg.norm(surface(direction(rng, 4000)), axis=1).max()
    return surface(direction(generator(seed, "points"), count)) / reach


def made_up_site(
    count: int, points: int = 8000, *, ordered: bool = False, seed: int = 0
) -> Iterator[tuple[Array, Array]]:
    """Yield scans of hilly ground, each a disc of radius 1, with the matrices that put them in place.

    They stand on a grid, shuffled and in any pose; or `ordered` round a loop, each facing ahead.
    """
    from scipy.spatial.transform import Rotation

    rng = generator(seed, "site")
    waves = rng.normal(size=(60, 2)) * np.geomspace(2, 12, 60)[:, None]
    heights, phases = 0.09 / np.hypot(3, np.linalg.norm(waves, axis=1)), rng.uniform(0, 7, 60)
    for index in range(count) if ordered else rng.permutation(count):
        if ordered:
            angle = 2 * np.pi * index / count
            place = 0.4 * count / (2 * np.pi) * np.array([np.cos(angle), np.sin(angle)])
            turn = Rotation.from_rotvec([0, 0, angle]).as_matrix()
        else:
            place = 0.8 * np.array(divmod(index, int(np.sqrt(count))))
            turn = random_motion(rng, 0).linear
        bearings = rng.uniform(0, 2 * np.pi, points)
        ground = place + np.column_stack([np.cos(bearings), np.sin(bearings)]) * np.sqrt(
            rng.random((points, 1))
        )
        height = np.sin((ground @ waves.T + phases).astype(np.float32)) @ heights + rng.normal(
            0, 0.002, points
        )
        pose = Linear.from_parts(turn, np.append(place, 0))
        yield pose.inverse()(np.column_stack([ground, height])), pose.matrix


def made_up_figure(count: int, postures: Sequence[int] = (0,), seed: int = 0) -> list[Array]:
    """Return the same random points on a figure with a head and four jointed limbs, in each posture.

    Posture 0 is at rest, and any other number draws the angles of the joints.
    """
    from scipy.spatial.transform import Rotation

    rng, (tails, heads, radii, parents) = np.random.default_rng(seed), _skeleton()
    lengths = np.linalg.norm(heads - tails, axis=1)
    areas = radii * (lengths + 2 * radii)
    bones, rays = rng.choice(len(radii), 3 * count, p=areas / areas.sum()), rng.normal(size=(3 * count, 3))
    axes, along = (
        ((heads - tails) / lengths[:, None])[bones],
        rng.random(3 * count) * (lengths + 2 * radii)[bones],
    )
    rise = np.einsum("ij,ij->i", rays, axes)
    capped = along > lengths[bones]
    rays -= (rise * ~capped)[:, None] * axes
    rays *= (radii[bones] / np.linalg.norm(rays, axis=1))[:, None]
    points = tails[bones] + np.where(capped, (rise > 0) * lengths[bones], along)[:, None] * axes + rays
    steps = (np.einsum("nbj,bj->nb", points[:, None] - tails, heads - tails) / lengths**2).clip(0, 1)
    depths = np.linalg.norm(points[:, None] - tails - steps[..., None] * (heads - tails), axis=2) - radii
    outside = np.flatnonzero(depths.min(axis=1) > -1e-9)[:count]
    points, weights = points[outside], np.exp(-depths[outside] / 0.02)

    def posed(posture: int) -> Array:
        angles = np.random.default_rng(posture).normal(size=(len(radii), 3)) * 0.9 * bool(posture)
        poses: list[tuple[Array, Array]] = []
        for tail, parent, angle in zip(tails, parents, angles, strict=True):
            linear, shift = poses[parent] if parent >= 0 else (np.eye(3), np.zeros(3))
            turn = Rotation.from_rotvec(angle * (parent >= 0)).as_matrix()
            poses.append((linear @ turn, linear @ (tail - turn @ tail) + shift))
        places = np.stack([points @ linear.T + shift for linear, shift in poses], axis=1)
        return np.einsum("nb,nbj->nj", weights / weights.sum(axis=1, keepdims=True), places)

    return [posed(posture) for posture in postures]


def _skeleton() -> tuple[Array, Array, Array, list[int]]:
    """Return the ends, the radius and the parent of each bone: the trunk, the head, and two for each limb."""
    bones = [([0, 0, 0], [0, 0, 0.55], 0.16, -1), ([0, 0.02, 0.72], [0, 0.14, 0.86], 0.09, -1)]
    bones.append(([0, 0.1, 0.38], [0, 0.14, 0.1], 0.13, -1))
    for side in (1, -1):
        arm = [0.15 * side, 0, 0.55], [0.5 * side, 0, 0.55], [0.8 * side, 0.05, 0.55], 0.05
        leg = [0.1 * side, 0, -0.1], [0.3 * side, 0, -0.5], [0.42 * side, 0, -0.95], 0.075
        for root, joint, tip, radius in (arm, leg):
            bones += [(root, joint, radius, 0), (joint, tip, 0.8 * radius, len(bones))]
    tails, heads, radii, parents = zip(*bones, strict=True)
    return np.array(tails), np.array(heads), np.array(radii), list(parents)


def made_up_nuclei(seed: int = 0, count: int = 3000, missing: float = 0.3) -> tuple[Array, Array, Array]:
    """Return two detections of nuclei, in µm, and the target's row of each source row, or -1.

    They lie at least 8 apart in a slab that is bent by 8. Each side has 0.5 of noise, and misses a share.
    """
    from scipy.spatial import KDTree

    rng, box = np.random.default_rng(seed), np.array([1, 1, 0.25]) * (12_000 * count) ** (1 / 3)
    points = rng.random((3 * count, 3)) * box
    free = np.ones(len(points), bool)
    for first, second in sorted(KDTree(points).query_pairs(8)):
        free[second] &= not free[first]
    points = points[free][:count]
    waves = np.sin(points @ rng.normal(size=(3, 12)) * 3 / box[0] + rng.uniform(0, 7, 12)) @ rng.normal(
        size=(12, 3)
    )
    waves -= waves.mean(axis=0)
    bent = points + 8 * waves / np.linalg.norm(waves, axis=1).mean()
    own, other = rng.random((2, len(points))) > missing
    source, target = (cloud + rng.normal(0, 0.5, cloud.shape) for cloud in (points[own], bent[other]))
    return source, target, np.where(other, np.cumsum(other) - 1, -1)[own]
