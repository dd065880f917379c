"""Whether points lie on a regular grid."""

from typing import NamedTuple

import numpy as np

from ..cloud import Array
from .pyramid import FEW, Pyramid, sample_rows

_EXACT = 1e-7  # in radii: smaller differences are the arithmetic's
_PROBES, _TRIED = 64, 10  # points on which a step is tested, and whose neighbours suggest one
_NEIGHBOURS = 12, 600  # the second reaches the next slice of voxels 13 times as thick as they are wide
_JITTER = 0.25  # in shortest steps: how far a point may lie from its site
_OCCUPIED, _ON_SITES = 0.6, 0.9  # the share of points that have a neighbour a step away, and lie on a site


class Lattice(NamedTuple):
    """The sites `origin + indices @ basis`. The rows of `basis` (D, D) are the shortest steps, in order.

    `jitter` is the points' root mean square distance from their sites, in shortest steps.
    """

    origin: Array
    basis: Array
    jitter: float = 0.0

    def coordinates(self, points: Array) -> Array:
        """Return (N, D) points in steps; those on sites get whole numbers."""
        return (points - self.origin) @ np.linalg.inv(self.basis)


def lattice_of(cloud: Pyramid) -> Lattice | None:
    """Return the lattice of which a 2-D or 3-D cloud fills a part, if there is one."""
    if lattice_of not in cloud.derived:
        basis = _steps(cloud) if len(cloud) >= FEW and cloud.dimension <= 3 else None
        cloud.derived[lattice_of] = None if basis is None else _fitted(cloud.sample, basis)
    return cloud.derived[lattice_of]


def gridded(cloud: Pyramid) -> bool:
    """Whether every coordinate takes few values: a quick sign of a lattice along the axes."""
    columns = np.sort(cloud.sample[:: 1 + len(cloud.sample) // 1024], axis=0)
    return bool((np.diff(columns, axis=0) > _EXACT).mean(axis=0).max() < 0.5)


def _steps(cloud: Pyramid) -> Array | None:
    """Return the shortest independent vectors that lead from most points to another."""
    probes = cloud.sample[sample_rows(len(cloud.sample), _PROBES)]
    basis, across = np.empty((0, cloud.dimension)), np.eye(cloud.dimension)
    for count in _NEIGHBOURS:
        offsets = cloud.points[cloud.tree.query(probes, min(count, len(cloud)))[1][:, 1:]] - probes[:, None]
        shortest = np.median(np.linalg.norm(offsets[:, 0], axis=1))
        while len(basis) < cloud.dimension:
            new = np.linalg.norm(offsets @ across, axis=2) > 0.7 * shortest
            if new.any(axis=1).mean() < 0.9:
                break
            steps = offsets[np.arange(len(probes)), new.argmax(axis=1)][:_TRIED]
            gaps, rows = cloud.tree.query(
                probes + steps[:, None], distance_upper_bound=1.5 * _JITTER * shortest
            )
            hits = gaps < np.inf
            lengths = np.where(hits.mean(axis=1) > _OCCUPIED, np.linalg.norm(steps, axis=1), np.inf)
            if lengths[best := lengths.argmin()] == np.inf:
                return None
            basis = np.vstack(
                [basis, (cloud.points[rows[best, hits[best]]] - probes[hits[best]]).mean(axis=0)]
            )
            across = np.eye(cloud.dimension) - np.linalg.pinv(basis) @ basis
        else:
            return basis
    return None


def _fitted(points: Array, basis: Array) -> Lattice | None:
    """Fit the sites to the points ever further from the middle, so that no count of steps slips."""
    origin = points[np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()]
    if not np.linalg.cond(basis) < 1e6:
        return None
    lattice = Lattice(origin, basis)
    reaches = abs(lattice.coordinates(points)).max(axis=1)
    for reach in 4 * 3 ** np.arange(8):
        near = points[reaches < reach]
        sites = np.column_stack([np.ones(len(near)), lattice.coordinates(near).round()])
        solution, _, rank, _ = np.linalg.lstsq(sites, near)
        if rank == len(solution) and len(near) >= FEW and np.linalg.cond(solution[1:]) < 1e6:
            lattice = Lattice(solution[0], solution[1:])
        if len(near) == len(points):
            break
    places = lattice.coordinates(points)
    gaps = np.linalg.norm((places - places.round()) @ lattice.basis, axis=1) / np.linalg.norm(basis[0])
    on = gaps[gaps < _JITTER]
    return (
        lattice._replace(jitter=float(np.sqrt(np.mean(on**2)))) if len(on) > _ON_SITES * len(gaps) else None
    )


def quantum(cloud: Pyramid) -> float:
    """Return the step to which the first two coordinates were rounded, or 0 if they show none."""
    if quantum not in cloud.derived:
        gaps = np.diff(np.sort(cloud.sample[:, :2], axis=0), axis=0).ravel()
        gaps = np.sort(gaps[gaps > _EXACT])
        remainders = np.diff(gaps, prepend=0)
        step = remainders[remainders > _EXACT].min(initial=1.0)
        multiples = gaps[:32] / step
        cloud.derived[quantum] = float(step) * bool(abs(multiples - multiples.round()).max(initial=0) < 0.02)
    return cloud.derived[quantum]
