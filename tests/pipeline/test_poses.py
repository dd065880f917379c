"""Poses that `register` must find on its defaults."""

import numpy as np
import pytest
from scenes import blob, degenerate, error, heights, motion, outline, plane_motion, street, terrain
from scipy.stats import special_ortho_group

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_trial
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.metrics import rmse
from sinkhorn_cpd.models.motion import motion_parameters

UTM = np.array([600_000, 5_300_000, 500])


def check(source, target, truth, within, **options):
    result = sc.register(source, target, **options)
    assert error(result, truth, source) < within
    assert result.verdict == "good", result.reasons
    return result


def test_noise_clutter_and_a_cut_in_any_orientation(rng):
    trial = bunny_trial(blob(rng, noise=0), rng, outlier=0.4, overlap=0.7, rotation=150)
    check(trial.source, trial.target, sc.Linear(trial.truth), 0.02)


@pytest.mark.parametrize("count", [100, 400, 5000])
def test_an_outline_in_2d(count, rng):
    truth = plane_motion(rng.uniform(0, 360), (3, -1))
    check(outline(rng, count), truth(outline(rng, count)), truth, 0.03)


def test_five_dimensions(rng):
    source = rng.normal(size=(500, 5)) ** 3 * [3, 2, 1.5, 1, 0.5]
    left, _, right = np.linalg.svd(np.eye(5) + 0.2 * special_ortho_group.rvs(5, random_state=rng))
    truth = sc.Linear.from_parts(left @ right, np.arange(5.0))
    check(source, rng.permutation(truth(source) + rng.normal(0, 0.01, source.shape)), truth, 0.005)


@pytest.mark.parametrize("swapped", [False, True])
def test_the_front_half_lands_on_the_matching_surface(swapped, rng):
    half, truth = blob(rng, 6000), random_motion(rng, 1.0)
    half, whole = half[half[:, 1] > 0], truth(blob(rng, 6000))
    check(*((whole, half, truth.inverse()) if swapped else (half, whole, truth)), 0.005)


def test_sheets_that_share_a_strip_end_side_by_side(rng):
    truth = random_motion(rng, 50.0)
    result = check(terrain(rng), truth(terrain(rng, low=(70, 0), high=(170, 100))), truth, 0.003)
    assert result.overlap == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("guessed", [False, True])
def test_ground_with_slopes_of_a_degree_is_no_plane(guessed, rng):
    source, target = (terrain(rng, low=(x, 0), high=(x + 100, 100)) * (1, 1, 0.1) for x in (0, 20))
    truth = motion((0.2, 0, 1), (1, 0.5, 0.3)) if guessed else random_motion(rng, 50.0)
    check(source, truth(target), truth, 1e-3, init=np.eye(4) if guessed else None)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_hundred_probed_points_use_all_that_a_dense_model_knows(swapped, rng):
    probed, truth = blob(rng, 100, noise=5e-4), random_motion(rng, 1.0)
    model = truth(blob(rng, 30_000, noise=0))
    check(*((model, probed, truth.inverse()) if swapped else (probed, model, truth)), 0.002)
    assert sc.register(blob(rng, 100, shape=4), model).verdict != "good"


def test_a_ribbon_slides_only_along_itself(rng):
    source, target = (blob(rng, 5000, noise=0) * (1, 0.03, 0.02) for _ in range(2))
    truth = motion((0, 3, 9), (0.03, 0.05, 0))
    result = sc.register(source, truth(target))
    assert result.verdict == "ambiguous"
    assert abs(truth.inverse()(result.transform(source)) - source)[:, 1:].mean() < 0.006


def plate(rng, holes, count=12_000):
    points = degenerate("plane", rng, count)
    for x, y, radius in holes:
        points = points[np.hypot(points[:, 0] - x, points[:, 1] - y) > radius]
    return points


