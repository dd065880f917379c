"""Search for the region of patches that gains most by a shift of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...kernels.surface_fit import own_shifts

_FINALISTS, _SWEEPS = 10, 4  # of the starting regions, and how often their patches may change sides
_COHESION = 1.0  # what a patch pays, in variances, for each neighbour on the other side
_HOPELESS = 20.0  # in variances: no start that gains less is worth improving
_CALMEST = 0.8  # change inflates the noise's estimate, so the rest may scatter less than that explains
_NEIGHBOURS = {2: 2, 3: 5}  # of a patch
_BORDERED = 4  # a region of this many patches takes its neighbours with it
_RINGS, _FLANK = 2, 10.0  # and further rings of them, if they gain this much
_AMONG = 0.7  # of a patch's neighbours
_DISCS = (1, 0.0), (3, 0.04), (5, 0.12), (7, 0.3)  # round every so many patches, and their share of all
_ANGLES = np.arange(8) * np.pi / 8
_SLABS = np.array([(low, low + width) for width in (0.2, 0.4) for low in np.arange(0, 1.01 - width, 0.2)])


class Split(NamedTuple):
    """A region that may have moved.

    Attributes:
        region: (P,) the smaller side.
        motion, shift: That of the rest (G,), and the region's own (D,).
        gain: In the variances of a patch that the split leaves.
        scatter: Of the patches after the split, over what their noise explains.
    """

    region: Array
    motion: Array
    shift: Array
    gain: float
    scatter: float


class Ground:
    """Patches at `centres` (P, D), with normal equations (P, L, L) of G motions, D shifts and the gap.

    Attributes:
        masses: (P,) their shares of the overlap.
    """

    def __init__(self, sums: Array, centres: Array, masses: Array) -> None:
        self._sums, self._dimension, self.masses = sums, centres.shape[1], masses / masses.sum()
        self._count = sums.shape[1] - self._dimension - 1
        squares = ((centres.T[:, :, None] - centres.T[:, None]) ** 2).sum(axis=0)
        ranked = np.sort(squares, axis=1)
        near = squares <= ranked[:, [min(_NEIGHBOURS[self._dimension], len(sums) - 1)]]
        self._near = 1.0 * ((near | near.T) & ~np.eye(len(near), dtype=bool))
        discs = [squares[::step] <= ranked[::step, [int(share * len(sums))]] for step, share in _DISCS]
        self._starts = 1.0 * np.vstack([*discs, _slabs(centres)])

    def motion(self, kept: Array) -> Array:
        """Return the motion (G,) that fits some patches (P,)."""
        total, count = self._sums[kept].sum(axis=0), self._count
        return -np.linalg.lstsq(total[:count, :count], total[:count, -1], rcond=1e-9)[0]

    def filled(self, moved: Array, kept: Array, motion: Array) -> Array:
        """Add to the moved patches those left out as borders that fit a motion badly, and lie among such."""
        sums = self._sums[:, self._count : -1]
        forces, stiffness = sums[:, :, -1] + sums[:, :, : self._count] @ motion, sums[:, :, self._count : -1]
        ridge = 1e-3 * np.trace(stiffness, axis1=1, axis2=2)[:, None, None] + 1e-12
        shifts = np.linalg.solve(stiffness + ridge * np.eye(self._dimension), forces[:, :, None])[:, :, 0]
        misfit = moved | (~kept & (np.einsum("pj,pj->p", forces, shifts) > _HOPELESS))
        return moved | (misfit & (self._near @ misfit > _AMONG * self._near.sum(axis=1)))

    def best_split(self, kept: Array) -> Split | None:
        """Among some patches (P,), improve the likeliest regions patch by patch, and return the best."""
        sums, near, masses = self._sums[kept], self._near[kept][:, kept], self.masses[kept]
        shifts, regions, fitted = slice(self._count, -1), self._starts[:, kept], self._fitter(sums)
        motion, shift, gains = fitted(regions)
        if gains.max() < _HOPELESS:
            return None
        chosen = np.argsort(-gains, kind="stable")[:_FINALISTS]
        regions, motion, shift, gains = regions[chosen], motion[chosen], shift[chosen], gains[chosen]
        flat, firmness = (
            sums[:, shifts].reshape(len(sums), -1),
            sums[:, shifts, shifts].reshape(len(sums), -1),
        )
        for sweep in range(_SWEEPS + 1):
            # Along each region's shift: every patch's force after the motion, and its stiffness.
            forces = _outer(shift, np.hstack([motion, 0 * shift, np.ones((len(shift), 1))])) @ flat.T
            stiffness = _outer(shift, shift) @ firmness.T
            squares = (forces + regions * stiffness) ** 2 / np.maximum(stiffness, 1e-300)
            scatter = np.maximum(np.sort(squares, axis=1)[:, int(0.68 * len(sums))], _CALMEST)
            better = 1.0 * (
                _COHESION * (2 * regions - 1) @ near > (2 * forces + stiffness) / scatter[:, None]
            )
            if sweep == _SWEEPS or (better == regions).all():
                break
            regions = better
            motion, shift, gains = fitted(regions)
        best = int(gains.argmax())
        smaller = regions[best] if masses @ regions[best] <= masses.sum() / 2 else 1 - regions[best]
        region = kept.copy()
        region[kept] = smaller > 0
        motion, shift, _ = fitted(smaller[None])
        return Split(region, motion[0], shift[0], float(gains[best] / scatter[best]), float(scatter[best]))

    def without(self, split: Split, kept: Array) -> Array:
        """Return the patches that stay without a region and its border."""
        kept = kept & ~split.region
        inner = kept & ~(self._near @ split.region > 0)
        return (
            inner
            if split.region.sum() >= _BORDERED and self.masses @ inner > self.masses @ kept / 2
            else kept
        )

    def without_flanks(self, split: Split, kept: Array) -> Array:
        """Return the patches that stay without the rings round a region that moved alike, as in a bowl."""
        shifts, within = slice(self._count, -1), (self._near @ split.region > 0) | split.region
        for _ in range(_RINGS * (split.region.sum() >= _BORDERED)):
            within = within | (self._near @ within > 0)
            ring = kept & within
            _, shift, gain = self._fitter(self._sums[kept])(1.0 * ring[None, kept])
            alike = shift[0] @ self._sums[ring][:, shifts, shifts].sum(axis=0) @ split.shift > 0
            if gain[0] < _FLANK or not alike or self.masses @ ring > self.masses @ kept / 2:
                break
            kept = kept & ~ring
        return kept

    def _fitter(self, sums: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
        """Return what gives for regions (S, P) the motion of the rest, their own shift, and its gain."""
        count, dimension, total = self._count, self._dimension, sums.sum(axis=0)
        mass, flat = np.trace(total[count:-1, count:-1]), sums[:, count:-1].reshape(len(sums), -1)
        inverse = np.linalg.inv(total[:count, :count] + 1e-9 * mass * np.eye(count))
        common = -inverse @ total[:count, -1]

        def fitted(regions: Array) -> tuple[Array, Array, Array]:
            out = np.empty((len(regions), len(total)))
            own_shifts(
                (regions @ flat).reshape(len(regions), dimension, -1), inverse, common, 1e-7 * mass, out
            )
            return out[:, :count], out[:, count:-1], out[:, -1]

        return fitted


def _slabs(centres: Array) -> Array:
    """Return (S, P) strips and half-planes across the two widest axes."""
    axes = np.linalg.eigh(np.cov(centres.T))[1][:, -2:]
    places = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) @ (centres @ axes).T
    shares = (places.argsort(axis=1).argsort(axis=1)[:, None] + 0.5) / len(centres)
    return ((shares > _SLABS[:, :1]) & (shares < _SLABS[:, 1:])).reshape(-1, len(centres))


def _outer(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)
