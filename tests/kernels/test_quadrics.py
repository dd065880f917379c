"""The local quadrics and the facing triangles, against plain least squares and brute force."""

import numpy as np
import pytest

from sinkhorn_cpd.geometry.cells import Cells
from sinkhorn_cpd.kernels import quadrics
from sinkhorn_cpd.kernels.distances import ShapeTree, distances


@pytest.mark.parametrize("dimension", [2, 3])
def test_quadrics_are_the_weighted_least_squares_fits(dimension):
    rng = np.random.default_rng(dimension)
    ground = rng.uniform(-1, 1, (700, dimension - 1))
    points = np.column_stack([ground, 0.3 * np.sin(3 * ground).sum(axis=1) + rng.normal(0, 0.002, 700)])
    cells = Cells(
        points @ np.linalg.qr(rng.normal(size=(dimension, dimension)))[0], rng.uniform(1, 3, 700), 0
    )
    queries = cells.points[::19].copy()
    fits = quadrics.local_quadrics(
        queries, cells.tiles, cells.weights, rng.uniform(0.001, 2, len(queries)), 20
    )
    for query, fit in zip(queries, fits, strict=True):
        near = np.linalg.norm(cells.points - query, axis=1) < fit[quadrics.RADIUS]
        assert near.sum() == fit[quadrics.COUNT] >= 20
        offsets, roots = cells.points[near] - query, np.sqrt(cells.weights[near])
        axes = np.linalg.eigh(np.cov(offsets.T, aweights=roots**2))[1]
        heights, *flat = (offsets @ axes).T
        terms = np.column_stack([heights**0, *flat, *(a * b for k, a in enumerate(flat) for b in flat[k:])])
        solution, squares = np.linalg.lstsq(terms * roots[:, None], heights * roots, rcond=None)[:2]
        normal = axes @ np.r_[1, -solution[1:dimension]]
        foot = solution[0] * normal / (normal @ normal)
        assert abs(fit[:dimension] @ normal) / np.linalg.norm(normal) > 1 - 1e-4
        assert np.allclose(fit[quadrics.HEIGHT] * fit[:dimension], foot, atol=5e-5)
        assert fit[quadrics.NOISE] == pytest.approx(squares[0] / (near.sum() - len(solution)), rel=0.1)


def test_two_lines_do_not_span_a_surface():
    along = np.linspace(-1, 1, 41)
    for rows, spans in ((2, False), (3, True)):
        cells = Cells(np.array([(x, 0.5 * y, 0) for x in along for y in range(rows)]), None, 0)
        fit = quadrics.local_quadrics(np.zeros((1, 3)), cells.tiles, cells.weights, np.ones(1), 41 * rows)[0]
        assert (fit[quadrics.SPREAD] > 0.06) == spans


def test_only_facing_triangles_count():
    rng = np.random.default_rng(0)
    tree = ShapeTree(rng.uniform(-1, 1, (200, 1, 3)) + rng.normal(0, 0.1, (200, 3, 3)))
    queries = rng.uniform(-1, 1, (300, 3))
    normals = np.cross(tree.shapes[:, 1] - tree.shapes[:, 0], tree.shapes[:, 2] - tree.shapes[:, 0])
    upward = normals[:, 2] > 0.5 * np.linalg.norm(normals, axis=1)
    rows, found = tree.nearest(queries, 0.3, np.tile([0, 0, 1, 0.5, 2], (300, 1)))
    expected = abs(distances(queries, tree.shapes[upward], lambda _: None))
    assert np.allclose(abs(found), np.where(expected < 0.3, expected, np.inf))
    assert upward[rows[rows >= 0]].all() and 50 < (rows < 0).sum() < 250


@pytest.mark.parametrize("spread", [1e-7, 0.01, 30.0])
def test_prisms_pass_over_no_nearest_triangle(spread, monkeypatch):
    rng = np.random.default_rng(1)
    slivers = rng.uniform(-1, 1, (300, 3, 3))
    slivers[:, 2] = slivers[:, 1] + rng.normal(size=(300, 3)) * np.geomspace(1e-9, 1, 300)[:, None]
    queries = (rng.dirichlet([0.3] * 3, (300, 2)) @ slivers).reshape(-1, 3) + rng.normal(0, spread, (600, 3))
    found = ShapeTree(slivers).nearest(queries)
    monkeypatch.setattr("sinkhorn_cpd.kernels.distances._FEW", 0)
    np.testing.assert_allclose(found, ShapeTree(slivers).nearest(queries), rtol=1e-9)
