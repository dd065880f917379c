"""The CPU kernels against plain dense arithmetic, at sizes on both sides of a tile's edge."""

import numpy as np
import pytest
from oracle import DenseBackend
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

from sinkhorn_cpd.geometry.cells import Cells
from sinkhorn_cpd.kernels.backend import CPU
from sinkhorn_cpd.kernels.fitting import move, procrustes
from sinkhorn_cpd.kernels.graph import clique_at, consistency_graph
from sinkhorn_cpd.kernels.histograms import most_alike
from sinkhorn_cpd.kernels.neighbours import two_nearest
from sinkhorn_cpd.kernels.voxels import voxelize

SIZES = [(1, 1), (15, 17), (16, 300), (700, 1100)]


def clouds(sizes, dimension):
    rng = np.random.default_rng([*sizes, dimension])
    return [Cells(rng.normal(0, 0.5, (n, dimension)), rng.random(n), 0.1) for n in sizes]


@pytest.mark.parametrize("dimension", [2, 3, 5])
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("sigma", [0.03, 0.5])
def test_gaussian_sums(sigma, sizes, dimension):
    queries, references = clouds(sizes, dimension)
    options = references.weights, sigma, 6 * sigma
    sums, means, variances = CPU.moments(queries.tiles, references.tiles, *options)
    dense = DenseBackend().moments(queries.points, references.points, *options)
    assert sums == pytest.approx(dense[0], rel=1e-3, abs=1e-7)
    assert CPU.sums(queries.tiles, references.tiles, *options) == pytest.approx(dense[0], rel=1e-3, abs=1e-7)
    seen = dense[0] > 1e-3
    assert means[seen] == pytest.approx(dense[1][seen], abs=1e-3 * sigma)
    assert variances[seen] == pytest.approx(dense[2][seen], abs=5e-3 * sigma**2)


@pytest.mark.parametrize("dimension", [2, 3, 5])
@pytest.mark.parametrize("sizes", SIZES)
def test_two_nearest(sizes, dimension):
    queries, references = clouds(sizes, dimension)
    rows, squares, seconds = two_nearest(queries.tiles, references.tiles, 0.4)
    dense = np.column_stack(
        [cdist(queries.points, references.points, "sqeuclidean"), np.full((sizes[0], 2), 0.16)]
    )
    assert (rows == np.where(dense.argmin(axis=1) < sizes[1], dense.argmin(axis=1), -1)).all()
    assert np.column_stack([squares, seconds]) == pytest.approx(np.sort(dense)[:, :2], abs=1e-6)


@pytest.mark.parametrize("dimension", [2, 3])
def test_normals_are_the_least_axes_of_the_neighbourhoods(dimension):
    points = np.random.default_rng(0).normal(size=(900, dimension))
    cells = Cells(points / np.linalg.norm(points, axis=1, keepdims=True) + 0.01 * points[::-1], None, 0.12)
    weights = (1 - cdist(cells.points, cells.points, "sqeuclidean") / 0.3**2).clip(0)
    axes = np.array([np.linalg.eigh(np.cov(cells.points.T, aweights=row))[1][:, 0] for row in weights])
    assert abs(np.sum(axes * cells.shape.normals, axis=1)).min() > 0.9999
    assert cells.shape.support == pytest.approx(weights.sum(axis=1), rel=1e-4)


@pytest.mark.parametrize("dimension", [2, 3, 6])
def test_voxels_keep_mass_and_centroid_whatever_the_guess_of_their_number(dimension):
    (cloud,) = clouds([3000], dimension)
    cells = voxelize(cloud.points, cloud.weights, 0.3, expected=2)
    assert (cells == voxelize(cloud.points, cloud.weights, 0.3, expected=3000)).all()
    assert cells[:, -1].sum() == 3000 > len(cells)
    assert cells[:, -2] @ cells[:, :-2] == pytest.approx(cloud.weights @ cloud.points)
    assert cdist(cloud.points, cells[:, :-2], "chebyshev").min(axis=1).max() < 0.3


@pytest.mark.parametrize("dimension", [2, 3, 7])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_procrustes(seed, scaled, dimension):
    rng = np.random.default_rng(seed)
    points, goals, weights = *rng.normal(size=(2, 40, dimension)), rng.random(40)
    a, b = (cloud - np.average(cloud, 0, weights) for cloud in (points, goals))
    left, values, right = np.linalg.svd(b.T * weights @ a)
    signs = np.append(np.ones(dimension - 1), np.linalg.det(left @ right))
    linear = left * signs @ right * (values @ signs / (weights @ (a * a).sum(axis=1)) if scaled else 1)
    moved = move(points, procrustes(points, goals, weights, np.eye(dimension + 1), scaled))
    assert moved == pytest.approx(a @ linear.T + goals - b, abs=1e-9)


@pytest.mark.parametrize("sizes", SIZES)
def test_most_alike(sizes):
    a, b = (cloud.points.astype(np.float32) for cloud in clouds(sizes, 64))
    forward, backward = most_alike(a, b)
    assert (forward == cdist(a, b).argmin(axis=1)).all()
    assert (backward == cdist(a, b).argmin(axis=0)).all()


def test_true_matches_form_a_clique():
    rng = np.random.default_rng(0)
    source, target = rng.random((2, 333, 3))
    target[:30] = source[:30] @ special_ortho_group.rvs(3, random_state=rng)
    assert sorted(clique_at(consistency_graph(source, target, 1e-3, None), 0)) == list(range(30))
