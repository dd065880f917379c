import numpy as np
import pytest
from scipy.stats import special_ortho_group

from sinkhorn_cpd import Linear
from sinkhorn_cpd.geometry.cells import Cells
from sinkhorn_cpd.kernels.bvh import pack
from sinkhorn_cpd.kernels.rays import blocked


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_blocked_rays_agree_with_a_dense_test(dimension, seed):
    rng, size = np.random.default_rng(seed), 0.05 * (dimension - 1) ** 2
    discs = Cells(rng.normal(size=(333, dimension)), None, size)
    normals = rng.normal(size=discs.points.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    ends, viewpoint, solid = (
        rng.normal(size=(201, dimension)),
        rng.normal(size=dimension),
        rng.random(333) < 0.7,
    )
    pose = Linear.from_parts(special_ortho_group.rvs(dimension, random_state=rng), rng.normal(size=dimension))
    rays, centres = pose(ends) - pose(viewpoint), discs.points - pose(viewpoint)
    heights, slopes = (centres * normals).sum(axis=1), rays @ normals.T
    shares = heights / slopes
    inside = np.linalg.norm(shares[..., None] * rays[:, None] - centres, axis=2) < size / 2
    short = (1 - shares) * np.linalg.norm(rays, axis=1, keepdims=True) > 1.5 * size
    dense = (inside & short & (shares > 0.4) & (abs(slopes - heights) > size / 2) & solid).any(axis=1)
    found = blocked(viewpoint[None], pose.matrix[None], pack(ends), discs.tiles, normals, solid[None], size)
    assert 0 < dense.sum() < len(dense)
    assert (found[0] == dense).all()
