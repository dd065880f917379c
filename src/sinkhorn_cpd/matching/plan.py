"""The transport plan between two aligned clouds, as a sparse array."""

from typing import Any

import numpy as np

from ..cloud import Array
from ..geometry.appearance import feature_weights

_REACH = 7.0  # in σ: a lone pair further apart would carry under 0.0003 of a point's mass
_WIDTHS = 0.05, 0.6  # in spacings: the least and the largest σ by default
_PROBES, _BLOCK = 5000, 100_000
_SWEEPS = 30  # each takes the scalings four times nearer to their limit


def transport_plan(
    moved: Array, target: Array, features: tuple[Array, Array] | None, sigma: float | None, neighbours: int
) -> Any:
    """Solve unbalanced entropic transport among each point's nearest `neighbours`; see `Result.plan`.

    Points that are not finite get no mass. `features` are (N, C) and (M, C), with NaN where there are none.
    """
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    shape = len(moved), len(target)
    usable = [np.flatnonzero(np.isfinite(points).all(axis=1)) for points in (moved, target)]
    own, other = (
        KDTree(p[rows], balanced_tree=False) for p, rows in zip((moved, target), usable, strict=True)
    )
    probes = slice(None, None, own.n // _PROBES + 1)
    distances, near = other.query(own.data[probes])
    if sigma is None:
        spacing = max(_spacing(own), _spacing(other))
        sigma = float(np.clip(np.median(distances), *(spacing * np.array(_WIDTHS))))
    (i, j), (m, n) = (_near(*trees, neighbours, _REACH * sigma) for trees in ((own, other), (other, own)))
    pairs = usable[0][np.concatenate([i, n])], usable[1][np.concatenate([j, m])]
    plan = csr_array((np.ones(len(pairs[0])), pairs), shape)
    rows, columns = np.repeat(np.arange(shape[0]), np.diff(plan.indptr)), plan.indices
    costs = sum(((a[rows] - b[columns]) / sigma) ** 2 for a, b in zip(moved.T, target.T, strict=True))
    if features:
        close = distances <= _REACH * sigma
        weights, offsets = feature_weights(
            features[0][usable[0][probes][close]], features[1][usable[1][near[close]]]
        )
        for weight, a, b in zip(weights, (features[0] + offsets).T, features[1].T, strict=True):
            costs += weight * np.nan_to_num(a[rows] - b[columns]) ** 2
    plan.data, sent, taken = np.exp(-costs / 2), np.ones(shape[0]), np.ones(shape[1])
    for _ in range(_SWEEPS):
        sent = np.maximum(plan @ taken, 1e-200) ** -0.5
        taken = np.maximum(sent @ plan, 1e-200) ** -0.5
    plan.data *= sent[rows] * taken[columns]
    return plan


def _spacing(tree: Any) -> float:
    """Return the usual distance to the second nearest point, which a cloud given twice still has."""
    distances = tree.query(tree.data[:: tree.n // _PROBES + 1], [3])[0]
    distances = distances[(distances > 0) & np.isfinite(distances)]
    return float(np.median(distances)) if len(distances) else 1e-6 * float((tree.maxes - tree.mins).max())


def _near(queries: Any, references: Any, count: int, reach: float) -> tuple[Array, Array]:
    found = []
    for start in range(0, queries.n, _BLOCK):
        block = queries.data[start : start + _BLOCK]
        near = references.query(block, range(1, min(count, references.n) + 1), distance_upper_bound=reach)[1]
        there = near < references.n
        found.append(np.array([start + np.nonzero(there)[0], near[there]], np.int32))
    rows, partners = np.hstack(found)
    return rows, partners
