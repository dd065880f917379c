"""The true pose lies inside the reported 95 % region about as often as that says."""

import numpy as np
import pytest
from scenes import blob, motion, outline, plane_motion, terrain
from scipy.stats import chi2

import sinkhorn_cpd as sc
from sinkhorn_cpd.models.motion import motion_parameters

SPACE, PLANE = motion((20, -10, 30), (5, 0, 1)), plane_motion(30, (5, 1))
MODEL = blob(np.random.default_rng(9), 20_000, noise=0)


def copies(rng):
    points = blob(rng, 800)
    return points, points + rng.normal(0, 0.002, points.shape)


SCENES = {
    "object": lambda rng: (blob(rng, 2000, noise=0.005), blob(rng, 2000, noise=0.005)),
    "ground": lambda rng: (terrain(rng, 2500, noise=0.1), terrain(rng, 2500, (30, 0), (130, 100), 0.1)),
    "outline": lambda rng: (outline(rng, 500, 0.01), outline(rng, 500, 0.01)),
    "copies": copies,
    "probed": lambda rng: (blob(rng, 150, noise=0.004), MODEL),
    "model": lambda rng: (MODEL, blob(rng, 600, noise=0.004)),
}


@pytest.mark.parametrize("scene", SCENES)
def test_coverage(scene, rng):
    squares = []
    for _ in range(100):
        source, target = SCENES[scene](rng)
        truth = SPACE if source.shape[1] == 3 else PLANE
        result = sc.register(source, truth(target), init=truth)
        miss = motion_parameters((truth @ result.transform.inverse()).matrix, result.pivot)
        squares.append(miss @ np.linalg.solve(result.covariance, miss))
    assert 0.9 <= np.mean(np.array(squares) < chi2.ppf(0.95, len(miss))) < 1
