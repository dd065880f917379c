"""Small noisy clouds: the soft fit's covariance, and the turn that only detail decides."""

import numpy as np
import pytest
from scenes import blob, motion
from scipy.stats import chi2

import sinkhorn_cpd as sc
from sinkhorn_cpd.metrics import rotation_error
from sinkhorn_cpd.models.motion import motion_parameters
from sinkhorn_cpd.pipeline.refinement.soft import noisy
from sinkhorn_cpd.problem import set_up


def test_the_covariance_of_a_soft_fit_is_neither_too_narrow_nor_too_wide(rng):
    truth, squares = motion((20, -10, 30), (5, 0, 1)), []
    for _ in range(30):
        source, target = blob(rng, 1500, noise=0.03), truth(blob(rng, 1500, noise=0.03))
        result = sc.register(source, target, init=truth)
        miss = motion_parameters((truth @ result.transform.inverse()).matrix, result.pivot)
        squares.append(miss @ np.linalg.solve(result.covariance, miss))
    assert noisy(set_up(source, target))
    assert np.mean(np.array(squares) < chi2.ppf(0.95, 6)) >= 0.85
    assert np.median(squares) > chi2.median(6) / 2


def vase(rng, count):
    heights, angles = rng.uniform(-1, 1, count), rng.uniform(0, 2 * np.pi, count)
    radii = 0.5 + 0.2 * np.sin(3 * heights) + 0.1 * heights**2
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


@pytest.mark.parametrize(("shared", "angle"), [(600, 50), (0, 0)])
def test_a_body_of_revolution_turns_only_to_where_detail_matches(shared, angle, rng):
    common = vase(rng, shared)
    source, target = (
        np.vstack([common, vase(rng, 2000 - shared)]) + rng.normal(0, 0.01, (2000, 3)) for _ in range(2)
    )
    result = sc.register(source, motion((0, 0, 50))(target))
    assert rotation_error(result.matrix, motion((0, 0, angle)).matrix) < 1
    assert result.verdict == "ambiguous"
    assert result.weak_directions == ("a turn about z",)
