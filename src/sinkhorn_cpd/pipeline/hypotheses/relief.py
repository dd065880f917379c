"""Correlate the high-passed heights of two height fields, at every rotation, by FFT.

Gentle ground has no walls, and its rims are only the limits of a survey. Its tilt differs from tile to tile,
but its bumps do not.
"""

import math
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.surfels import Surfels
from ...kernels.backend import CPU
from ...kernels.bvh import pack, spatial_order
from ...kernels.neighbours import local_shape, nearest
from ...kernels.pool import each
from ...kernels.voxels import voxelize
from ...models.motion import motion_matrix
from .shortlist import Near, distinct, frames_along, turns_about_z

_PIXELS, _PIXEL = 400, 2.0  # in the smaller field, and the fewest surfels across one
_MOST_PIXELS = 128  # across the correlation
_SIGMA = 1.3  # in pixels: heights are measured from the mean at this scale
_LEVEL = 0.6  # the least mean square cosine between a height field's normals and its plane's; chance is 1/3
_FLAT = 1e-4  # in pixels: lower bumps are the rounding of a plane
_COHERENT = 0.1  # the least correlation of neighbouring bumps; noise has none
_COARSE = 2  # overlaps are counted in blocks this many pixels wide
_MOST = 4  # poses returned


class _Field(NamedTuple):
    """A cloud in its own plane's `frame`: (N, 3) points, and their high-passed heights from -1 to 1."""

    frame: Array
    points: Array
    bumps: Array


