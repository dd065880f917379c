"""Sinkhorn's matches under a cost that knows the surface, for the last steps of an alignment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..protocols import Matches, State
from .sinkhorn import Sinkhorn

_SINKHORN = Sinkhorn(tail=2.0)
_OUTLIER = 4.0  # in usual heights: a match this far off the surface counts a quarter
_BEYOND = 0.8  # in σ: so does one that has to reach this far along it, as past the target's edge
_NOISY = 0.35  # in σ: with heights this large, normals say no more than the points themselves


class Surface(NamedTuple):
    """What stays fixed in one run, along the target's axes.

    Attributes:
        sag: (M, D) where matching the source with itself would move each cell.
        across, loose: The precision of each cell's plane, and the share (M,) of it that is no plane.
    """

    normals: Array
    sag: Array
    across: Array
    loose: Array


class Memory(NamedTuple):
    surface: Surface
    plain: Matches
    heights: tuple[float, ...]  # the usual distance from the surface, at each iteration so far


@dataclass(frozen=True)
class SurfaceSinkhorn:
    """Counts a residual along the normal where there is a surface, and in every direction where not.

    A soft match on a curved surface lands on its hollow side. Subtracting the source's match with itself
    cancels that, as in the Sinkhorn divergence. It serves turns of a few degrees.

    Attributes:
        sparse: Whether the cells are single points. Between fuller cells, residuals along the surface only
            show the grids.
    """

    sparse: bool

    def match(self, state: State, previous: Matches | None) -> Matches:
        surface = previous.memory.surface if previous else _surface(state)
        plain = _SINKHORN.match(state, previous.memory.plain if previous else None)
        goals = plain.goals - surface.sag
        residuals = goals - state.moved
        heights = np.einsum("ij,ij->i", residuals, surface.normals) ** 2
        along = np.einsum("ij,ij->i", residuals, residuals) - heights
        weights = plain.weights / (1 + along / (_BEYOND * state.sigma) ** 2) ** 2
        some = slice(None, None, len(weights) // 2048 + 1)
        usual = np.sort(heights[some][weights[some] >= 0.5 * (weights @ weights) / (weights.sum() or 1.0)])
        height = max(
            1.48 * np.sqrt(usual[len(usual) // 2]) if len(usual) else state.sigma, 1e-3 * state.sigma
        )
        weights /= (1 + heights / (_OUTLIER * height) ** 2) ** 2
        precision = previous.precision if previous else None
        if precision is None or self.sparse:
            loose = np.maximum(surface.loose, self.sparse * min((height / (_NOISY * state.sigma)) ** 4, 1.0))
            precision = surface.across * (1 - loose)[:, None, None]
            np.einsum("ijj->ij", precision)[:] += loose[:, None]
        memory = Memory(surface, plain, (*(previous.memory.heights if previous else ()), float(height)))
        return Matches(weights, goals, plain.scatter, precision, memory)


def _surface(state: State) -> Surface:
    cells, linear = state.source, state.pose.linear
    itself = state._replace(target=cells, moved=cells.points, sigma=state.sigma / state.pose.scale)
    sag = (_SINKHORN.match(itself, None).goals - cells.points) @ linear.T
    normals, flatness = cells.shape.normals @ (linear.T / state.pose.scale), cells.shape.flatness
    across = np.einsum("ij,ik->ijk", normals * (flatness * flatness)[:, None], normals)
    return Surface(normals, sag, across, np.maximum(1 - 2 * flatness, 0) ** 2)
