"""How well two clouds' slopes correlate, against what unrelated features of the same grain would give.

Slopes are tested, so a common trend counts for little. Neighbouring cells are not independent: their
effective number comes from each cloud's own autocorrelation (Clifford, Richardson and Hémon 1989), and so
smooth features have little to say, however many points carry them.
"""

from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ...refinement.appearance.descent import Term
from ...refinement.appearance.pairs import Pairs

SMEAR = 4.0  # cells that the smoothing alone makes count as one
_PROBES = 200  # cells among which the autocorrelation is measured
_LAGS = np.array([0.01, 1.3, 2.3, 3.5, 6.0, 10.0, 18.0]) ** 2  # in cells: the borders of its bins
# Bins of distance miss the part of a slope's autocorrelation that depends on the direction. For isotropic
# features, the variance is so many times larger: of all slopes, and of those along one motion.
_DIRECTED = 2.0, 1.5
_FAINT = 2.0  # of the mean channel's variance: fainter ones are mostly noise, and are not lifted


class Tested(NamedTuple):
    """Correlations, and the effective number of independent samples behind each."""

    correlations: Array
    counts: Array

    def gains(self, fitted: int = 1) -> Array:
        """Return the log likelihood ratios against no correlation, after so many parameters were `fitted`."""
        return -np.maximum(self.counts - fitted, 0.0) * np.log1p(-(self.correlations**2)) / 2


def impartial(pairs: Pairs, scaled: bool) -> Term:
    """Even out the channels by their slopes. Weights from the gaps would favour those that agree by luck."""
    spreads = np.sqrt(pairs.source.values.var(axis=1) + pairs.target.values.var(axis=1))
    both = np.concatenate(pairs.slopes, axis=2)[0] * np.sqrt(pairs.shares[0]) * spreads[:, None, None]
    scatter = np.einsum("cdn,edn->ce", both, both)
    ridge = (_FAINT * scatter.trace() / len(scatter) + 1e-300) * np.eye(len(scatter))
    even = np.linalg.inv(np.linalg.cholesky(scatter + ridge)) * spreads
    own, other = (np.tensordot(even, slopes[0], 1)[None] for slopes in pairs.slopes)
    return Term.of(pairs, own, other, 0 * pairs.gaps, 1.0, scaled)


def tested(pairs: Pairs, term: Term, motions: Array) -> Tested:
    """Test all slopes, and then those along each of the `motions` (K, F)."""
    dimension, rows = pairs.points.shape[1], np.flatnonzero(pairs.trust[0] > 0.05)
    trust, sides = pairs.trust[0, rows], []
    for jacobian in term.own[0].take(rows, axis=2), term.other[0].take(rows, axis=2):
        squares = np.einsum("dcn,dcn->n", jacobian[:dimension], jacobian[:dimension])
        jacobian *= np.sqrt(trust / (squares + squares.mean() + 1e-300))  # or a few edges would be everything
        along = np.tensordot(motions.T, jacobian, 1)
        sides.append(np.concatenate([jacobian[:dimension], along]).reshape(-1, len(rows)))
    own, other = sides
    channels = term.own.shape[2]
    groups = np.maximum(np.arange(len(own)) // channels - dimension + 1, 0)
    members = (groups == np.arange(groups[-1] + 1)[:, None]) * 1.0
    energies = members @ own**2, members @ other**2
    norms = energies[0].mean(axis=1) * energies[1].mean(axis=1) + 1e-300
    correlations = (members @ (own * other).mean(axis=1) / np.sqrt(norms)).clip(0, 0.999)
    probes = np.linspace(0, len(rows) - 1, min(len(rows), _PROBES)).astype(np.intp)
    places = pairs.points[0][:, rows[probes]] / pairs.target.size
    alone = (own @ own.T) * (other @ other.T) / len(rows) ** 3
    shared = _shared_autocovariance(places, own[:, probes], other[:, probes])
    alone, shared = (np.einsum("gi,ij,gj->g", members, part, members) for part in (alone, shared))
    # Features that vary in the same places agree by chance more often than if they were spread evenly.
    bunching = np.maximum((energies[0] * energies[1]).mean(axis=1) / norms, 1.0)
    directed = np.r_[_DIRECTED[0], np.full(motions.shape[1], _DIRECTED[1])]
    variances = np.maximum(directed * (alone + shared), alone * max(SMEAR / pairs.stride, 1.0))
    return Tested(correlations, norms / (bunching * variances + 1e-300))


def _shared_autocovariance(places: Array, own: Array, other: Array) -> Array:
    """Return (F, F): what distinct cells add to the covariance of two unrelated fields' mean products."""
    places = (places - places.mean(axis=1, keepdims=True)).astype(np.float32)
    lengths = (places * places).sum(axis=0)
    squares = lengths[:, None] + lengths - 2 * places.T @ places
    both, size, probes = np.vstack([own, other]).astype(np.float32), len(own), own.shape[1]
    total, inside = np.zeros((size, size)), squares < _LAGS[0]
    for border in *_LAGS[1:], np.inf:
        within = squares < border
        ring, inside = (within ^ inside).astype(np.float32), within
        if pairs := ring.sum():
            sums = both @ ring @ both.T
            total += sums[:size, :size] * sums[size:, size:] / (pairs * probes**2)
    return total
