"""Poses of 2-D sets from the order of their points along every direction.

Under y = A x + t, the order of the targets along u is the order of the sources along Aᵀ u. Once both sets are
whitened, A is a rotation, so their sorted projections over the circle differ by one shift of angle.
"""

from collections.abc import Iterator

import numpy as np

from ..cloud import Array
from ..transforms import Linear

_ANGLES, _RANKS = 180, 32
_PEAKS = 4
# The shares of each set, innermost first, that give its frame and its ranks: outliers lie mostly outside.
_KEPT = 1.0, 0.9, 0.75


def sorted_poses(source: Array, target: Array, affine: bool, handedness: tuple[int, ...]) -> Iterator[Linear]:
    """Yield the poses at which the points of equal rank agree best, for each sign of the determinant."""
    for kept in _KEPT:
        frame, other = (_frame(points, kept, affine) for points in (source, target))
        goals = np.fft.rfft(_ranked(other(target), kept), axis=0)
        for sign in handedness:
            flipped = Linear(np.diag([sign, 1.0, 1.0])) @ frame
            spectrum = np.fft.rfft(_ranked(flipped(source), kept), axis=0)
            fits = np.fft.irfft((goals * spectrum.conj()).sum(axis=1), _ANGLES)
            peaks = np.flatnonzero((fits >= np.roll(fits, 1)) & (fits >= np.roll(fits, -1)))
            for peak in peaks[np.argsort(-fits[peaks], kind="stable")[:_PEAKS]]:
                cosine, sine = np.cos(2 * np.pi * peak / _ANGLES), np.sin(2 * np.pi * peak / _ANGLES)
                turn = Linear.from_parts(np.array([[cosine, -sine], [sine, cosine]]), np.zeros(2))
                yield other.inverse() @ turn @ flipped


def _frame(points: Array, kept: float, whiten: bool) -> Linear:
    """Return the map that centres the innermost points and, if asked, gives them a unit covariance."""
    inner, linear = points[np.einsum("ij,ij->i", points, points) < 100], np.eye(2)
    for _ in range(1 if kept == 1 else 6):
        if whiten:
            variances, axes = np.linalg.eigh(np.cov(inner.T))
            linear = axes / np.sqrt(np.maximum(variances, 1e-12 * variances[-1])) @ axes.T
        frame = Linear.from_parts(linear, -linear @ inner.mean(axis=0))
        order = np.argsort(np.square(frame(points)).sum(axis=1))
        inner = points[order[: max(round(kept * len(points)), 3)]]
    return frame


def _ranked(points: Array, kept: float) -> Array:
    """Return (angles, ranks): the projections along each direction, sorted, without the outermost."""
    angles = np.arange(_ANGLES // 2) * 2 * np.pi / _ANGLES
    ranked = np.sort(np.column_stack([np.cos(angles), np.sin(angles)]) @ points.T, axis=1)
    margin = max((1 - kept) / 2, 0.01)
    ranks = np.rint(np.linspace(margin, 1 - margin, _RANKS) * (len(points) - 1)).astype(np.intp)
    return np.vstack([ranked[:, ranks], -ranked[:, len(points) - 1 - ranks]])
