import numpy as np
import pytest
from scipy.spatial import KDTree

import sinkhorn_cpd as sc

pytest.importorskip("open3d", reason="the simulated instruments cast their rays with Open3D")

import simulated
from simulated.solids import Mesh, apply, motion


def first(kind, wanted):
    return next(p for seed in range(200) if wanted(p := simulated.pair(kind, seed)))


def surface(cloud):
    if isinstance(cloud, sc.Cloud):
        return Mesh(cloud.points, cloud.faces).sample(np.random.default_rng(0), 30000)
    return cloud


def contact(pair):
    """Return a function of a pose: about what share of either cloud then touches the other."""
    source, target = surface(pair.source), surface(pair.target)
    trees = KDTree(source), KDTree(target)

    def near(tree, points):
        gaps = tree.query(points[:: 1 + len(points) // 1500], distance_upper_bound=4 * pair.tolerance)[0]
        return np.mean(np.exp(-0.5 * (gaps / pair.tolerance) ** 2))

    return lambda m: max(near(trees[1], apply(m, source)), near(trees[0], apply(np.linalg.inv(m), target)))


@pytest.mark.parametrize("kind", simulated.KINDS)
def test_the_truth_lays_the_source_on_the_target(kind):
    pair = first(kind, lambda p: p.truth is not None and not p.open)
    touching, rng = contact(pair), np.random.default_rng(0)
    centre = simulated.points_of(pair.target).mean(axis=0)
    wrong = [motion(rng, centre, 10 * pair.tolerance, 0.1) @ pair.truth for _ in range(5)]
    assert pair.error(pair.truth) == 0
    assert min(map(pair.error, wrong)) > 1
    assert touching(pair.truth) > max(0.05, 1.1 * np.median([touching(matrix) for matrix in wrong]))


def test_a_symmetry_is_as_good_as_the_truth():
    pair = first("machined-parts", lambda p: p.symmetries and not p.open)
    touching = contact(pair)
    for symmetry in pair.symmetries:
        assert not np.allclose(symmetry, np.eye(4))
        assert pair.error(symmetry @ pair.truth) == 0
        assert touching(symmetry @ pair.truth) == pytest.approx(touching(pair.truth), rel=0.1)


def test_a_seed_always_gives_the_same_pair():
    once, again, other = (simulated.pair("stations", seed).source for seed in (3, 3, 4))
    assert np.array_equal(once, again)
    assert not np.array_equal(once, other)
