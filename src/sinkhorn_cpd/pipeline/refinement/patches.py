"""Compact pieces of the overlap, whose errors count as independent."""

from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...kernels.bvh import pack
from ...kernels.neighbours import nearest

_FEWEST, _MOST, _POINTS = 24, 160, 20  # patches, and points in each between those bounds


class Patches(NamedTuple):
    """The patch of each point (N,), numbered from 0, and each patch's centre (P, D) and weight (P,)."""

    labels: Array
    centres: Array
    masses: Array

    @classmethod
    def of(cls, points: Array, weights: Array) -> "Patches":
        """Split (N, D) points in spatial order into patches of about equal weight."""
        ends = np.cumsum(weights)
        count = int(np.clip(ends[-1] / _POINTS, _FEWEST, _MOST))
        labels = np.minimum((ends - weights / 2) * (count / ends[-1]), count - 1).astype(np.intp)
        # Runs in that order are nearly compact, and one step of k-means makes them so.
        centres = cls._summed(points, weights, labels).centres
        return cls._summed(points, weights, nearest(pack(points), pack(centres), np.inf)[0])

    @classmethod
    def _summed(cls, points: Array, weights: Array, labels: Array) -> "Patches":
        labels, weights = (np.cumsum(np.bincount(labels) > 0) - 1)[labels], weights + 1e-12
        masses = np.bincount(labels, weights)
        return cls(
            labels, np.column_stack([np.bincount(labels, weights * x) / masses for x in points.T]), masses
        )

    def sums(self, rows: Array) -> Array:
        """Return (P, K): the sums of (K, N) values over each patch."""
        return np.column_stack([np.bincount(self.labels, row) for row in rows])

    def products(self, rows: Array) -> Array:
        """Return (P, K, K): the sums of their outer products."""
        order, counts = np.argsort(self.labels.astype(np.int16), kind="stable"), np.bincount(self.labels)
        columns, ends = rows.T.take(order, axis=0), np.cumsum(counts).tolist()
        return np.array([columns[a:b].T.dot(columns[a:b]) for a, b in zip([0, *ends], ends, strict=False)])


class Change(NamedTuple):
    """What moved by itself, in the target's frame.

    Attributes:
        centres, moved: Of the patches (P, D), and whether each did.
        share: Of the overlap.
        doubt: (K, K) what other readings of the change add to the pose's covariance.
        distorted: Whether the rest has errors in common too, which more points would not average out.
    """

    centres: Array
    moved: Array
    share: float
    doubt: Array
    distorted: bool

    def holds(self, points: Array) -> Array:
        """Say which (N, D) points are in a patch that moved."""
        return self.moved[nearest(pack(points), pack(self.centres), np.inf)[0]]
