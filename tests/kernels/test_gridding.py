import numpy as np
import pytest
from oracle import DenseBackend, dense_sinkhorn_cpd

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_trial
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.kernels import gridding
from sinkhorn_cpd.kernels.bvh import pack
from sinkhorn_cpd.kernels.gridding import GRIDDED
from sinkhorn_cpd.kernels.pool import thread_limit


@pytest.fixture
def grids(monkeypatch):
    """The calls that went through a grid."""
    calls, through = [], gridding._through_grid
    monkeypatch.setattr(gridding, "_through_grid", lambda *given: calls.append(through(*given)))
    return calls


@pytest.mark.parametrize(("sigma", "reach"), [(0.15, 6), (0.4, 7), (0.3, 8), (3.0, 6)])
def test_moments_are_the_dense_ones_for_lone_points_too(grids, sigma, reach):
    rng = np.random.default_rng(0)
    queries, references = made_up_shape(3000), made_up_shape(4000, seed=1)
    queries[:3] = [references[references[:, 2].argmax()] + [0, 0, 3 * sigma], [-50, 0, 0], [np.nan, 0, 0]]
    arguments = rng.random(len(references)), sigma, reach * sigma
    found = GRIDDED.moments(pack(queries), pack(references), *arguments)
    with thread_limit(1):
        alone = GRIDDED.moments(pack(queries), pack(references), *arguments)
    assert len(grids) == 2 and found[0][1] == found[0][2] == 0
    assert all(np.array_equal(*both, equal_nan=True) for both in zip(found, alone, strict=True))
    rows = np.arange(len(queries)) != 2
    sums, means, variances = DenseBackend().moments(queries[rows], references, *arguments)
    np.testing.assert_allclose(found[0][rows], sums, rtol=2e-3)
    np.testing.assert_allclose(found[1][rows], means, atol=3e-3 * sigma, rtol=0)
    np.testing.assert_allclose(found[2][rows], variances, atol=0.02 * sigma**2, rtol=0)


@pytest.mark.parametrize("taus", [(1, 1), (1, 0.1), (3, 2)])
def test_the_papers_call_follows_the_dense_oracle_through_the_grid(grids, taus):
    trial = bunny_trial(made_up_shape(900), np.random.default_rng(0), overlap=0.6)
    ours, dense = (
        call(trial.source, trial.target, *taus, max_iter=20) for call in (sc.sinkhorn_cpd, dense_sinkhorn_cpd)
    )
    assert grids
    assert abs(ours[0] - dense[0]).max() < 3e-4  # mid-way, where the warm starts leave most
    assert ours[2] == pytest.approx(dense[2], rel=2e-3)
