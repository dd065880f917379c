"""The normal equations of a warp's coefficients. Summing and factoring them is a fit's main cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..cloud import Array
from ..kernels.pool import each
from ..protocols import Matches

_DAMPING = 2e-6  # covers the rounding of a Gram matrix summed in float32
_HEAVIER, _STALE = 1.4, 0.12  # an old Gram matrix serves weights up to this much heavier, and this far off
_BLOCK = 1024  # points summed at once. It is fixed, so that the sum does not depend on the threads.


class Gram(NamedTuple):
    """Σ w f fᵀ over the features f of `points`, or Σ w P ⊗ f fᵀ, with the weights w summing to 1."""

    points: Array
    weights: Array
    precision: Array | None
    matrix: Array


def gram_for(old: Gram | None, points: Array, features: Array, matches: Matches) -> tuple[Gram, Array]:
    """Return the `old` Gram matrix if it still serves, or else a new one, and the weights to pull with."""
    weights, precision = matches.weights / matches.weights.sum(), matches.precision
    axes, rank = 1 if precision is None else points.shape[1], len(features)
    if (
        old is not None
        and (old.points is points and old.precision is precision and len(old.matrix) == axes * rank)
        and (precision is not None or abs(weights - old.weights).sum() < _STALE)
    ):
        return old, np.minimum(weights, _HEAVIER * old.weights)
    weights = np.where(weights > 1e-12, weights, 0)
    if precision is None:
        return Gram(points, weights, None, _squares(features, weights)), weights
    blocks = np.empty((axes, rank, axes, rank))
    for i in range(axes):
        blocks[i, :, i] = _squares(features, weights * precision[:, i, i])
        for j in range(i):
            # P's mixed entries may be negative, but not its value along the diagonal of two axes.
            diagonal = precision[:, i, i] + precision[:, j, j] + 2 * precision[:, i, j]
            mixed = _squares(features, weights * diagonal.clip(0)) - blocks[i, :, i] - blocks[j, :, j]
            blocks[i, :, j] = blocks[j, :, i] = mixed / 2
    return Gram(points, weights, precision, blocks.reshape(axes * rank, -1)), weights


def _squares(features: Array, weights: Array) -> Array:
    roots = np.sqrt(weights).astype(np.float32)

    def part(start: int) -> Array:
        scaled = features[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        return scaled @ scaled.T

    first, *others = each(part, range(0, len(roots), _BLOCK), features.size * len(features) / 20)
    return sum(others, first.astype(np.float64))


def products(table: Array, columns: Array) -> Array:
    """Return a float32 `table` times a few `columns`. BLAS is twice as quick with one at a time."""
    if table.size < 100_000:
        return (table @ columns.astype(np.float32)).astype(np.float64)
    return np.stack([table @ row for row in columns.T.astype(np.float32, order="C")], 1, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class System:
    """The Cholesky factor `lower` of `strength` × the Gram matrix, plus landmarks, plus `stiffness`."""

    gram: Gram
    strength: float
    stiffness: Array
    lower: Array

    @classmethod
    def of(cls, gram: Gram, strength: float, stiffness: Array, landmarks: Array | None) -> "System":
        matrix, axes = strength * gram.matrix, len(gram.matrix) // len(stiffness)
        if landmarks is not None:
            matrix += np.kron(np.eye(axes), landmarks)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal *= 1 + _DAMPING
        diagonal += np.tile(stiffness, axes)
        for damping in 10.0 ** np.arange(-5, 3):
            lower, failed = lapack.dpotrf(matrix.T, lower=True)
            if not failed:
                break
            diagonal *= 1 + damping
        return cls(gram, strength, stiffness, lower)

    def solve(self, force: Array) -> Array:
        """Return the (K, D) step that balances a (K, D) force."""
        if len(self.lower) == len(force):
            return lapack.dpotrs(self.lower, force, lower=True)[0]
        return lapack.dpotrs(self.lower, force.T.ravel(), lower=True)[0].reshape(-1, len(force)).T

    @cached_property
    def spread(self) -> Array:
        """A float32 root R of the coefficients' posterior covariance RᵀR."""
        return lapack.strtri(self.lower.astype(np.float32), lower=True, overwrite_c=True)[0]

    @cached_property
    def decided(self) -> Array:
        """(K,) from 0 to 1: how far the data rather than the prior decide each coefficient."""
        unknown = np.einsum("ij,ij->j", self.spread, self.spread).reshape(-1, len(self.stiffness))
        return (1 - self.stiffness * unknown.mean(axis=0)).clip(0)
