"""Find a few points and their neighbours again in another cloud, under a rotation and some strain."""

import math

import numpy as np

from ..cloud import Array
from .jit import helper, kernel
from .pool import over_rows

_CORNERS = 6  # a triangle's other corners are sought among so many nearest neighbours
# Standard deviations: of the strain; and of a position, in spacings, at the centre and for each squared
# spacing from it, where the warp is no longer affine.
_STRAIN, _NOISE, _BEND = 0.1, 0.06, 0.025
_FOUND = 0.65  # the share of the neighbours that the other cloud is expected to hold
_HOPELESS = -2.5  # the log likelihood ratio at which to give up


def match_neighbourhood(own: Array, others: Array, dimension: int) -> tuple[Array, Array]:
    """Compare one neighbourhood with N others by a sequential test, in which a linear map is learnt.

    Args:
        own, others: (K, 3) and (N, M, 3) the offsets of the neighbours from their centre, nearest first, in a
            unit in which there is one point to a unit of volume. In 2-D the last coordinate is 0.

    Returns:
        For each of the others: the log likelihood ratio against unrelated points, and the (3, 3) map.
    """
    scores, maps = np.full(len(others), -np.inf), np.zeros((len(others), 3, 3))
    over_rows(_match, len(others), 2000.0 * len(others), own, others, dimension, scores, maps)
    return scores, maps


@kernel
def _match(start: int, stop: int, own: Array, others: Array, size: int, scores: Array, maps: Array) -> None:
    first, second, linear, doubt = np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3))
    a, b, c = _sides(own[0], own[1])
    _frame(own[0], own[1], first)
    for row in range(start, stop):
        near = others[row]
        for i in range(_CORNERS):
            for j in range(_CORNERS):
                d, e, f = _sides(near[i], near[j])
                if i == j or max(abs(d - a) - 0.2 * a, abs(e - b) - 0.2 * b, abs(f - c) - 0.2 * c) > _NOISE:
                    continue
                _frame(near[i], near[j], second)
                if size == 2 and first[2, 2] * second[2, 2] < 0:
                    continue
                for p in range(3):
                    for q in range(3):
                        linear[p, q] = (
                            second[0, p] * first[0, q]
                            + second[1, p] * first[1, q]
                            + second[2, p] * first[2, q]
                        )
                        doubt[p, q] = 2 * _STRAIN**2 * (p == q)
                score = _follow(own, near, size, linear, doubt)
                if score > scores[row]:
                    scores[row] = score
                    for p in range(3):
                        for q in range(3):
                            maps[row, p, q] = linear[p, q]


@helper
def _follow(own: Array, near: Array, size: int, linear: Array, doubt: Array) -> float:
    """Look for each neighbour in turn, and update the map and its covariance by Kalman's rule."""
    score = 0.0
    for k in range(len(own)):
        u = own[k]
        x, y, z = _dot(linear[0], u), _dot(linear[1], u), _dot(linear[2], u)
        gain = _dot(doubt[0], u), _dot(doubt[1], u), _dot(doubt[2], u)
        variance = (
            gain[0] * u[0] + gain[1] * u[1] + gain[2] * u[2] + 2 * _NOISE**2 + (_BEND * _dot(u, u)) ** 2
        )
        best, least = 0, np.inf
        for m in range(len(near)):
            square = (near[m, 0] - x) ** 2 + (near[m, 1] - y) ** 2 + (near[m, 2] - z) ** 2
            if square < least:
                best, least = m, square
        ratio = _FOUND * math.exp(-least / (2 * variance)) / math.sqrt(2 * math.pi * variance) ** size
        score += math.log(1 - _FOUND + ratio) * (k > 1)  # the first two were chosen to fit
        if score < _HOPELESS:
            break
        if ratio > 1 - _FOUND:
            residual = near[best, 0] - x, near[best, 1] - y, near[best, 2] - z
            for p in range(3):
                for q in range(3):
                    linear[p, q] += residual[p] * gain[q] / variance
                    doubt[p, q] -= gain[p] * gain[q] / variance
    return score


@helper
def _dot(u: Array, v: Array) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@helper
def _sides(u: Array, v: Array) -> tuple[float, float, float]:
    uu, vv = _dot(u, u), _dot(v, v)
    return math.sqrt(uu), math.sqrt(vv), math.sqrt(abs(uu + vv - 2 * _dot(u, v)))


@helper
def _frame(u: Array, v: Array, axes: Array) -> None:
    """Fill in orthonormal rows: along u, toward v, and across both."""
    length, along = math.sqrt(_dot(u, u)), _dot(u, v) / _dot(u, u)
    for p in range(3):
        axes[0, p], axes[1, p] = u[p] / length, v[p] - along * u[p]
    length = math.sqrt(_dot(axes[1], axes[1])) + 1e-30
    for p in range(3):
        axes[1, p] /= length
    for p in range(3):
        axes[2, p] = axes[0, p - 2] * axes[1, p - 1] - axes[0, p - 1] * axes[1, p - 2]
