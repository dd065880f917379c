"""Lattices, and the boundaries of filled clouds."""

import numpy as np
import pytest
from patterns import any_pose, lobed, on_grid, scattered, thinned
from scenes import blob, heights, outline

from sinkhorn_cpd.geometry.boundary import beyond, boundary_of
from sinkhorn_cpd.geometry.lattice import lattice_of
from sinkhorn_cpd.geometry.pyramid import Pyramid

BASES = {
    "square": np.eye(2),
    "hexagonal": np.array([[1, 0], [0.5, 0.75**0.5]]),
    "cubic": np.eye(3),
    "slices": np.diag([0.6, 0.6, 3]),
}


def ball(radius):
    return lambda points: np.linalg.norm(points - 0.3, axis=1) < radius


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", BASES)
def test_a_lattice_is_found_in_any_pose_despite_jitter_and_gaps(kind, seed):
    rng, basis = np.random.default_rng(seed), BASES[kind]
    sites = thinned(rng, on_grid(lobed(seed, len(basis), 11), basis, 11), 0.95, 0.025)
    lattice = lattice_of(Pyramid(any_pose(rng, len(basis), 0.1)(sites)))
    assert abs(np.linalg.det(10 * lattice.basis)) == pytest.approx(np.linalg.det(basis), rel=0.01)


def test_surfaces_curves_and_rasters_of_heights_have_neither():
    rng = np.random.default_rng(0)
    ground = np.mgrid[:40, :40].reshape(2, -1).T * 1.0
    for points in blob(rng), outline(rng), np.column_stack([ground, heights(ground)]) / 20:
        assert lattice_of(Pyramid(points)) is None
        assert boundary_of(Pyramid(points)) is None
    assert lattice_of(Pyramid(scattered(rng, 500, 2) / 10)) is None


@pytest.mark.parametrize("kind", ["square", "hexagonal", "cubic"])
def test_the_boundary_of_a_ring_is_finer_than_the_grid(kind):
    rng, basis = np.random.default_rng(0), BASES[kind]
    sites = on_grid(lambda points: ball(14)(points) & ~ball(6)(points), basis, 8)
    boundary = boundary_of(Pyramid(thinned(rng, sites, 0.995) / 10))
    arms = 10 * boundary.points - 0.3
    radii = np.linalg.norm(arms, axis=1)
    outer = radii > 10
    assert 0.1 < np.mean(~outer) < 0.4
    assert np.sqrt(np.mean((radii - np.where(outer, 14, 6)) ** 2)) < 0.2
    assert np.mean(np.einsum("ij,ij->i", boundary.normals, arms) / radii * np.where(outer, 1, -1)) > 0.97
    assert not len(boundary.limits)


@pytest.mark.parametrize("dimension", [2, 3])
def test_random_points_have_a_boundary_too(dimension):
    points = np.random.default_rng(0).uniform(-1, 1, (20_000, dimension)) + 0.3
    boundary = boundary_of(Pyramid(points[ball(1)(points)]))
    assert np.quantile(abs(np.linalg.norm(boundary.points - 0.3, axis=1) - 1), 0.9) < boundary.step


@pytest.mark.parametrize("kind", ["square", "hexagonal", "cubic"])
def test_a_cut_along_the_grid_is_a_limit_and_no_boundary(kind):
    sites = on_grid(ball(12), BASES[kind], 8)
    boundary = boundary_of(Pyramid(sites[sites[:, 1] < 5] / 10))
    assert boundary.normals[:, 1].max() < 0.99
    assert beyond(boundary.limits, sites[sites[:, 1] > 4] / 10).all()
    assert beyond(boundary.limits, sites[sites[:, 1] < 3] / 10).mean() < 0.05
