"""Matchers whose mixture sits on the target, so that one pass over the pairs is a whole E-step."""

import math
from dataclasses import dataclass

import numpy as np

from ..cloud import Array
from ..kernels.shaped import FLATTENED, ROUND
from ..protocols import Matches, State

_FLOOR = 1e-12  # keeps the share of a point with nothing in reach finite


@dataclass(frozen=True)
class Filtered:
    """Each source point is shared among the target's Gaussians and a uniform term.

    Attributes:
        outliers: The prior share w of source points that come from the uniform term.
        volume: The room over which they spread.
        reach: In σ.
        planes: Measure each residual across the mean plane of its targets.
    """

    outliers: float = 0.0
    volume: float = 1.0
    reach: float = 4.0
    planes: bool = False

    def shares(self, state: State, sums: Array) -> Array:
        """Return the weight of each source cell that the Gaussians explain, from their sums."""
        peak = (2 * math.pi * state.sigma**2) ** (state.moved.shape[1] / 2)
        uniform = self.outliers / (1 - self.outliers) * peak * state.target.weights.sum() / self.volume
        return state.source.weights * sums / (sums + max(uniform, _FLOOR))

    def span(self, state: State) -> float:
        return state.sigma * math.sqrt(self.reach**2 + 3 * max(state.moved.shape[1] - 3, 0))

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, target, precision = state.backend, state.target, None
        clouds = backend.load(state.moved), target.on(backend)
        if self.planes:
            sums, offsets, squares, precision = backend.shaped_sums(
                *clouds, target.weights, target.shape.normals, ROUND, state.sigma, self.span(state)
            )
            goals, variances = state.moved + offsets, squares - np.einsum("ij,ij->i", offsets, offsets)
        else:
            sums, goals, variances = backend.moments(*clouds, target.weights, state.sigma, self.span(state))
        weights = self.shares(state, sums)
        return Matches(weights, goals, weights @ variances / (weights.sum() or 1.0), precision)


class _Anisotropic(Matches):
    """Matches whose residuals and `scatter` are measured in their own metric."""

    def variance(self, moved: Array) -> float:
        gaps = self.goals - moved
        squares = np.einsum("ij,ij->i", np.einsum("ijk,ik->ij", self.precision, gaps), gaps)  # type: ignore[arg-type]
        return max(self.weights @ squares / self.weights.sum() + self.scatter, 0.0) / moved.shape[1]


@dataclass(frozen=True)
class Flattened(Filtered):
    """Gaussians have the precision (α n nᵀ + I) / σ², with α = `flattening` on a plane, 0 in a volume."""

    flattening: float = 10.0

    def match(self, state: State, previous: Matches | None) -> Matches:
        backend, target = state.backend, state.target
        if previous is None:
            # The paper's sigmoid of the surface variation, which is 1 / D where no direction stands out.
            flatness = target.shape.flatness.clip(0, 1 - 1e-6)
            alphas = self.flattening * np.tanh(0.2 * flatness / (1 - flatness))
            components = target.weights * np.sqrt(1 + alphas), target.shape.normals * np.sqrt(alphas)[:, None]
        else:
            components = previous.memory
        sums, pulls, squares, precision = backend.shaped_sums(
            backend.load(state.moved),
            target.on(backend),
            *components,
            FLATTENED,
            state.sigma,
            self.span(state),
        )
        precision += np.eye(pulls.shape[1])
        offsets = np.linalg.solve(precision, pulls[..., None])[..., 0]
        weights = self.shares(state, sums)
        scatter = weights @ (squares - np.einsum("ij,ij->i", offsets, pulls)) / (weights.sum() or 1.0)
        return _Anisotropic(weights, state.moved + offsets, scatter, precision, components)
