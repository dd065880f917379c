import numpy as np
import pytest
from scipy.spatial.distance import cdist

import sinkhorn_cpd as sc
from sinkhorn_cpd.geometry.cells import Cells
from sinkhorn_cpd.kernels.backend import CPU
from sinkhorn_cpd.matching.mixture import Mixture
from sinkhorn_cpd.protocols import State


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("outliers", [0.0, 0.3])
def test_the_posterior_is_the_published_one(dimension, outliers):
    rng = np.random.default_rng(0)
    source, target = (Cells(rng.uniform(-1, 1, (n, dimension)), None, 0.1) for n in (150, 200))
    sigma = 0.2
    kernel = np.exp(-cdist(source.points, target.points, "sqeuclidean") / (2 * sigma**2))
    uniform = (2 * np.pi * sigma**2) ** (dimension / 2) * outliers / (1 - outliers) * 150 / 200
    plan = kernel / (kernel.sum(axis=0) + uniform)
    matches = Mixture(outliers).match(State(source, target, None, source.points, sigma, 0, CPU), None)
    np.testing.assert_allclose(matches.weights * 200, plan.sum(axis=1), rtol=0.03)
    np.testing.assert_allclose(matches.goals, plan @ target.points / plan.sum(axis=1)[:, None], atol=0.015)


def test_a_share_of_outliers_must_be_below_one():
    with pytest.raises(sc.InputError, match="outliers"):
        Mixture(1.0)
