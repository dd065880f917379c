"""The last fit, started near the truth."""

import numpy as np
import pytest
from scenes import blob, boxes, degenerate, heights, motion, outline, plane_motion, sweep, terrain

import sinkhorn_cpd as sc
from sinkhorn_cpd.kernels.pool import thread_limit
from sinkhorn_cpd.pipeline.refinement import samples
from sinkhorn_cpd.pipeline.refinement.last_fit import QUICK, last_fit
from sinkhorn_cpd.problem import set_up

NEAR = motion((0.4, -0.3, 0.5), (0.01, -0.015, 0.01))


def fitted(source, target, init=NEAR, count=samples.FULL, rounds=12, **options):
    """Return the fit, and its pose in the clouds' own coordinates."""
    problem = set_up(source, target, init=init, **options)
    reach = min(
        scan.pyramid.size_for(900 if scan.dimension == 3 else 180)
        for scan in (problem.source, problem.target)
    )
    fit = last_fit(problem, problem.given, reach, count, rounds)
    return fit, problem.in_input_frames(fit.pose)


def miss(pose, points, truth=None):
    return np.sqrt(((pose(points) - (truth(points) if truth else points)) ** 2).sum(axis=1).mean())


def box(low, high):
    corners = np.array([(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)])
    sides = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    faces = [triangle for a, b, c, d in sides for triangle in ((a, b, c), (a, c, d))]
    return sc.Cloud(np.where(corners, high, low).astype(float), faces=np.array(faces))


@pytest.mark.parametrize(
    ("counts", "noise", "limit"),
    [
        ((8000, 8000), 0.002, 4e-4),
        ((100, 20_000), 0.0, 4e-4),
        ((20_000, 100), 0.0, 4e-4),
        ((2000, 2000), 0.025, 0.015),
        ((30_000, 30_000), 0.02, 0.003),
    ],
    ids=["alike", "probed", "model", "noisy", "denser than its noise"],
)
def test_it_is_as_exact_as_the_data(rng, counts, noise, limit):
    source, target = (blob(rng, count, noise=noise) for count in counts)
    fit, pose = fitted(source, target)
    assert fit.converged and not fit.null_space.free.size
    assert miss(pose, source) < limit


def test_curves(rng):
    source = outline(rng, 600)
    assert miss(fitted(source, outline(rng, 600), plane_motion(1, (0.01, 0.01)))[1], source) < 1e-3


def test_scale_mirror_and_locks(rng):
    source, target = blob(rng, 4000), blob(rng, 4000)
    truth = sc.Linear(np.diag([-2.5, 2.5, 2.5, 1]))
    init = truth @ motion((0.3, 0, 0.3), (0.01, 0, 0), 1.015)
    assert miss(fitted(source, truth(target), init, model="similarity")[1], source, truth) < 2e-3
    start = motion((0, 0, 1), (0.01, 0.01, 0.004))
    pose = fitted(source, target, start, lock=("rx", "ry", "tz"))[1]
    assert np.allclose(pose.matrix[2], start.matrix[2]) and miss(pose, source) < 0.007


def test_weights_decide_between_two_halves(rng):
    source, target = terrain(rng, 6000, noise=0.03), terrain(rng, 6000, noise=0.03)
    west = source[:, 0] < 50
    source[west, 2] += 0.04
    for weights, height in ((np.where(west, 1, 1e-4), -0.04), (np.where(west, 1e-4, 1), 0)):
        pose = fitted(source, target, count=QUICK, source_weights=weights)[1]
        assert np.mean((pose(source) - source)[:, 2]) == pytest.approx(height, abs=0.012)


def test_no_rounds_only_judge(rng):
    source, target = blob(rng), blob(rng)
    fit, pose = fitted(source, target, rounds=0)
    assert np.allclose(pose.matrix, NEAR.matrix)
    assert fit.rmse > 2 * fitted(source, target)[0].rmse


def test_clouds_out_of_reach(rng):
    fit, _ = fitted(blob(rng), blob(rng), motion(shift=(9, 0, 0)))
    assert not fit.converged and fit.overlap == 0 and not fit.inliers().any()


def test_threads_change_nothing(rng):
    source, target, poses = terrain(rng), terrain(rng), []
    for threads in (1, 3):
        with thread_limit(threads):
            poses.append(fitted(source, target)[1].matrix)
    assert (poses[0] == poses[1]).all()


