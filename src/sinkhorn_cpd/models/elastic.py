"""Fit a warp in a basis, under a prior whose stiffness in each band is learnt from the data."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..cloud import Array
from ..kernels.fitting import procrustes
from ..seam import Matches, State
from ..transforms import Linear, Transform
from .bases import Basis
from .evidence import Evidence

_RESOLVED = 1.5  # a band joins in once it is this many σ wide
_DOUBT = 0.02  # the degrees of freedom for which a band's first variance counts
_DAMPING = 2e-6  # covers the rounding of a Gram matrix summed in float32
_HEAVIER, _STALE = 1.4, 0.12  # an old Gram matrix serves weights up to this much heavier, and this far off


class Gram(NamedTuple):
    """Σ w f fᵀ over the features f of `points`, or Σ w P ⊗ f fᵀ, with the weights w summing to 1."""

    points: Array
    weights: Array
    precision: Array | None
    matrix: Array


@dataclass(frozen=True, eq=False)
class Deformation:
    """A warp while it is being fitted.

    Attributes:
        coefficients: (K, D) of the basis's first K features. They run ahead of the `settled` ones of the
            last fit, by its momentum.
        rest: (D, D) the similarity from which the strain is counted.
        variances: The present prior variance in each band.
        spread: (K, K) a root R of the coefficients' posterior covariance RᵀR, after an isotropic fit.
    """

    basis: Basis
    coefficients: Array
    settled: Array
    rest: Array
    variances: Array
    gram: Gram | None = None
    spread: Array | None = None

    def apply(self, points: Array) -> Array:
        features = self.basis.features(points, len(self.coefficients))
        return (features.T @ self.coefficients.astype(np.float32)).astype(np.float64)

    def uncertainty(self, points: Array) -> Array:
        """Return the posterior variance, along each axis, of where the points go."""
        if self.spread is None:
            return np.zeros(len(points))
        roots = self.spread.astype(np.float32) @ self.basis.features(points, len(self.spread))
        return np.einsum("ij,ij->j", roots, roots, dtype=np.float64)

    @property
    def transform(self) -> Transform:
        return self.basis.transform(self.settled)

    @property
    def energy(self) -> float:
        """How unlikely the warp was beforehand: half its squared size under the first prior."""
        strain = self.settled.copy()
        strain[1 : len(self.rest) + 1] -= self.rest.T
        variances = np.array(self.basis.variances)[self.basis.bands[: len(strain)]] * (
            self.rest[0] @ self.rest[0]
        )
        return 0.5 * float((strain**2).sum(axis=1) @ (1 / variances))


@dataclass(frozen=True, eq=False)
class Elastic:
    """The `Model` of affine maps, Gaussian warps and thin-plate splines.

    Attributes:
        momentum: Matches follow a slide along a surface only slowly, so each fit carries on this share of
            the last step (Nesterov's method).
        learns: Whether each band's variance follows the data (MacKay's evidence updates).
        scaled: Whether growing costs nothing, as turning does.
    """

    basis: Basis
    evidence: Evidence
    momentum: float = 0.7
    learns: bool = True
    scaled: bool = False
    locks: None = None

    def lifted(self, pose: Linear) -> Deformation:
        """Return a linear pose as a deformation that is not yet bent."""
        left, scales, right = np.linalg.svd(pose.linear)
        scale = math.exp(np.log(scales).mean())
        coefficients = np.vstack([pose.translation, pose.linear.T])
        variances = np.array(self.basis.variances) * scale**2
        return Deformation(self.basis, coefficients, coefficients, scale * left @ right, variances)

    def fit(self, state: State, matches: Matches) -> Deformation:
        pose = self.lifted(state.pose) if isinstance(state.pose, Linear) else state.pose
        points, size = state.source.points, len(pose.rest)
        scale = math.sqrt(pose.rest[0] @ pose.rest[0])
        rank = max(self.basis.rank_for(_RESOLVED * state.sigma / scale), len(pose.coefficients))
        features, start = self.basis.features(points, rank), _padded(pose.coefficients, rank)
        gram, weights = _gram(pose.gram, points, features, matches)
        pulls = matches.goals - state.moved
        if matches.precision is not None:
            pulls = np.einsum("nij,nj->ni", matches.precision, pulls)
        strength = self.evidence.strength(state.sigma)
        force = strength * (features @ (pulls * weights[:, None]).astype(np.float32)).astype(np.float64)
        matrix, axes = strength * gram.matrix, len(gram.matrix) // rank
        if (marks := self.evidence.landmarks) is not None:
            at = self.basis.features(marks.source, rank).astype(np.float64)
            force += self.evidence.landmark_strength * at @ (marks.target - at.T @ start)
            matrix += np.kron(np.eye(axes), self.evidence.landmark_strength * at @ at.T)

        rest = self._rest(pose, state, matches)
        mean = np.zeros((rank, size))
        mean[1 : size + 1] = rest.T
        stiffness = 1 / pose.variances[self.basis.bands[:rank]]
        force -= stiffness[:, None] * (start - mean)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal *= 1 + _DAMPING
        diagonal += np.tile(stiffness, axes)
        spread = _inverse_root(matrix)
        force = force if axes == 1 else force.T.ravel()
        step = spread.T @ (spread @ force)
        settled = start + (step if axes == 1 else step.reshape(size, rank).T)

        variances = pose.variances
        if self.learns:
            unknown = np.einsum("ij,ij->j", spread, spread).reshape(axes, rank).mean(axis=0)
            variances = self._learnt(settled - mean, size * (1 - stiffness * unknown), scale)
        fresh = pose.gram is None or matches.precision is not None
        ahead = settled if fresh else settled + self.momentum * (settled - _padded(pose.settled, rank))
        return Deformation(self.basis, ahead, settled, rest, variances, gram, spread if axes == 1 else None)

    def _rest(self, pose: Deformation, state: State, matches: Matches) -> Array:
        """Turning costs nothing: return the rest shape, turned as the source now lies."""
        points, size = state.source.points, len(pose.rest)
        previous = np.eye(size + 1)
        previous[:size, :size] = pose.rest
        turn = procrustes(points, matches.goals, matches.weights, previous, self.scaled)[:size, :size]
        return turn if self.scaled and turn.any() else turn * math.sqrt(pose.rest[0] @ pose.rest[0])

    def _learnt(self, strain: Array, freedom: Array, scale: float) -> Array:
        """Return each band's squared size for each degree of freedom that the data decide."""
        bands, first = self.basis.bands[: len(strain)], np.array(self.basis.variances) * scale**2
        squares = np.bincount(bands, np.einsum("ij,ij->i", strain, strain), len(first))
        variances = (squares + _DOUBT * first) / (np.bincount(bands, freedom.clip(0), len(first)) + _DOUBT)
        variances[:2] = first[:2]
        return variances


