"""The cheapest one-to-one assignment among a few candidates for each row (Bertsekas's auction)."""

import numpy as np

from ..cloud import Array
from .jit import kernel

_BIDS = 120  # for each row, over all rounds: a row with no partner left would bid for ever


def assignment(candidates: Array, costs: Array, precision: float) -> Array:
    """Return a column for each of N rows, or -1, given (N, K) `candidates` among N columns and their `costs`.

    If the candidates allow a full assignment, its mean cost is within `precision` of the least.
    """
    count = len(candidates)
    candidates, costs = candidates.astype(np.int64), costs.astype(np.float64)
    prices, best, budget = np.zeros(count), np.full(count, -1), _BIDS * count
    step = max(float(costs.max()) / 2, precision)
    while True:
        owners, waiting = np.full(count, -1), np.arange(count)
        budget = _bid(candidates, costs, step, prices, owners, waiting, budget)
        if budget or best.max() < 0:
            best = np.full(count, -1)
            best[owners[owners >= 0]] = np.flatnonzero(owners >= 0)
        if not budget or step <= precision:
            return best
        step = max(step / 5, precision)


@kernel
def _bid(
    candidates: Array, costs: Array, step: float, prices: Array, owners: Array, waiting: Array, budget: int
) -> int:
    """Let the `waiting` rows outbid each other until all own a column. Return the bids that are left."""
    count = len(waiting)
    front, left = 0, count
    while left and budget:
        row = waiting[front]
        column, first, second = 0, np.inf, np.inf
        for k in range(candidates.shape[1]):
            total = costs[row, k] + prices[candidates[row, k]]
            if total < first:
                column, first, second = candidates[row, k], total, first
            elif total < second:
                second = total
        prices[column] += second - first + step
        if owners[column] >= 0:
            waiting[(front + left) % count] = owners[column]
        else:
            left -= 1
        owners[column], front, budget = row, (front + 1) % count, budget - 1
    return budget