@pytest.mark.parametrize(("kind", "count"), [("plane", 3), ("corridor", 1), ("cylinder", 2), ("sphere", 3)])
def test_open_motions_stay_where_they_started(rng, kind, count):
    slid = motion((0, 0, 5)) if kind in ("cylinder", "sphere") else motion(shift=(0.1, 0, 0))
    source = degenerate(kind, rng)
    fit, pose = fitted(source, degenerate(kind, rng), slid)
    assert fit.null_space.free.shape[1] == count
    assert miss(pose, source, slid) < 0.003


def test_gentle_relief_holds_the_pose(rng):
    source, target = (terrain(rng, noise=0) * [1, 1, 0.04] + rng.normal(0, 0.005, (20_000, 3)) for _ in "st")
    fit, pose = fitted(source, target, motion(shift=(0.5, -0.4, 0.1)))
    assert not fit.null_space.free.size and miss(pose, source) < 0.05


@pytest.mark.parametrize("step", [0.0, 1.5])
def test_scan_lines_are_no_shape(rng, step):
    def pair(cabinets):
        return sweep(rng, (step, 0.1, 1), cabinets), sweep(rng, (0, 0.1, 1), cabinets)

    guess = motion((0.3, 0.2, 0.5), (step + 0.15, 0.03, 0.02))
    assert "a shift along x" in fitted(*pair(()), motion(shift=(step, 0, 0)))[0].null_space.in_words()
    fit, pose = fitted(*pair((-7, -3.2, 1.7, 4.1, 9)), guess)
    assert not fit.null_space.free.size and np.allclose(pose.translation, (step, 0, 0), atol=0.01)


@pytest.mark.parametrize("shape", ["strip", "two slides", "bowl"])
def test_ground_that_moved_is_left_out(rng, shape):
    source, target = terrain(rng, noise=0.02), terrain(rng, noise=0.02)
    before, (x, y, _) = source.copy(), source.T
    if shape == "strip":
        source[abs(x + 0.3 * y - 50) < 18] += (0.1, 0, -0.15)
    elif shape == "two slides":
        source[np.hypot(x - 25, y - 30) < 24] += (0.4, 0.1, -0.1)
        source[np.hypot(x - 76, y - 72) < 23] += (-0.1, 0.3, -0.25)
    else:
        source[:, 2] -= 0.4 * np.cos(np.minimum(np.hypot(x - 40, y - 60) / 35, 1) * np.pi / 2) ** 2
    fit, pose = fitted(source, target)
    moved, inliers = np.linalg.norm(source - before, axis=1), fit.inliers()
    assert miss(pose, before) < 0.012
    assert inliers[moved > 0.15].mean() < 0.1 and inliers[moved < 1e-6].mean() > 0.85
    assert 0.1 < fit.moved < 0.45


def test_still_ground_has_not_moved(rng):
    fit, _ = fitted(terrain(rng, noise=0.03), terrain(rng, low=(40, 0), high=(140, 100), noise=0.03))
    assert fit.moved == 0 and fit.overlap == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_sheet_is_laid_on_the_side_that_was_scanned(rng, swapped):
    faces = ((0, 0, 1), (80, 60, 1)), ((0, 0, 0), (80, 0, 1)), ((0, 0, 0), (0, 60, 1))
    scan, sheet = boxes(rng, 12_000, *faces, noise=0.02), box((0, 0, 0), (80, 60, 1))
    sunk = motion(shift=(0.3, 0.4, -0.9))
    fit, pose = fitted(sheet, scan, sunk.inverse()) if swapped else fitted(scan, sheet, sunk)
    assert miss(pose, scan) < 0.01 and not fit.null_space.free.size


def test_a_patch_sees_the_detail_of_a_large_map(rng):
    ground = rng.uniform(0, 400, (300_000, 2))
    patch, land = terrain(rng, 3000, (190, 190), (215, 215)), np.column_stack([ground, heights(ground)])
    assert miss(fitted(patch, land, motion(shift=(0.2, -0.2, 0.1)))[1], patch) < 0.004


def test_huge_clouds_are_paired_on_one_grid(rng, monkeypatch):
    source, target, misses = terrain(rng, 150_000, noise=0.03), terrain(rng, 150_000, noise=0.03), []
    for least in (10**9, 10**5):
        monkeypatch.setattr(samples, "_HUGE", least)
        misses.append(np.trace(fitted(source, target)[0].covariance()[3:, 3:]))
    assert misses[1] < misses[0] / 2
