"""The exact steps of the robust solvers, against brute force."""

import numpy as np
import pytest

from sinkhorn_cpd import losses
from sinkhorn_cpd.kernels.clique import maximum_clique
from sinkhorn_cpd.solvers.admm import shrink
from sinkhorn_cpd.solvers.teaser import truncated_mean


def random_graph(count, density, seed):
    edges = np.triu(np.random.default_rng(seed).random((count, count)) < density, 1)
    edges |= edges.T
    return edges, np.packbits(np.pad(edges, [(0, 0), (0, -count % 64)]), 1, "little").view(np.int64)


@pytest.mark.parametrize(
    ("count", "density"), [(1, 0), (9, 0), (40, 0.8), (64, 0.5), (65, 1), (130, 0.4), (300, 0.1)]
)
def test_the_clique_is_maximum(count, density):
    networkx = pytest.importorskip("networkx")
    for seed in range(4):
        edges, bits = random_graph(count, density, seed)
        rows, exact = maximum_clique(bits, 1e9)
        assert exact
        assert edges[np.ix_(rows, rows)].sum() == len(rows) * (len(rows) - 1)
        assert len(rows) == max(map(len, networkx.find_cliques(networkx.from_numpy_array(edges))))


def test_a_hard_graph_stops_at_its_budget():
    edges, bits = random_graph(1000, 0.9, 0)
    rows, exact = maximum_clique(bits, 1e6)
    assert not exact
    assert edges[np.ix_(rows, rows)].sum() == len(rows) * (len(rows) - 1) > 0


@pytest.mark.parametrize("seed", range(10))
def test_the_truncated_mean_is_the_global_minimum(seed):
    rng = np.random.default_rng(seed)
    values, bounds = rng.normal(size=30), rng.uniform(0.05, 0.5, 30)

    def cost(x):
        return np.minimum(((x - values) / bounds) ** 2, 1).sum(axis=-1)

    best, gain = truncated_mean(values, bounds)
    assert cost(best) <= cost(np.linspace(-3, 3, 6001)[:, None]).min() + 1e-9
    assert cost(best) == pytest.approx(30 - gain)


@pytest.mark.parametrize("power", [0.2, 0.4, 0.8])
def test_shrinkage_minimises_its_objective(power):
    least = 2 * (1 - power) / (2 - power)
    penalty = 2 * (1 - power) * least ** (power - 2)  # at which the threshold is 1
    lengths, grid = np.array([0.5, 0.98, 1.02, 1.5, 4]), np.linspace(0, 4, 40_001)[:, None]
    expected = grid[(grid**power + penalty / 2 * (grid - lengths) ** 2).argmin(axis=0)]
    assert np.allclose(shrink(lengths[:, None] * [0.6, 0.8], power, 1.0), expected * [0.6, 0.8], atol=5e-3)


def test_huber_weights_are_the_slope_of_its_cost():
    ratios = np.array([0.01, 0.2, 3.0])
    slopes = (losses.huber_cost(ratios + 1e-7) - losses.huber_cost(ratios)) / 1e-7
    assert np.allclose(losses.LOSSES["huber"](ratios), slopes)
