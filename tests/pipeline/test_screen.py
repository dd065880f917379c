"""The quick verdict takes plainly right poses, and leaves every other to the full one."""

import numpy as np
import pytest

from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.pipeline.door import judge_in_full
from sinkhorn_cpd.pipeline.screen import screened
from sinkhorn_cpd.problem import set_up


def noisy(rng, points):
    return points + rng.normal(0, 0.003, points.shape)


@pytest.mark.parametrize("seed", range(3))
def test_a_right_pose_gets_the_full_verdicts_figures(seed):
    rng = np.random.default_rng(seed)
    problem = set_up(*(noisy(rng, made_up_shape(3000, seed, k)) for k in range(2)), init=np.eye(4))
    quick, full = screened(problem), judge_in_full(problem)
    assert quick.verdict == full.verdict == "good"
    assert (quick.overlap, quick.rmse) == pytest.approx((full.overlap, full.rmse), rel=0.02)
    assert np.diag(quick.covariance()) == pytest.approx(np.diag(full.covariance()), rel=0.1)


@pytest.mark.parametrize("case", ["short", "unrelated", "sphere", "volume", "lattice", "half"])
def test_any_doubt_is_left_to_the_full_verdict(rng, case):
    source, target, init = made_up_shape(3000), made_up_shape(3000, seed=1), np.eye(4)
    if case == "short":
        init = random_motion(rng, 0, 3).matrix
    elif case == "unrelated":
        target = made_up_shape(3000, 1)
    elif case == "sphere":
        source, target = (
            points / np.linalg.norm(points, axis=1, keepdims=True) for points in (source, target)
        )
    elif case == "volume":
        source, target = rng.random((2, 50_000, 3))
    elif case == "lattice":
        source = np.indices((30, 30, 30)).reshape(3, -1).T / 30
        target = source + np.array([1 / 30, 0, 0])
    else:
        target = target[target[:, 0] > 0]
    assert screened(set_up(source, target, init=init)) is None
