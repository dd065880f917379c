"""The pose graph on made-up links."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.models.motion import motion_matrix, motion_parameters
from sinkhorn_cpd.multiway.cycle_consistency import grouped
from sinkhorn_cpd.multiway.pose_graph import Edges, optimise


def ring(count, rng):
    """Poses of unit scans, one apart, round a circle; the first is the identity."""
    poses = np.array([random_motion(rng, 0).matrix for _ in range(count)])
    angles = 2 * np.pi * np.arange(count) / count
    poses[:, :2, 3] = np.column_stack([np.cos(angles), np.sin(angles)]) * count / (2 * np.pi)
    return np.linalg.inv(poses[0]) @ poses


def measured(poses, pairs, rng, noise=0.002, false=()):
    """Links with noise drawn from their own covariances, and after them `false` ones that are stronger."""
    source, target = np.array([*pairs, *false]).T
    pivot = rng.normal(0, 0.4, (len(source), 3))
    roots = noise * (np.eye(6) + 0.3 * rng.normal(size=(len(source), 6, 6)))
    noisy = [motion_matrix(root @ rng.normal(size=6), at) for root, at in zip(roots, pivot, strict=True)]
    matrix = noisy @ np.linalg.inv(poses[target]) @ poses[source]
    weight = rng.uniform(0.5, 1, len(source))
    for link in range(len(pairs), len(source)):
        matrix[link], weight[link] = random_motion(rng, 1).matrix, 1.1
    return Edges(source, target, matrix, pivot, roots @ roots.swapaxes(1, 2), weight, weight > 0)


def neighbours(count, reach):
    return [((scan + step) % count, scan) for scan in range(count) for step in range(1, reach + 1)]


def degrees(found, truth):
    return np.degrees(Rotation.from_matrix(found[:, :3, :3] @ truth[:, :3, :3].swapaxes(1, 2)).magnitude())


def test_the_optimum_is_that_of_a_dense_solver():
    rng = np.random.default_rng(0)
    truth = ring(5, rng)
    edges = measured(truth, [*neighbours(5, 1), (0, 2)], rng)

    def poses_of(values):
        return np.array([np.eye(4), *(motion_matrix(v, np.zeros(3)) for v in values.reshape(-1, 6))]) @ truth

    def whitened(values):
        poses = poses_of(values)
        return np.concatenate(
            [
                np.linalg.solve(
                    np.linalg.cholesky(covariance),
                    motion_parameters(np.linalg.inv(poses[t]) @ poses[s] @ np.linalg.inv(matrix), pivot),
                )
                for s, t, matrix, pivot, covariance, *_ in zip(*edges, strict=True)
            ]
        )

    expected = poses_of(least_squares(whitened, np.zeros(24), xtol=1e-12).x)
    found = optimise(edges, poses_of(rng.normal(0, 0.05, 24)), np.arange(5) == 0)
    assert abs(expected - truth).max() > 1e-3
    np.testing.assert_allclose(found, expected, atol=5e-5)


@pytest.mark.parametrize("seed", range(8))
def test_false_links_are_dropped_even_if_they_are_the_strongest(seed):
    rng = np.random.default_rng(seed)
    truth, true = ring(30, rng), neighbours(30, 2)
    false = [(a, (a + rng.integers(4, 26)) % 30) for a in rng.permutation(30)[:15]]
    groups = grouped(30, measured(truth, true, rng, false=false))
    assert groups.kept.tolist() == [True] * len(true) + [False] * len(false)
    assert degrees(groups.poses, truth).max() < 1.5
    assert not groups.contested


@pytest.mark.parametrize("seed", range(8))
def test_a_bare_ring_outweighs_false_chords(seed):
    rng = np.random.default_rng(seed)
    truth = ring(8, rng)
    groups = grouped(8, measured(truth, neighbours(8, 1), rng, false=[(0, 4), (2, 7)]))
    assert groups.kept.tolist() == [True] * 8 + [False] * 2


def test_a_long_loop_closes_in_spite_of_its_drift():
    rng = np.random.default_rng(1)
    truth = ring(300, rng)
    edges = measured(truth, neighbours(300, 1), rng, noise=0.003)
    chain, closed = grouped(300, edges.only(np.arange(299))), grouped(300, edges)
    assert closed.kept.all()
    gaps = [np.linalg.norm((one.poses - truth)[-1, :3, 3]) for one in (chain, closed)]
    assert gaps[0] > 1 and gaps[1] < 0.02


def test_links_that_are_not_firm_place_nothing():
    rng = np.random.default_rng(0)
    edges = measured(ring(5, rng), [(1, 0), (2, 1), (2, 0), (3, 2), (4, 3)], rng)
    groups = grouped(5, edges._replace(firm=np.array([1, 1, 0, 0, 1], bool)))
    assert groups.labels.tolist() == [0, 0, 0, 3, 3]
    assert groups.kept.tolist() == [True, True, True, False, True]


def test_two_equal_links_that_disagree_are_contested():
    rng = np.random.default_rng(0)
    edges = measured(ring(4, rng), [(1, 0), (2, 1), (2, 0), (3, 2)], rng, false=[(3, 0)])
    assert grouped(4, edges._replace(weight=np.ones(5))).contested == (3,)
