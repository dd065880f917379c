"""Made-up shapes, for when there is no data at hand."""

from collections.abc import Iterator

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
