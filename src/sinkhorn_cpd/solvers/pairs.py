"""Rows that are already paired, and the fits that every solver of them is made of."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.pyramid import sample_rows
from ..kernels.fitting import move
from ..kernels.pairs import square_residuals
from ..losses import LOSSES, Loss
from ..protocols import Matches
from ..transforms import Linear

MOST_EVIDENCE = 30_000  # a graph of this many pairs takes 110 MB
_SETTLED = 1e-3  # in bounds


class Estimate(NamedTuple):
    """A pose, and whether its solver stopped by itself."""

    pose: Linear
    converged: bool = True


@dataclass(frozen=True, eq=False)
class Pairs:
    """Source row i belongs to target row i, unless it is an outlier. Both are in the working frames.

    Attributes:
        source, target: (N, D).
        weights: (N,) positive.
        kind: "rigid", "similarity" or "affine".
        model: Solves the weighted fit, with the caller's locks.
        start: Every fit keeps its handedness, and the rotation that the data leave open.
        precision: (N, D, D) projections, if some targets are lines or planes.
        radius: The size of the true pairs, as far as it is known.
        guessed: Whether `start` is the caller's guess.
    """

    source: Array
    target: Array
    weights: Array
    kind: str
    model: Any
    start: Linear
    seed: int = 0
    precision: Array | None = None
    radius: float = 1.0
    guessed: bool = False

    def __len__(self) -> int:
        return len(self.source)

    @property
    def dimension(self) -> int:
        return self.source.shape[1]

    @property
    def freedom(self) -> int:
        """The model's number of parameters."""
        size = self.dimension * (self.dimension + 1)
        return size if self.kind == "affine" else size // 2 + (self.kind == "similarity")

    @property
    def equations(self) -> int:
        """The number of equations that the pairs with a weight give."""
        if self.precision is not None:
            return round(np.einsum("ijj->", self.precision))
        return int(np.count_nonzero(self.weights)) * self.dimension

    @property
    def fewest(self) -> int:
        """The number of pairs that fix a pose."""
        return self.dimension + (self.kind == "affine")

    def only(self, rows: Array | slice) -> "Pairs":
        if isinstance(rows, slice):
            return self
        precision = None if self.precision is None else self.precision[rows]
        source, target = self.source.take(rows, axis=0), self.target.take(rows, axis=0)
        return replace(self, source=source, target=target, weights=self.weights[rows], precision=precision)

    def sample(self, most: int) -> "Pairs":
        return self.only(sample_rows(len(self), most))

    @cached_property
    def evidence(self) -> "Pairs":
        """The pairs on which a consensus is sought and judged."""
        return self.sample(MOST_EVIDENCE).distinct()

    def distinct(self) -> "Pairs":
        """Return the pairs without repeated rows, which would agree with each other under any pose."""
        mixer = np.sqrt(np.arange(2.0, 2 + 2 * self.dimension) + np.pi).reshape(2, -1)
        keys = self.source @ mixer[0] + self.target @ mixer[1]
        ranked = np.sort(keys)
        if (ranked[1:] != ranked[:-1]).all():
            return self
        return self.only(np.sort(np.unique(keys, return_index=True)[1]))

    def mirrored(self) -> "Pairs":
        """Return the same pairs, to be fitted with the other handedness."""
        matrix = self.start.matrix.copy()
        matrix[:, 0] *= -1
        return replace(self, start=Linear(matrix))

    def squares(self, pose: Linear) -> Array:
        """Return each pair's squared residual."""
        if self.precision is None:
            return square_residuals(self.source, self.target, pose.matrix)
        across = np.einsum("ijk,ik->ij", self.precision, move(self.source, pose.matrix) - self.target)
        return np.einsum("ij,ij->i", across, across)

    def fit(self, shares: Array | None = None, pose: Linear | None = None) -> Linear:
        """Return the least-squares pose with each weight times its share, or `pose` if all shares are 0."""
        weights, pose = self.weights if shares is None else self.weights * shares, pose or self.start
        return self.model.solve(self.source, Matches(weights, self.target), pose) if weights.any() else pose

    def reweighted(
        self, pose: Linear, bound: float, loss: Loss = LOSSES["truncated"], rounds: int = 50
    ) -> Estimate:
        """Descend a robust loss from `pose` by reweighted least squares."""
        for _ in range(rounds):
            last, pose = pose, self.fit(loss(self.squares(pose) / bound**2), pose)
            if abs(pose.matrix - last.matrix).max() < _SETTLED * bound:
                return Estimate(pose)
        return Estimate(pose, False)
