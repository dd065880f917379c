import numpy as np
import pytest
from scipy.spatial import KDTree

from sinkhorn_cpd.kernels.bvh import pack
from sinkhorn_cpd.kernels.closest import closest, plane_metrics


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(("count", "others"), [(1, 1), (17, 300), (500, 5000)])
@pytest.mark.parametrize("reach", [0.1, 10.0])
def test_closest_rows_whatever_the_hints(dimension, count, others, reach):
    rng = np.random.default_rng(count)
    queries, references = rng.normal(size=(count, dimension)), rng.normal(size=(others, dimension))
    distances, expected = KDTree(references).query(queries)
    for hints in (None, rng.integers(-1, others, count, np.int32), expected.astype(np.int32)):
        rows, squares = closest(pack(queries), pack(references), reach, hints)
        assert np.array_equal(rows, np.where(distances < reach, expected, -1))
        assert np.allclose(np.sqrt(squares), np.minimum(distances, reach), atol=1e-6)


@pytest.mark.parametrize("dimension", [2, 3])
def test_plane_metrics(dimension):
    normals = np.random.default_rng(0).normal(size=(2, 20, dimension))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    outers, identity = normals[..., None] * normals[..., None, :], np.eye(dimension)
    assert np.allclose(plane_metrics(normals[0], np.empty((0, 0)), 0.01), outers[0] + 0.01 * identity)
    expected = 0.02 * np.linalg.inv((identity - 0.99 * outers).sum(axis=0))
    assert np.allclose(plane_metrics(*normals, 0.01), expected)
