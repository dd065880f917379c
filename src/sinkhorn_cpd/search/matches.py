"""Candidate poses from parts of the two clouds that look alike."""

import numpy as np

from ..cloud import Array
from ..geometry.features import match_descriptors
from ..kernels.histograms import mirrored, most_alike
from .consensus import Matched
from .pairing import Pairing

_LOPSIDED = 3  # if one cloud has this many times the other's cells, most of its own matches are false


def surface_matches(pairing: Pairing, count: int, mirror: bool = False) -> Matched:
    """Match the descriptors of two views. The source's points are scaled by `pairing.scale`."""
    source, target = pairing.views(count)
    rows, others = _alike(mirrored(source.descriptors) if mirror else source.descriptors, target.descriptors)
    normals = source.oriented_normals[rows], target.oriented_normals[others]
    return Matched(pairing.scale * source.points[rows], target.points[others], target.size, normals)


def _alike(source: Array, target: Array) -> tuple[Array, Array]:
    if len(target) > _LOPSIDED * len(source):
        return np.arange(len(source)), most_alike(source, target)[0]
    if len(source) > _LOPSIDED * len(target):
        return _alike(target, source)[::-1]
    return match_descriptors(source, target)
