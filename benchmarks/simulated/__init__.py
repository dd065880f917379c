"""Made-up rigid registration problems of many kinds, most of them ray-cast, with their answers.

`pair("fragments", 7)` is always the same problem. A fifth of each kind are unrelated clouds from one sort of
scene and one instrument. Needs Open3D.
"""

from collections.abc import Callable
from functools import partial
from zlib import crc32

import numpy as np

from . import objects, places, terrain
from .pairs import Pair, points_of, posed
from .wear import worn

__all__ = ["KINDS", "Pair", "pair", "points_of", "worn"]

KINDS: dict[str, Callable[[np.random.Generator], Pair]] = {
    kind.__name__.replace("_", "-"): partial(posed, kind)
    for kind in (
        places.depth_frames,
        places.fragments,
        places.stations,
        places.lidar_streets,
        places.lidar_indoors,
        places.laser_steps,
        places.laser_maps,
        objects.object_views,
        objects.machined_parts,
        objects.cluttered,
        objects.noisy_shapes,
        objects.outlines,
        objects.probes,
        terrain.surveys,
        terrain.rasters,
        terrain.masks,
        terrain.patterns,
    )
}


def pair(kind: str, seed: int) -> Pair:
    return KINDS[kind](np.random.default_rng([crc32(kind.encode()), seed]))
