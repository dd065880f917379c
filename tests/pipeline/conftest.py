import os
import warnings

import numpy as np
import pytest

import sinkhorn_cpd as sc


@pytest.fixture(params=range(int(os.environ.get("SCPD_TEST_SEEDS", 1))))
def rng(request):
    """One seed by default. After changing the search, set SCPD_TEST_SEEDS to try many."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sc.RegistrationWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield np.random.default_rng(request.param)
