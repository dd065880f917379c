"""Random mixes of odd clouds and options always give a finite, proper answer or a clear refusal."""

import numpy as np
import pytest
from scenes import blob, degenerate, terrain
from scipy.stats import special_ortho_group

import sinkhorn_cpd as sc


def odd_cloud(rng, count, dimension):
    makers = [
        lambda: blob(rng, count),
        lambda: terrain(rng, count),
        lambda: degenerate(rng.choice(["plane", "corridor", "cylinder", "sphere"]), rng, count, noise=0),
        lambda: rng.random((count, 1)) * rng.normal(size=3),
        lambda: rng.integers(0, 4, (count, 3)) * 1.0,
        lambda: np.mgrid[:40, :40, :2].reshape(3, -1).T[:count] * 1.0,
        lambda: rng.standard_cauchy((count, 3)),
        lambda: rng.normal(size=(count, 3)) * 1e-4 + rng.integers(0, 2, (count, 1)),
        lambda: rng.random((count, 3)) * (1, 1, 0),
    ]
    return makers[rng.integers(len(makers))]()[:, :dimension]


def odd_call(rng):
    dimension, counts = rng.choice([2, 3, 3]), rng.choice([3, 4, 7, 29, 31, 90, 400, 2500], 2)
    source = odd_cloud(rng, counts[0], dimension)
    target = source if rng.random() < 0.5 else odd_cloud(rng, counts[1], dimension)
    turn = special_ortho_group.rvs(dimension, random_state=rng) if rng.random() < 0.7 else np.eye(dimension)
    target = target @ turn.T + rng.normal(0, rng.choice([0, 1e-3]), target.shape)
    options = {
        "model": "similarity",
        "method": "sinkhorn-cpd",
        "init": sc.Linear.from_parts(turn, np.zeros(dimension)),
        "lock": rng.choice(["tx", "ty", "tz", "rx", "ry", "rz"], rng.integers(1, 9)).tolist(),
        "source_weights": rng.random(len(source)) ** 8,
        "landmarks": (source[: (marks := rng.integers(1, 4))], target[:marks]),
        "allow_mirror": True,
    }
    return source, target, {name: value for name, value in options.items() if rng.random() < 0.2}


@pytest.mark.parametrize("batch", range(4))
def test_odd_inputs(batch, rng):
    answers = 0
    for stream in rng.spawn(4)[batch].spawn(25):
        source, target, options = odd_call(stream)
        try:
            result = sc.register(source, target, **options)
        except sc.InputError:
            continue
        answers += 1
        linear = result.transform.linear / (result.transform.scale if "model" in options else 1)
        assert abs(linear @ linear.T - np.eye(len(linear))).max() < 1e-9
        assert np.linalg.det(linear) > 0 or "allow_mirror" in options
        assert np.isfinite(result.matrix).all()
        assert result.covariance is None or np.isfinite(result.covariance).all()
        assert bool(result.reasons) == (result.verdict != "good")
    assert answers > 20
