"""Search for the region of patches that gains most by a shift of its own."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array

_FINALISTS, _SWEEPS = 10, 4  # of the starting regions, and how often their patches may change sides
_COHESION = 1.0  # what a patch pays, in variances, for each neighbour on the other side
_CHANCE = 80.0  # in variances: where nothing moved, the best of all regions seldom gains more
_HOPELESS = 0.3  # of that: no start that gains less is worth improving
# Where patches scatter more than their noise explains, the scans are distorted. Their worst regions then
# gain up to this much for each patch, and a fit without them is no better.
_DISTORTION = 20.0
_ANGLES = np.arange(8) * np.pi / 8
_SLABS = np.array([(low, low + width) for width in (0.2, 0.4) for low in np.arange(0, 1.01 - width, 0.2)])


class Split(NamedTuple):
    """A region that may have moved.

    Attributes:
        region: (P,) the smaller side.
        motion, shift: That of the rest (G,), and the region's own (D,).
        gain: Over what chance gives.
        scatter: Of the patches after the split, over what their noise explains.
    """

    region: Array
    motion: Array
    shift: Array
    gain: float
    scatter: float


def starting_regions(centres: Array, squares: Array) -> Array:
    """Return (S, P) discs, and slabs across the widest axes. `squares` (P, P) are squared distances."""
    count, ranked = len(centres), np.sort(squares, axis=1)
    discs = [
        squares[::step] <= ranked[::step, [int(share * count)]]
        for step, share in ((1, 0), (3, 0.04), (5, 0.12), (7, 0.3))
    ]
    axes = np.linalg.eigh(np.cov(centres.T))[1][:, -2:]
    places = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) @ (centres @ axes).T
    shares = (places.argsort(axis=1).argsort(axis=1)[:, None] + 0.5) / count
    return np.vstack([*discs, ((shares > _SLABS[:, :1]) & (shares < _SLABS[:, 1:])).reshape(-1, count)])


def best_split(sums: Array, regions: Array, near: Array, masses: Array, dimension: int) -> Split | None:
    """Improve the likeliest regions (S, P) by moving patches to the side that explains them; return the best.

    `sums` (P, L, L) are each patch's normal equations: of G motions, D shifts and the gap. `near` (P, P) has
    1 for neighbours.
    """
    count = sums.shape[1] - dimension - 1
    total, shifts = sums.sum(axis=0), slice(count, -1)
    inverse = np.linalg.pinv(total[:count, :count], rcond=1e-9, hermitian=True)
    common = -inverse @ total[:count, -1]
    flat, firmness = sums[:, shifts].reshape(len(sums), -1), sums[:, shifts, shifts].reshape(len(sums), -1)
    ridge = 1e-7 * np.trace(total[shifts, shifts]) * np.eye(dimension)

    def fitted(regions: Array) -> tuple[Array, Array, Array]:
        own = (regions @ flat).reshape(len(regions), dimension, -1)
        coupling, force = own[:, :, :count] @ inverse, own[:, :, -1] + own[:, :, :count] @ common
        stiffness = own[:, :, shifts] - coupling @ own[:, :, :count].transpose(0, 2, 1) + ridge
        shift = -np.linalg.solve(stiffness, force[:, :, None])[:, :, 0]
        return common - np.einsum("sj,sjk->sk", shift, coupling), shift, -np.einsum("sj,sj->s", shift, force)

    def outer(a: Array, b: Array) -> Array:
        return (a[:, :, None] * b[:, None]).reshape(len(a), -1)

    motion, shift, gains = fitted(regions)
    if gains.max() < _HOPELESS * _CHANCE:
        return None
    chosen = np.argsort(-gains, kind="stable")[:_FINALISTS]
    regions, motion, shift, gains = regions[chosen], motion[chosen], shift[chosen], gains[chosen]
    for sweep in range(_SWEEPS + 1):
        # Along each region's shift: every patch's force after the motion, and its stiffness.
        forces = outer(shift, np.hstack([motion, 0 * shift, np.ones((len(shift), 1))])) @ flat.T
        stiffness = outer(shift, shift) @ firmness.T
        squares = (forces + regions * stiffness) ** 2 / np.maximum(stiffness, 1e-300)
        scatter = np.maximum(np.sort(squares, axis=1)[:, int(0.68 * len(sums))], 1.0)
        better = 1.0 * (_COHESION * (2 * regions - 1) @ near > (2 * forces + stiffness) / scatter[:, None])
        if sweep == _SWEEPS or (better == regions).all():
            break
        regions = better
        motion, shift, gains = fitted(regions)
    best = int(gains.argmax())
    region = regions[best] > 0
    if masses[region].sum() > masses.sum() / 2:
        region = ~region
        motion[best], shift[best], _ = (part[0] for part in fitted(1.0 * region[None]))
    chance = _CHANCE + _DISTORTION * region.sum() * min(scatter[best] - 1, 1.0)
    return Split(
        region, motion[best], shift[best], float(gains[best] / scatter[best] / chance), float(scatter[best])
    )
