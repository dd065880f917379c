"""Fit a warp in a basis, under a prior whose stiffness in each band is learnt from the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.fitting import procrustes
from ..protocols import Matches, State
from ..transforms import Linear, Transform
from .bases import Basis
from .equations import System, gram_for, products
from .evidence import Evidence

_RESOLVED = 1.5  # a band joins in once it is this many σ wide
_DOUBT = 0.02  # the degrees of freedom for which a band's first variance counts
# For a source that is seen in part: the width, in radii, above which a band is expected to move it this share
# of the usual; and the degrees of freedom for which that counts.
_WIDE, _LOCAL, _LOCAL_DOUBT = 0.6, 0.15, 3.0
_ROUGH = 180  # features that tell one start from another


class Braces(NamedTuple):
    """Short rods from `tails` to `heads`, whose images are pulled to be `wanted`, all (B, D)."""

    tails: Array
    heads: Array
    wanted: Array
    strength: float


@dataclass(frozen=True, eq=False)
class Deformation:
    """A warp while it is being fitted.

    Attributes:
        coefficients: (K, D) of the basis's first K features. They run ahead of the `settled` ones of the
            last fit, by its momentum.
        rest: (D, D) the similarity from which the strain is counted.
        variances: The present prior variance in each band.
        system: The equations of the last fit.
    """

    basis: Basis
    coefficients: Array
    settled: Array
    rest: Array
    variances: Array
    system: System | None = None

    def apply(self, points: Array) -> Array:
        return products(self.basis.features(points, len(self.coefficients)).T, self.coefficients)

    def uncertainty(self, points: Array) -> Array:
        """Return the posterior variance, along each axis, of where the points go after an isotropic fit."""
        assert self.system is not None
        roots = self.system.spread @ self.basis.features(points, len(self.coefficients))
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
        local: Whether the source is seen only in part. Strain of the whole and wide bends are then unlikely
            beforehand, since they would carry the shape of the seen part over to the rest.
        most: Bands that would bring the features beyond this number are left out.
    """

    basis: Basis
    evidence: Evidence
    momentum: float = 0.7
    learns: bool = True
    scaled: bool = False
    local: bool = False
    most: float = math.inf
    braces: Braces | None = None
    locks: None = None

    @property
    def rough(self) -> "Elastic":
        """A cheaper model, whose fits this one can take further."""
        return replace(self, most=_ROUGH)

    def within(self, bands: int) -> "Elastic":
        """Return the model that bends in this many bands at most."""
        return replace(self, most=self.basis.stops[: 2 + bands][-1])

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        """Each band's first variance, and the degrees of freedom for which it counts."""
        wide = self.local & (np.array(self.basis.widths) > _WIDE * self.basis.radius)
        variances = np.where(wide, _LOCAL**2, 1) * self.basis.variances
        return variances, np.where(wide, _LOCAL_DOUBT, _DOUBT)

    @property
    def for_parts(self) -> "Elastic":
        """The model for a source that is seen in part: what is not seen keeps its shape."""
        bends = len(self.basis.stops) > 2
        return replace(self, local=bends, scaled=bends)

    def lifted(self, pose: Linear) -> Deformation:
        """Return a linear pose as a deformation that is not yet bent."""
        left, scales, right = np.linalg.svd(pose.linear)
        scale = math.exp(np.log(scales).mean())
        coefficients = np.vstack([pose.translation, pose.linear.T])
        variances = self._prior[0] * scale**2
        return Deformation(self.basis, coefficients, coefficients, scale * left @ right, variances)

    def fit(self, state: State, matches: Matches) -> Deformation:
        pose = self.lifted(state.pose) if isinstance(state.pose, Linear) else state.pose
        points, size = state.source.points, len(pose.rest)
        scale = math.sqrt(pose.rest[0] @ pose.rest[0])
        rank = max(self.basis.rank_for(_RESOLVED * state.sigma / scale, self.most), len(pose.coefficients))
        features, start = self.basis.features(points, rank), _padded(pose.coefficients, rank)
        gram, weights = gram_for(pose.system.gram if pose.system else None, points, features, matches)
        pulls, held = matches.goals - state.moved, None
        if matches.precision is not None:
            pulls = np.einsum("nij,nj->ni", matches.precision, pulls)
        force = np.zeros((rank, size))
        for at, goals, strength in self._known(rank):
            force += strength * at @ (goals - at.T @ start)
            held = strength * (at @ at.T) + (0 if held is None else held)
        system = pose.system
        if system is None or gram is not system.gram or matches.precision is None or self.braces:
            stiffness = 1 / pose.variances[self.basis.bands[:rank]]
            system = System.of(gram, self.evidence.strength(state.sigma), stiffness, held)

        rest = self._rest(pose, state, matches)
        mean = np.zeros((rank, size))
        mean[1 : size + 1] = rest.T
        force += system.strength * products(features, pulls * weights[:, None])
        settled = start + system.solve(force - system.stiffness[:, None] * (start - mean))
        learnt = self._learnt(settled - mean, size * system.decided, scale) if self.learns else pose.variances
        fresh = pose.system is None or matches.precision is not None
        ahead = settled if fresh else settled + self.momentum * (settled - _padded(pose.settled, rank))
        return Deformation(self.basis, ahead, settled, rest, learnt, system)

    def _known(self, rank: int) -> Iterator[tuple[Array, Array, float]]:
        """Yield the features, goals and strength of what is known besides the matches."""
        features = self.basis.features
        if (marks := self.evidence.landmarks) is not None:
            yield (
                features(marks.source, rank).astype(np.float64),
                marks.target,
                self.evidence.landmark_strength,
            )
        if self.braces is not None:
            tails, heads, wanted, strength = self.braces
            yield (features(heads, rank) - features(tails, rank)).astype(np.float64), wanted, strength

    def _rest(self, pose: Deformation, state: State, matches: Matches) -> Array:
        """Turning costs nothing: return the rest shape, turned as the source now lies."""
        points, size = state.source.points, len(pose.rest)
        previous = np.eye(size + 1)
        previous[:size, :size] = pose.rest
        turn = procrustes(points, matches.goals, matches.weights, previous, self.scaled)[:size, :size]
        return turn if self.scaled and turn.any() else turn * math.sqrt(pose.rest[0] @ pose.rest[0])

    def _learnt(self, strain: Array, freedom: Array, scale: float) -> Array:
        """Return each band's squared size for each degree of freedom that the data decide."""
        bands, first = self.basis.bands[: len(strain)], self._prior[0] * scale**2
        doubt = self._prior[1]
        squares = np.bincount(bands, np.einsum("ij,ij->i", strain, strain), len(first))
        variances = (squares + doubt * first) / (np.bincount(bands, freedom, len(first)) + doubt)
        variances[:2] = first[:2]
        return variances


def _padded(coefficients: Array, rank: int) -> Array:
    missing = rank - len(coefficients)
    return np.vstack([coefficients, np.zeros((missing, coefficients.shape[1]))]) if missing else coefficients
