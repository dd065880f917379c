"""The published warp of CPD and BCPD: displacements drawn from a Gaussian process, N(0, G / λ).

G_mn = exp(-|y_m - y_n|² / 2β²) is factored as ΦᵀΦ by a pivoted Cholesky decomposition. The displacements are
then Φᵀc with c ~ N(0, I / λ), and the papers' M × M systems become K × K ones with the same solution.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..cloud import Array
from ..kernels.fitting import procrustes
from ..kernels.radial import gaussians
from ..protocols import Matches, State
from ..transforms import Linear
from ..transforms.radial import GaussianWarp
from .evidence import Evidence

_EXACT = 1e-10  # the largest entry of G - ΦᵀΦ; the Gaussians themselves are good to 1e-12
_MOST = 1000  # control points: a fit costs their square for each source point
_LEAST_SCALE = 1e-3  # BCPD's scale falls toward 0 where nothing fits


class Process:
    """The factor Φ of a Gaussian kernel `width` wide, for the (M, D) `points` once `frame` has moved them."""

    def __init__(self, points: Array, frame: Linear, width: float) -> None:
        points = frame.apply(points)
        rows, left = np.empty((min(_MOST, len(points)), len(points))), np.ones(len(points))
        pivots: list[int] = []
        while (rank := len(pivots)) < len(rows) and left[pivot := int(left.argmax())] > _EXACT:
            row = gaussians(points, points[[pivot]], np.array([width]))[0] - rows[:rank, pivot] @ rows[:rank]
            rows[rank] = row / np.sqrt(left[pivot])
            left -= rows[rank] ** 2
            left[pivot] = 0
            pivots.append(pivot)
        self.frame, self.controls, self.widths = frame, points[pivots], np.full(len(pivots), width)
        self.box = np.array([points.min(axis=0), points.max(axis=0)])
        self._upper = rows[: len(pivots), pivots]
        self._kept: dict[int, tuple[Array, Array]] = {}

    def features(self, points: Array) -> Array:
        """Return Φ (K, N). Those of the last two arrays are kept: a level's points, and the landmarks."""
        if (entry := self._kept.pop(id(points), None)) is None:
            entry = points, self._solved(gaussians(self.frame.apply(points), self.controls, self.widths), "T")
        self._kept = dict([*list(self._kept.items())[-1:], (id(points), entry)])
        return entry[1]

    def warp(self, amounts: Array) -> GaussianWarp:
        weights, still = self._solved(amounts, "N"), Linear.identity(self.frame.dimension)
        return GaussianWarp(self.frame, self.box, still, self.controls, weights, self.widths)

    def _solved(self, values: Array, transposed: Any) -> Array:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._upper, values, transposed, check_finite=False)


@dataclass(frozen=True, eq=False)
class Drift:
    """y -> similarity(y + Φᵀc) while it is being fitted.

    Attributes:
        amounts: (K, D) c.
        root: (K, K) R, such that RᵀR is the posterior covariance of each column of c.
        scatter: BCPD's mean squared uncertainty of the moved points, which adds to σ².
    """

    process: Process
    amounts: Array
    similarity: Linear
    root: Array = field(repr=False)
    scatter: float = 0.0

    def displaced(self, points: Array) -> Array:
        return self.process.frame.apply(points) + self.process.features(points).T @ self.amounts

    def apply(self, points: Array) -> Array:
        return self.similarity.apply(self.displaced(points))

    def uncertainty(self, points: Array) -> Array:
        """Return the posterior variance, along each axis, of where the points go."""
        roots = self.root @ self.process.features(points)
        return self.similarity.scale**2 * np.einsum("ij,ij->j", roots, roots)

    @property
    def transform(self) -> Any:
        return self.similarity @ self.process.warp(self.amounts)


@dataclass(frozen=True, eq=False)
class Coherent:
    """The `Model`: CPD's M-step (Myronenko and Song 2010), or if `scaled` BCPD's updates (Hirose 2021).

    Its matches must be shares of the target's weight, as a `Mixture` gives them.

    Attributes:
        stiffness: λ, in the working unit.
        evidence: Only its landmarks count.
    """

    process: Process
    stiffness: float
    evidence: Evidence
    scaled: bool

    def fit(self, state: State, matches: Matches) -> Drift:
        process, size = self.process, state.moved.shape[1]
        similarity = state.pose.similarity if isinstance(state.pose, Drift) else Linear.identity(size)
        observed = [(state.source.points, matches.goals, matches.weights * state.target.weights.sum())]
        if (marks := self.evidence.landmarks) is not None:
            count = self.evidence.landmark_strength * state.sigma**2
            observed.append((marks.source, marks.target, np.full(len(marks.source), count)))
        gram, force, back = np.zeros((len(process.controls),) * 2), 0.0, similarity.inverse()
        for points, targets, counts in observed:
            roots = np.sqrt(counts) * (similarity.scale / state.sigma)
            weighted = process.features(points) * roots
            gram += weighted @ weighted.T
            force += weighted @ ((back.apply(targets) - process.frame.apply(points)) * roots[:, None])
        # Rounding in the matches' part must not outweigh the prior's.
        gram[np.diag_indices_from(gram)] += max(self.stiffness, 1e-14 * np.trace(gram))
        root = _inverse_root(gram)
        drift = Drift(process, root.T @ (root @ force), similarity, root)
        return _with_similarity(drift, observed) if self.scaled else drift


def _inverse_root(matrix: Array) -> Array:
    from scipy.linalg.lapack import dtrtri

    return dtrtri(np.linalg.cholesky(matrix), lower=1)[0]


def _with_similarity(drift: Drift, observed: list[tuple[Array, Array, Array]]) -> Drift:
    """Add the weighted Procrustes fit, with the displacements' variance added to the source's spread."""
    parts = [(drift.displaced(points), drift.uncertainty(points), *rest) for points, *rest in observed]
    points, variances, targets, counts = map(np.concatenate, zip(*parts, strict=True))
    shares, last = counts / counts.sum(), drift.similarity
    unscaled = Linear.from_parts(last.linear / last.scale, last.translation)
    rotation = procrustes(points, targets, shares, unscaled.matrix, False)[:-1, :-1]
    own, other = points - shares @ points, targets - shares @ targets
    doubt = points.shape[1] * (shares @ variances) / last.scale**2
    spread = shares @ np.einsum("ij,ij->i", own, own) + doubt
    scale = max(shares @ np.einsum("ij,ij->i", own @ rotation.T, other) / (spread or 1.0), _LEAST_SCALE)
    similarity = Linear.from_parts(scale * rotation, shares @ targets - scale * rotation @ (shares @ points))
    return replace(drift, similarity=similarity, scatter=scale**2 * doubt)