@pytest.mark.parametrize("guessed", [False, True])
def test_a_flat_part_is_placed_by_its_edges_and_holes(guessed, rng):
    holes = (0.5, 0.2, 0.25), (-1, -0.7, 0.6), (-0.3, 0.35, 0.15)
    truth = motion((1, 2, 6), (0.1, 0.05, 0.02)) if guessed else random_motion(rng, 1.0)
    check(plate(rng, holes), truth(plate(rng, holes)), truth, 0.01, init=np.eye(4) if guessed else None)


def test_a_symmetric_flat_part_lists_its_other_poses(rng):
    holes, truth = ((0.5, 0, 0.3), (-0.5, 0, 0.3)), motion((5, -8, 30), (0.3, 0.2, 0.1))
    source = plate(rng, holes)
    result = sc.register(source, truth(plate(rng, holes)))
    assert error(result, truth, source) < 0.01
    assert (result.verdict, len(result.alternatives), result.weak_directions) == ("ambiguous", 3, ())


def test_a_small_patch_of_a_large_map_is_found(rng):
    truth, corner = random_motion(rng, 50.0), rng.uniform(0, 160, 2)
    patch = terrain(rng, 3200, corner, corner + 40)
    check(patch, truth(terrain(rng, 80_000, high=(200, 200))), truth, 0.01)


def test_a_patch_that_is_not_on_the_map_fails(rng):
    patch = terrain(rng, 1800, high=(30, 30), land=5)
    assert sc.register(patch, terrain(rng, 40_000, high=(140, 140))).verdict == "failed"


def test_a_speck_of_a_huge_map_needs_a_guess_and_says_so(rng):
    corners = np.mgrid[:3000:100, :3000:100].reshape(2, -1).T
    sparse = np.vstack([terrain(rng, 60, corner, corner + 100) for corner in corners])
    world = np.vstack([sparse, terrain(rng, 8000, (900, 900), (960, 960))])
    patch, miss = terrain(rng, 2000, (915, 915), (945, 945)), motion(shift=(0.8, -0.5, 0.3))
    check(patch, world, motion(), 0.005, init=miss)
    result = sc.register(random_motion(rng, 50.0)(terrain(rng, 2000, high=(30, 30), land=5)), world)
    assert result.verdict == "failed"


def test_stable_ground_aligns_and_a_slide_shows_as_deviation(rng):
    before, after, truth = terrain(rng), terrain(rng), motion((0.1, -0.1, 0.5), (0.4, -0.3, 0.2))
    slid = (after[:, 0] > 50) & (after[:, 1] > 60)
    after[slid] += (1.0, 0.5, -0.6)
    after = truth.inverse()(after)
    aligned = check(after, before, truth, 3e-4).transform(after)
    gaps = abs(sc.compare(aligned, before).distances)
    assert np.median(gaps[slid]) > 1.5 * np.median(gaps[~slid])


@pytest.mark.parametrize("side", [20, 150])
def test_rasters_of_one_cell_size_do_not_snap_together(side, rng):
    grid = np.mgrid[:side, :side].reshape(2, -1).T * 1.5
    shift = (0.12, -0.09, 0.3)
    source, target = (np.column_stack([grid, heights(grid + moved)]) for moved in (0, -np.array(shift[:2])))
    result = sc.register(source, np.add(target, (0, 0, shift[2])))
    assert rmse(source, result, motion(shift=shift)) < 0.03


def test_map_coordinates_keep_a_tenth_of_a_millimetre(rng, tmp_path):
    source = terrain(rng) + UTM
    truth = motion(shift=UTM + 0.03) @ motion((0, 0, np.degrees(1e-5))) @ motion(shift=-UTM)
    result = check(source, rng.permutation(truth(source)), truth, 1e-6)
    result.transform.save(tmp_path / "m.txt")
    matrix = np.loadtxt(tmp_path / "m.txt")
    assert abs(source @ matrix[:3, :3].T + matrix[:3, 3] - result.transform(source)).max() < 1e-4