def _gram(old: Gram | None, points: Array, features: Array, matches: Matches) -> tuple[Gram, Array]:
    """Return a Gram matrix and the weights to pull with. Summing it is the main cost, so it is reused."""
    weights, precision = matches.weights / matches.weights.sum(), matches.precision
    axes, rank = 1 if precision is None else points.shape[1], len(features)
    if (
        old is not None
        and (old.points is points and old.precision is precision and len(old.matrix) == axes * rank)
        and abs(weights - old.weights).sum() < _STALE
    ):
        return old, np.minimum(weights, _HEAVIER * old.weights)
    weights = np.where(weights > 1e-12, weights, 0)
    if precision is None:
        scaled = features * np.sqrt(weights).astype(np.float32)
        matrix = (scaled @ scaled.T).astype(np.float64)
    else:
        blocks = np.empty((axes, rank, axes, rank))
        for i, j in zip(*np.triu_indices(axes), strict=True):
            scaled = features * (weights * precision[:, i, j]).astype(np.float32)
            blocks[i, :, j] = blocks[j, :, i] = scaled @ features.T
        matrix = blocks.reshape(axes * rank, -1)
    return Gram(points, weights, precision, matrix), weights


def _inverse_root(matrix: Array) -> Array:
    """Return the lower triangle R with RᵀR the inverse of `matrix`, damped further if rounding demands it."""
    for damping in 10.0 ** np.arange(-5, 3):
        lower, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            break
        matrix[np.diag_indices(len(matrix))] *= 1 + damping
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


def _padded(coefficients: Array, rank: int) -> Array:
    missing = rank - len(coefficients)
    return np.vstack([coefficients, np.zeros((missing, coefficients.shape[1]))]) if missing else coefficients