def relief_poses(small: Surfels, large: Surfels, near: Near | None) -> Array:
    """Return the motions (P, 4, 4) of one cloud onto the other under which their bumps agree best."""
    pixel = small.size * max(math.sqrt(len(small) / _PIXELS), _PIXEL)
    if not (own := _field(small, pixel)) or not (other := _field(large, pixel)):
        return np.empty((0, 4, 4))
    from scipy import fft  # slow to import, and several times as fast as NumPy's in float32

    places, others = (field.points[:, 0] + 1j * field.points[:, 1] for field in (own, other))
    arm, low = abs(places).max(), complex(others.real.min(), others.imag.min())
    span = max(np.ptp(others.real), np.ptp(others.imag)) + 2 * arm
    pixel = max(pixel, span / _MOST_PIXELS)
    width, corner = 8 * math.ceil(span / pixel / 8), low - arm * (1 + 1j)
    count = min(int(2 * math.pi * abs(places).mean() / pixel) + 8, _MOST_PIXELS)
    signs, angles = np.repeat([1, -1], count), np.tile(np.arange(count) * (2 * math.pi / count), 2)
    allowed = np.ones((width, width), np.float32)
    if near:
        guess = other.frame @ near[0] @ own.frame.T
        turns = turns_about_z(angles, 3)[:, :3, :3] * np.transpose([signs**2, signs, signs])[:, None]
        rows = np.einsum("kij,ij->k", turns, guess[:3, :3]) >= 1 + 2 * math.cos(min(near[2] + 0.3, math.pi))
        signs, angles, ticks = signs[rows], angles[rows], pixel * np.arange(width)
        allowed *= abs(corner + ticks + 1j * ticks[:, None] - complex(*guess[:2, 3])) <= near[1] + pixel
    spectra = [
        fft.rfft2(_images((others - corner)[None] / (pixel * block), values, width // block))
        for values, block in ((other.bumps[None], 1), (None, _COARSE))
    ]

    power = abs(spectra[0]) ** 2
    spectra[0] /= np.sqrt(power + power.mean())  # furrows and dunes, which repeat, then count less

    def peaks(rows: slice) -> Array:
        turned = (
            np.where(signs[rows, None] > 0, places, places.conj()) * np.exp(1j * angles[rows, None]) / pixel
        )
        sums = fft.irfft2(
            spectra[0] * fft.rfft2(_images(turned, signs[rows, None] * own.bumps, width)).conj()
        )
        footprints = _images(turned[:, ::2] / _COARSE, None, width // _COARSE)
        overlaps = fft.irfft2(spectra[1] * fft.rfft2(footprints).conj())
        spreads = np.sqrt(abs(overlaps) + 0.05 * overlaps.max()).repeat(_COARSE, 1).repeat(_COARSE, 2)
        scores = (sums * allowed / spreads).reshape(len(sums), -1)
        return np.array([scores.max(axis=1), scores.argmax(axis=1)])

    blocks = [slice(start, start + 32) for start in range(0, len(angles), 32)]
    if not blocks:
        return np.empty((0, 4, 4))
    scores, cells = np.hstack(each(peaks, blocks, 50.0 * len(angles) * width**2))
    rows = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]
    poses = turns_about_z(angles[rows], 3)
    poses[:, :, 1:3] *= signs[rows, None, None]
    poses[:, 0, 3] = corner.real + pixel * (cells[rows] % width)
    poses[:, 1, 3] = corner.imag + pixel * (cells[rows] // width)
    poses = poses[distinct(poses, own.points, 2 * pixel, _MOST)]
    for pose in poses:
        pose[:] = _levelling(own.points @ pose[:3, :3].T + pose[:3, 3], other.points, pixel) @ pose
    return other.frame.T @ poses @ own.frame


def _field(cloud: Surfels, pixel: float) -> _Field | None:
    """Return None unless the cloud is a height field with some relief."""
    up = np.linalg.eigh(np.cov(cloud.points.T))[1][:, 0]
    if cloud.flatness @ (cloud.normals @ up) ** 2 <= _LEVEL * cloud.flatness.sum():
        return None
    points = voxelize(cloud.points, None, pixel / 2, len(cloud))[:, :3].copy()
    tiles, ones, sigma = pack(points := points[spatial_order(points)]), np.ones(len(points)), _SIGMA * pixel
    normals = local_shape(tiles, tiles, ones, 2.5 * sigma)[0]
    means = CPU.moments(tiles, tiles, ones, sigma, 3 * sigma)[1]
    bumps = np.einsum("ij,ij->i", points - means, normals) * np.sign(normals @ up)
    frame, usual = frames_along(up[None])[0], np.median(abs(bumps))
    if not usual > _FLAT * pixel:
        return None
    bumps = np.tanh(bumps / (2 * usual))  # a house or a tree then counts little more than a hummock
    bumps -= bumps.mean()
    if bumps[1:] @ bumps[:-1] <= _COHERENT * bumps @ bumps:  # consecutive points are near each other
        return None
    return _Field(frame, points @ frame[:3, :3].T, bumps)


def _images(places: Array, values: Array | None, width: int) -> Array:
    """Return K images that wrap round, from (K, N) complex places in pixels and their values."""
    x, y = ((part + (width + 0.5)).astype(np.int32) % width for part in (places.real, places.imag))
    cells = (np.arange(len(places), dtype=np.int32)[:, None] * width + y) * width + x
    images = np.bincount(cells.ravel(), None if values is None else values.ravel(), len(places) * width**2)
    return images.astype(np.float32).reshape(-1, width, width)


def _levelling(points: Array, others: Array, pixel: float) -> Array:
    """Return the lift and tilt that bring `points` to the heights of the `others` at the same x and y."""
    rows = nearest(pack(points[:, :2].copy()), pack(others[:, :2].copy()), pixel)[0]
    points, gaps = points[rows >= 0], (others[rows, 2] - points[:, 2])[rows >= 0]
    if not len(points):
        return np.eye(4)
    centre = points.mean(axis=0)
    design = np.column_stack([np.ones(len(points)), (points - centre)[:, 1::-1] * [1, -1]])
    lift, about_x, about_y = np.linalg.lstsq(design, gaps, rcond=None)[0]
    return motion_matrix(np.array([0, 0, lift, math.atan(about_x), math.atan(about_y), 0]), centre)
