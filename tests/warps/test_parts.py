"""The fast paths of warps, against dense sums."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sinkhorn_cpd.kernels.auction import assignment
from sinkhorn_cpd.kernels.blas import blas, serial_blas
from sinkhorn_cpd.kernels.radial import gaussians
from sinkhorn_cpd.models.equations import System, gram_for
from sinkhorn_cpd.protocols import Matches


@pytest.mark.parametrize("dimension", [2, 3])
def test_gaussians(dimension):
    rng = np.random.default_rng(dimension)
    points, controls, widths = (
        rng.normal(size=(99, dimension)),
        rng.normal(size=(7, dimension)),
        rng.random(7),
    )
    expected = np.exp(-cdist(controls, points, "sqeuclidean") / (2 * widths[:, None] ** 2))
    assert abs(gaussians(points, controls, widths) - expected).max() < 1e-10


@pytest.mark.parametrize("shaped", [False, True])
def test_the_normal_equations(shaped):
    rng = np.random.default_rng(0)
    features, weights, roots = (
        rng.random((12, 2500), np.float32),
        rng.random(2500),
        rng.normal(size=(2500, 3, 3)),
    )
    precision = roots @ roots.transpose(0, 2, 1) if shaped else np.tile(np.eye(3), (2500, 1, 1))
    points, force, stiffness = roots[:, 0], rng.normal(size=(12, 3)), rng.random(12)
    gram, _ = gram_for(None, points, features, Matches(weights, points, 0.0, precision if shaped else None))
    dense = np.einsum("n,nij,an,bn->aibj", weights / weights.sum(), precision, features, features)
    dense = 5 * dense.reshape(36, 36) + np.diag(np.repeat(stiffness, 3))
    system = System.of(gram, 5.0, stiffness, None)
    assert np.allclose(system.solve(force).ravel(), np.linalg.solve(dense, force.ravel()), atol=1e-3)
    unknown = np.linalg.inv(dense).diagonal().reshape(12, 3).mean(axis=1)
    assert np.allclose(system.decided, 1 - stiffness * unknown, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_auction_finds_the_cheapest_assignment(seed):
    costs = cdist(*np.random.default_rng(seed).random((2, 60, 2)), "sqeuclidean")
    rows, best = linear_sum_assignment(costs)
    found = assignment(np.tile(rows, (60, 1)), costs, 1e-4)
    assert sorted(found) == list(rows) and costs[rows, found].mean() < costs[rows, best].mean() + 1e-4


def test_the_auction_ends_when_rows_must_go_without():
    found = assignment(np.tile([0, 1], (5, 1)), np.ones((5, 2)), 1e-3)
    assert sorted(found) == [-1, -1, -1, 0, 1]


def test_blas_gets_its_threads_back_from_the_last_caller():
    def threads():
        return {library["num_threads"] for library in blas().info()}

    with blas().limit(limits=2):
        before, first, second = threads(), serial_blas(), serial_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before
