import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape


@pytest.fixture(scope="session")
def views():
    """Eight views round an object, in any pose, of which only neighbours overlap; and their true poses."""
    rng, scans, truths = np.random.default_rng(0), [], []
    for view in range(8):
        points = made_up_shape(30_000, seed=view)
        bearing = np.degrees(np.arctan2(points[:, 1], points[:, 0])) - 45 * view
        seen = points[(abs((bearing + 180) % 360 - 180) < 44) & (np.hypot(*points[:, :2].T) > 0.05)]
        motion = random_motion(rng, 2.0)
        scans.append(motion(seen + rng.normal(0, 0.001, seen.shape)))
        truths.append(motion.inverse().matrix)
    return scans, truths


@pytest.fixture(scope="session")
def worst_error():
    """The largest rotation error of the placed scans, in the frame of the first."""

    def measure(poses, truths):
        placed = [(pose, truth) for pose, truth in zip(poses, truths, strict=True) if pose is not None]
        frame = np.linalg.inv(placed[0][1])
        return max(sc.metrics.rotation_error(pose, frame @ truth) for pose, truth in placed)

    return measure
