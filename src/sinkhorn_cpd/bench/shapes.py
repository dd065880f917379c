"""Made-up shapes, for when there is no data at hand."""

import numpy as np

from ..cloud import Array
from .cases import direction, generator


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
