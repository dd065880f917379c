"""Entropic transport between two small sets, with the whole plan in float32."""

import numpy as np

from ..cloud import Array

_DEEPEST = 60  # exp(-60) is nothing, and smaller numbers would be slow


def squared_distances(first: Array, second: Array) -> Array:
    """Return (M, N) for (M, F) and (N, F) rows of about unit size."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    squares = first @ (-2 * second.T)
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return squares


def gibbs(costs: Array) -> Array:
    """Return exp(-costs)."""
    return np.exp(-np.minimum(costs, _DEEPEST))


def transport(costs: Array, rows: Array, columns: Array, balance: tuple[float, float], sweeps: int) -> Array:
    """Return Sinkhorn's plan for `costs` in units of ε, between the shares `rows` and `columns`.

    `balance` says for each side how far its shares are enforced: 1 in full, and 0 not at all.
    """
    plan, rows, columns = gibbs(costs), rows.astype(np.float32), columns.astype(np.float32)
    left, right = rows, columns
    for _ in range(sweeps):
        left = rows * (plan @ right + 1e-20) ** np.float32(-balance[0])
        right = columns * (left @ plan + 1e-20) ** np.float32(-balance[1])
    plan *= left[:, None]
    plan *= right
    return plan


def barycentres(plan: Array, points: Array) -> tuple[Array, Array]:
    """Return the mean of the points to which each row goes, and that row's share of the plan."""
    masses = plan.sum(axis=1) + 1e-30
    return (plan @ points.astype(np.float32)) / masses[:, None], masses / masses.sum()


def distortion_costs(plan: Array, own: Array, other: Array) -> Array:
    """Return Σ_kl plan_kl (own_ik - other_jl)², the linearised Gromov-Wasserstein cost (Peyré et al. 2016).

    `own` (M, M) and `other` (N, N) are symmetric. Each row's and each column's least cost is taken out.
    """
    plan = plan / plan.sum()
    costs = (own @ plan) @ (-2 * other)
    costs += (own**2 @ plan.sum(axis=1))[:, None]
    costs += other**2 @ plan.sum(axis=0)
    return reduced(costs)


def reduced(costs: Array) -> Array:
    """Take each row's and then each column's least cost out, which changes no balanced plan."""
    costs = costs - costs.min(axis=1, keepdims=True)
    return costs - costs.min(axis=0)
