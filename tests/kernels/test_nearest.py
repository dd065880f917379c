import numpy as np
import pytest
from scipy.spatial import KDTree

from sinkhorn_cpd.kernels.bvh import pack
from sinkhorn_cpd.kernels.gauss import gauss_sums
from sinkhorn_cpd.kernels.neighbours import local_shape, nearest, two_nearest
from sinkhorn_cpd.kernels.plane_metrics import plane_metrics


@pytest.mark.parametrize("dimension", [2, 3, 5])
@pytest.mark.parametrize(("count", "others"), [(1, 1), (17, 300), (500, 5000)])
@pytest.mark.parametrize("reach", [0.1, 10.0])
def test_nearest_rows_whatever_the_hints(dimension, count, others, reach):
    rng = np.random.default_rng(count)
    queries, references = rng.normal(size=(count, dimension)), rng.normal(size=(others, dimension))
    distances, expected = KDTree(references).query(queries)
    for hints in (None, rng.integers(-1, others + 40, count, np.int32), expected.astype(np.int32)):
        rows, squares = nearest(pack(queries), pack(references), reach, hints)
        assert np.array_equal(rows, np.where(distances < reach, expected, -1))
        assert np.allclose(np.sqrt(squares), np.minimum(distances, reach), atol=1e-6)


@pytest.mark.parametrize("reach", [1e19, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("far", [0, 1e300, np.inf, np.nan])
def test_no_reach_and_no_point_leads_beyond_the_rows(reach, far):
    points = np.random.default_rng(0).normal(size=(300, 3))
    references, queries = pack(points), pack(points[:20] + np.arange(20)[:, None] % 2 * np.nan_to_num(far))
    queries = pack(np.vstack([queries.points, np.full((1, 3), far)]))
    for search in (nearest, two_nearest):
        rows = search(queries, references, reach)[0]
        assert -1 <= rows.min() <= rows.max() < 300
        assert np.isnan(reach) or rows[0] == 0
    assert np.isnan(reach) or gauss_sums(queries, references, np.ones(300), reach, reach)[0] == pytest.approx(
        300
    )
    assert not (local_shape(queries, references, np.ones(300), reach)[2] > 300).any()


@pytest.mark.parametrize("dimension", [2, 3])
def test_plane_metrics(dimension):
    normals = np.random.default_rng(0).normal(size=(2, 20, dimension))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    outers, identity = normals[..., None] * normals[..., None, :], np.eye(dimension)
    assert np.allclose(plane_metrics(normals[0], np.empty((0, 0)), 0.01), outers[0] + 0.01 * identity)
    expected = 0.02 * np.linalg.inv((identity - 0.99 * outers).sum(axis=0))
    assert np.allclose(plane_metrics(*normals, 0.01), expected)
