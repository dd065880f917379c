"""The evidence that single points coincide, and the fit to them."""

import numpy as np
import pytest
from patterns import any_pose, clustered, planted, plot_of, scattered, stated, thinned
from scenes import heights, motion
from scipy.stats import chi2

import sinkhorn_cpd as sc
from sinkhorn_cpd.models.motion import motion_parameters
from sinkhorn_cpd.pipeline.refinement.coincident import fit_coincident

SEEDS = pytest.mark.parametrize("seed", range(3))


def fitted(source, target, pose=None, **options):
    problem, working = stated(source, target, **options)
    return fit_coincident(problem, working(pose or sc.Linear.identity(source.shape[1])))


@SEEDS
@pytest.mark.parametrize("dimension", [2, 3, 5])
@pytest.mark.parametrize("pattern", [scattered, clustered])
def test_common_points_are_evidence_and_give_their_noise(pattern, dimension, seed):
    rng = np.random.default_rng(seed)
    points, truth = pattern(rng, 900, dimension), any_pose(rng, dimension)
    source, target = thinned(rng, points, 0.7, 0.01), truth(thinned(rng, points, 0.5))
    fit, found = fitted(source, target, truth)
    assert found.log_nfa < -300
    assert found.probability > 0.999
    assert fit.converged
    assert fit.rmse * np.linalg.norm(target.std(axis=0)) == pytest.approx(0.01 * dimension**0.5, rel=0.15)
    assert fit.overlap == pytest.approx(0.5, abs=0.07)
    assert fit.inliers().mean() == pytest.approx(fit.overlap, abs=0.02)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("jitter", [0, 0.02, 0.06, 0.15])
@pytest.mark.parametrize(("count", "plot"), [(30, 30), (1000, 30), (1000, 1000)])
def test_two_plantations_on_one_grid_are_no_evidence(count, plot, jitter, dimension):
    for rng in np.random.default_rng(0).spawn(4):
        source, target = (thinned(rng, planted(rng, count, dimension, jitter), 0.8) for _ in range(2))
        assert not fitted(plot_of(source, plot), target)[1].meaningful


@SEEDS
def test_a_plantation_is_known_by_how_its_trees_stray(seed):
    rng = np.random.default_rng(seed)
    trees = planted(rng, 900, 2)
    plot = plot_of(thinned(rng, trees, 0.9, 0.015), 60)
    assert fitted(plot, trees)[1].meaningful
    assert not fitted(plot + np.array([1, 0]), trees)[1].meaningful


@SEEDS
def test_a_shared_instrument_is_no_evidence(seed):
    rng = np.random.default_rng(seed)
    ground = planted(rng, 2500, 2, 0)
    rasters = [np.column_stack([ground, heights(ground + shift)]) for shift in (0, 0.1)]
    around, up = np.meshgrid(np.radians(np.arange(0.5, 360)), np.radians(np.arange(-15, 16, 2)))
    rays = np.stack([np.cos(around), np.sin(around), np.tan(up)], axis=-1).reshape(-1, 3)
    ranges = 1 / abs(rays[:, 1:] / (1.5, 1.2)).max(axis=1)
    sweeps = [rays * (ranges + rng.normal(0, 0.004, len(rays))).round(2)[:, None] for _ in range(2)]
    pixels = [rng.integers(0, 120, (400, 2)) * 1.0 for _ in range(2)]
    for source, target in rasters, sweeps, pixels:
        problem, working = stated(source, target)
        assert not fit_coincident(problem, working(sc.Linear.identity(source.shape[1])), 0)[1].meaningful
        assert fitted(source, source)[1].copy
    assert fitted(sweeps[0], motion((5, 9, 2))(sweeps[0]), motion((5, 9, 2)))[1].meaningful


@pytest.mark.parametrize("count", [6, 200])
def test_the_covariance_covers_the_error_under_uneven_noise(count):
    squares = []
    for rng in np.random.default_rng(0).spawn(60):
        points = scattered(rng, count, 3)
        problem, working = stated(points + rng.normal(0, (0.004, 0.004, 0.012), points.shape), points)
        fit = fit_coincident(problem, truth := working(motion()))[0]
        miss = motion_parameters((truth @ fit.pose.inverse()).matrix, fit.pose.translation)
        squares.append(miss @ np.linalg.solve(fit.covariance(), miss))
    assert np.mean(np.array(squares) < chi2.ppf(0.95, 6)) > 0.85
    assert np.median(squares) > 2


def test_locks_hold_and_points_on_a_line_leave_a_turn_open():
    rng = np.random.default_rng(0)
    points = scattered(rng, 100, 3)
    fit = fitted(points, motion((0.2, 0, 0.3))(points), lock=("rx", "ry"))[0]
    assert fit.pose.linear[2] == pytest.approx((0, 0, 1), abs=1e-12)
    assert not fit.covariance()[3:5].any()
    assert fit.null_space.in_words() == ()
    line = points[:8] * (1, 0, 0)
    assert fitted(line, thinned(rng, line, 1, 1e-3))[0].null_space.in_words() == ("a turn about x",)


def test_a_fit_that_is_cut_short_says_so():
    rng = np.random.default_rng(0)
    points = scattered(rng, 400, 2)
    problem, working = stated(thinned(rng, points, 1, 0.01), points)
    start = working(sc.Linear.from_parts(np.eye(2), np.array([0.1, 0])))
    assert [fit_coincident(problem, start, steps)[0].converged for steps in (1, 12)] == [False, True]
