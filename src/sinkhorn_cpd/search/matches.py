"""Candidate poses from parts of the two clouds that look alike."""

import numpy as np

from ..cloud import Array
from ..geometry.features import match_descriptors
from ..geometry.pyramid import Pyramid, sample_rows
from ..kernels.backend import CPU
from ..kernels.histograms import mirrored, most_alike
from .consensus import TURN, Matched
from .pairing import Pairing

_LOPSIDED = 3  # if one cloud has this many times the other's cells, most of its own matches are false
_MOST_MATCHES = 4000
_WIDTHS = 0.25, 0.35, 0.5, 0.7, 1.0, 1.4  # in spacings
_PULL = 2.0  # evens the weights of pulls and masses
_SAME_POINT = 0.35  # in spacings


def surface_matches(pairing: Pairing, count: int, mirror: bool = False) -> Matched:
    """Match the descriptors of two views. The source's points are scaled by `pairing.scale`."""
    source, target = pairing.views(count)
    rows, others = _alike(mirrored(source.descriptors) if mirror else source.descriptors, target.descriptors)
    normals = source.oriented_normals[rows], target.oriented_normals[others]
    return Matched(
        pairing.scale * source.points[rows], target.points[others], target.size, normals, TURN / target.gain
    )


def constellation_matches(source: Pyramid, target: Pyramid, scale: float) -> Matched:
    """Match single points by how their neighbours lie round them. The source's points are scaled."""
    spacing = min(scale * source.spacing, target.spacing)
    points, own = _constellations(source, spacing / scale)
    others, other = _constellations(target, spacing)
    if len(points) <= len(others):
        chosen = np.arange(len(points))[sample_rows(len(points), _MOST_MATCHES)]
        rows, partners = chosen, most_alike(own[chosen], other)[0]
    else:
        chosen = np.arange(len(others))[sample_rows(len(others), _MOST_MATCHES)]
        rows, partners = most_alike(other[chosen], own)[0], chosen
    return Matched(scale * points[rows], others[partners], _SAME_POINT * spacing)


def mark_matches(source: Array, target: Array, tolerance: float) -> Matched:
    """Match every point with every other."""
    return Matched(np.repeat(source, len(target), axis=0), np.tile(target, (len(source), 1)), tolerance)


def mark_scales(source: Array, target: Array) -> list[float]:
    """Return the few ratios of a target's length to a source's that recur most exactly."""
    own, other = (
        np.log(np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(len(points), 1)])
        for points in (source, target)
    )
    ratios = np.sort(np.subtract.outer(other, own), axis=None)
    scales: list[float] = []
    for run in (len(own) // 2, len(other) // 2, 9, 5, 2):  # 3, 4 and 5 common marks share 3, 6 and 10 lengths
        if 0 < run < min(len(own), len(other)):
            start = np.argmin(ratios[run:] - ratios[:-run])
            scales.append(float(np.exp(ratios[start + run // 2])))
    return scales


def _constellations(pyramid: Pyramid, spacing: float) -> tuple[Array, Array]:
    """Return the points, and for each the mass and the pull of its neighbours at several widths."""
    cells, ones = pyramid.cells(0), np.ones(len(pyramid))
    masses, pulls = [], []
    for width in _WIDTHS:
        sums, means, _ = CPU.moments(cells.tiles, cells.tiles, ones, width * spacing, 3.5 * width * spacing)
        masses.append(2 * np.sqrt(np.maximum(sums - 1, 0)))
        pulls.append((means - cells.points) * (np.sqrt(sums) / (width * spacing))[:, None])
    pairs = [(a, b) for k, a in enumerate(pulls) for b in pulls[k + 1 : k + 3]]
    lengths = [np.linalg.norm(v, axis=1) for v in (*pulls, *(a - b for a, b in pairs))]
    return cells.points, np.stack([*masses, *(_PULL * length for length in lengths)], axis=1).astype(
        np.float32
    )


def _alike(source: Array, target: Array) -> tuple[Array, Array]:
    if len(target) > _LOPSIDED * len(source):
        return np.arange(len(source)), most_alike(source, target)[0]
    if len(source) > _LOPSIDED * len(target):
        return _alike(target, source)[::-1]
    return match_descriptors(source, target)
