"""Ways to lay the dominant planes or axes of two clouds together, so that only a planar motion is left."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.pyramid import sample_rows
from ...geometry.surfels import Surfels
from .shortlist import Near, drawn

_DIRECTIONS = 3  # of each cloud: enough for a box
_LAYINGS = 6
_SHARE = 0.7  # layings whose profiles agree less than this share of the best are not tried
_CONE = math.cos(math.radians(15))  # normals this close belong to one direction
_ROUND = 0.4  # a turned part has under this share of its normals along its axis, or in any one direction
_SAMPLE = 2000  # normals
_HEIGHTS = 500  # the most bins either side of the origin


class Laying(NamedTuple):
    """One cloud's heights along `own`, times `sign` and plus `lift`, are the other's along `other`."""

    own: tuple[float, ...]
    sign: int
    lift: float
    other: tuple[float, ...]
    share: float = 1.0  # how well the areas at each height agree, against the best laying's


def layings(small: Surfels, large: Surfels, near: Near | None) -> list[Laying]:
    """Return the layings under which the areas of floor and of wall at each height are most alike."""
    step, found = small.size / 2, []
    own, other = ([(up, *_profile(cloud, up, step)) for up in _directions(cloud)] for cloud in (small, large))
    for (up, low, areas), (other_up, other_low, other_areas), sign in product(own, other, (1, -1)):
        if near and sign * up @ other_up < math.cos(min(near[2] + 0.1, math.pi)):
            continue
        shared = np.add(*(np.correlate(other_areas[k], areas[k, ::sign], "full") for k in (0, 1)))
        lifts = other_low - sign * low + step * (np.arange(len(shared)) - (areas.shape[1] - 1) * (sign > 0))
        tops = 1 + np.flatnonzero((shared[1:-1] > shared[:-2]) & (shared[1:-1] >= shared[2:]))
        if near:
            tops = tops[abs(lifts[tops] - near[0][:3, 3] @ other_up) <= near[1]]
        for top in tops[np.argsort(-shared[tops], kind="stable")[:2]]:
            found.append((shared[top], Laying(tuple(up), sign, lifts[top], tuple(other_up))))
    found.sort(key=lambda entry: -entry[0])
    chosen = [laying._replace(share=shared / found[0][0]) for shared, laying in found[:_LAYINGS]]
    chosen = [laying for laying in chosen if laying.share >= _SHARE]
    if near:  # on uneven ground, the guess may know the tilt better than the normals do
        up = other[0][0]
        chosen.append(Laying(tuple(up), 1, float(near[0][:3, 3] @ up), tuple(up)))
    return chosen


def _directions(cloud: Surfels) -> list[Array]:
    """Return the commonest directions of the normals, by mean shift, after the axis of a turned part."""
    rows = sample_rows(len(cloud), _SAMPLE)
    normals, weights = cloud.normals[rows], cloud.flatness[rows] ** 2 + 1e-9
    seeds = normals[drawn(weights, 48)]
    cones = (abs(seeds @ normals.T) > _CONE) * 1.0
    found: list[Array] = []
    most, total = (cones @ weights).max(), weights.sum()
    while len(found) < _DIRECTIONS and (areas := cones @ weights).max() > 0.2 * most:
        up = seeds[areas.argmax()]
        for _ in range(6):
            cosines = normals @ up
            up = (weights * cosines * np.maximum(abs(cosines) - _CONE + 0.03, 0) ** 2) @ normals
            up /= math.sqrt(up @ up)
        found.append(up)
        weights = weights * (abs(normals @ up) < 0.85) * (cones[areas.argmax()] == 0)
    shares, axes = np.linalg.eigh(normals.T @ normals / len(normals))
    if shares[0] < _ROUND * shares[1] and most < _ROUND * total:
        found.insert(0, axes[:, 0])
    return found


def _profile(cloud: Surfels, up: Array, step: float) -> tuple[float, Array]:
    """Return the lowest height, and (2, H) the root of the area of walls and of floors at each step above."""
    heights, floor = cloud.points @ up / step, np.square(np.square(cloud.normals @ up))
    heights = heights.clip(heights.mean() - _HEIGHTS, heights.mean() + _HEIGHTS)
    low = heights.min() - 2
    bins = (heights - low + 0.5).astype(int)
    areas = np.array([np.bincount(bins, weights, bins.max() + 3) for weights in (abs(1 - floor), floor)])
    return (low + 1) * step, np.sqrt(areas[:, :-2] + 2 * areas[:, 1:-1] + areas[:, 2:])