@pytest.mark.parametrize("scale", [1000, 1.3, 0.6, 1 / 25.4])
@pytest.mark.parametrize("share", [1.0, 0.6])
def test_similarity_finds_the_scale(scale, share, rng):
    source, truth = blob(rng, 5000), random_motion(rng, 1.0) @ motion(scale=scale)
    source = source[source[:, 0] <= np.quantile(source[:, 0], share)]
    result = check(source, truth(blob(rng, 5000)), truth, 0.01, model="similarity")
    assert result.transform.scale == pytest.approx(scale, rel=0.005)


@pytest.mark.parametrize("method", ["auto", "sinkhorn-cpd"])
def test_similarity_never_collapses_a_cloud(method, rng):
    result = sc.register(rng.random((1000, 3)), blob(rng), model="similarity", method=method)
    assert result.transform.scale > 0.2
    assert result.verdict == "failed"


@pytest.mark.parametrize("guess", [None, motion((0, 0, 68), (3.5, -2.4, 0))], ids=["searched", "guessed"])
def test_locked_parameters_stay_exactly_as_they_were(guess, rng):
    source, truth = street(rng), motion((0, 0, 70), (4, -2, 0))
    result = check(source, truth(street(rng)), truth, 1e-3, lock=("tz", "rx", "ry"), init=guess)
    assert abs(result.matrix[2] - (0, 0, 1, 0)).max() < 1e-12
    assert not result.covariance[2:5].any()


def test_locks_act_inside_the_solve(rng):
    """With the turn locked, the best shift is not the one that goes with the best turn."""
    source = blob(rng)
    half = source[source[:, 0] > 0.2]
    target = motion((0, 0, 3))(half)
    result = sc.register(source, target, lock=("rx", "ry", "rz"), init=np.eye(4))
    assert abs(motion_parameters(result.matrix, np.zeros(3))[3:]).max() < 1e-12
    assert result.matrix[1, 3] > 0.5 * (target - half).mean(axis=0)[1]


def test_landmarks_choose_among_symmetric_poses(rng):
    def egg():
        points = rng.normal(size=(4000, 3))
        return points / np.linalg.norm(points, axis=1, keepdims=True) * (1, 0.7, 0.4)

    source, truth = egg(), random_motion(rng, 1.0)
    picked = source[:3], truth(source[:3]) + rng.normal(0, 0.02, (3, 3))
    check(source, truth(egg()), truth, 0.01, landmarks=picked)


def test_a_guess_is_refined_and_not_searched_from(rng):
    source, target = blob(rng), blob(rng)
    check(source, target, motion(), 0.005, init=motion((8, -5, 6), (0.05, 0.05, 0)))
    assert sc.register(source, target, init=motion((0, 0, 180))).verdict == "failed"


def test_eight_marks_against_five_with_four_in_common(rng):
    marks, truth = rng.uniform(0, 1, (9, 3)) * (200, 200, 20), motion((0, 0, 140), UTM)
    source, target = marks[:8], truth(marks[[6, 8, 0, 3, 2]]) + rng.normal(0, 0.003, (5, 3))
    result = check(source, target, truth, 1e-3)
    assert result.correspondences().rows.tolist() == [2, -1, 4, 3, -1, -1, 0, -1]


@pytest.mark.parametrize("count", [60, 500, 5000])
def test_cells_that_fill_a_volume_are_matched_one_to_one(count, rng):
    cells, truth = rng.random((count, 3)), random_motion(rng, 2.0)
    own, other = (rng.permutation(count)[: count * 9 // 10] for _ in range(2))
    target = truth(cells[other]) + rng.normal(0, 0.03 * count ** (-1 / 3), (len(other), 3))
    rows = check(cells[own], target, truth, 0.02).correspondences(one_to_one=True).rows
    shared = np.isin(own, other)
    assert np.mean(other[rows[shared]] == own[shared]) > 0.95
    assert np.mean(rows[~shared] == -1) > 0.8
    assert len(set(rows[rows >= 0])) == np.count_nonzero(rows >= 0)
