"""Did it work? Unrelated, symmetric, degenerate and mirrored shapes."""

import math

import numpy as np
import pytest
from scenes import blob, boxes, degenerate, error, motion, outline, plane_motion, terrain

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.metrics import rotation_error

BLOCK = ((-1, -0.6, -0.3), (1, 0.6, 0.3))


@pytest.mark.parametrize(("count", "unit"), [(12, 1.0), (500, 1e3), (3000, 1e-3), (30_000, 1.0)])
@pytest.mark.parametrize("kind", ["shapes", "volumes", "ground"])
def test_unrelated_clouds_fail_with_a_reason(kind, count, unit, rng):
    pair = {
        "shapes": lambda: (blob(rng, count), boxes(rng, count, BLOCK, ((0, 0, 0.3), (0.5, 0.4, 1)))),
        "volumes": lambda: (rng.random((count, 3)), rng.random((count, 3))),
        "ground": lambda: (terrain(rng, count), terrain(rng, count, land=1)),
    }[kind]()
    with pytest.warns(sc.RegistrationWarning, match="failed"):
        result = sc.register(*(unit * cloud for cloud in pair))
    assert result.verdict == "failed"
    assert result.reasons
    assert not result.rmse <= 0


@pytest.mark.parametrize("options", [{}, {"init": np.eye(4)}, {"method": "sinkhorn-cpd"}], ids=str)
def test_volumes_whose_points_differ_go_by_their_shape_if_they_have_one(options, rng):
    def lump():
        return blob(rng, 6000, shape=1) * np.cbrt(rng.random((6000, 1)))

    source, truth = lump(), motion((5, 5, -8), (0.1, 0, 0))
    result = sc.register(source, truth(lump()), **options)
    assert result.verdict != "failed"
    assert error(result, truth, source) < 0.05
    assert sc.register(*rng.random((2, 3000, 3)), **options).verdict == "failed"


def test_without_matches_the_rmse_is_undefined(rng):
    result = sc.register(blob(rng), blob(rng), init=motion(shift=(50, 0, 0)), lock=("tx", "ty", "tz"))
    assert (result.verdict, result.overlap) == ("failed", 0)
    assert math.isnan(result.rmse)
    assert (result.correspondences().rows == -1).all()


def test_one_side_of_a_nearly_symmetric_part_is_right_or_lists_both(rng):
    part = BLOCK, ((0.5, 0.2, 0.3), (0.75, 0.45, 0.42))
    model, scan = boxes(rng, 12_000, *part), boxes(rng, 12_000, *part)
    truth = random_motion(rng, 1.0)
    scan = truth.inverse()(scan[scan @ (0.2, 0.3, 1) > 0])
    result = sc.register(scan, model)
    poses = [result.transform, *(result.alternatives if result.verdict == "ambiguous" else ())]
    assert result.verdict != "failed"
    assert min(error(pose, truth, scan) for pose in poses) < 0.02


def test_the_nearby_pose_of_a_symmetric_model_wins(rng):
    model, scan = boxes(rng, 8000, BLOCK), boxes(rng, 8000, BLOCK)
    truth = motion((1.2, -1.2, 1.0), (0.02, 0, 0.01))
    scan = truth.inverse()(scan[scan[:, 2] < 0.1])
    result = sc.register(scan, model)
    assert error(result, truth, scan) < 0.005
    assert result.verdict == "ambiguous"
    assert min(rotation_error(other, truth) for other in result.alternatives) > 170


@pytest.mark.parametrize("guess", [None, np.eye(4)], ids=["searched", "guessed"])
@pytest.mark.parametrize(
    ("kind", "across", "along", "free"),
    [
        ("plane", (0, 0, 0.05), (0.2, 0.1, 0), ("a shift along x", "a shift along y", "a turn about z")),
        ("corridor", (0, 0.04, 0.03), (0.4, 0, 0), ("a shift along x",)),
        ("cylinder", (0.04, 0.03, 0), (0, 0, 0.3), ("a shift along z", "a turn about z")),
        ("sphere", (0.04, 0.03, 0.02), (0, 0, 0), ("a turn about x", "a turn about y", "a turn about z")),
    ],
)
def test_degenerate_shapes_name_their_free_motions_and_do_not_drift(kind, across, along, free, guess, rng):
    source = degenerate(kind, rng)
    result = sc.register(source, degenerate(kind, rng) + across + along, init=guess)
    assert result.verdict == "ambiguous"
    assert sorted(result.weak_directions) == sorted(free)
    assert error(result, motion(shift=across), source) < 0.003
    assert np.isfinite(result.covariance).all()


def test_an_outline_stored_in_3d_is_solved_in_its_plane(rng):
    truth = plane_motion(rng.uniform(0, 360), (0.3, -2))
    source, target = (np.pad(points, ((0, 0), (0, 1))) for points in (outline(rng), truth(outline(rng))))
    result = sc.register(source, target)
    assert result.verdict == "good"
    assert abs(result.matrix[2] - (0, 0, 1, 0)).max() < 1e-15
    assert abs(result.transform(source)[:, :2] - truth(source[:, :2])).max() < 0.01


@pytest.mark.parametrize("shape", ["blob", "block", "sphere", "plane", "volume", "marks", "outline"])
def test_a_cloud_against_itself_is_the_identity(shape, rng):
    points = {
        "blob": lambda: blob(rng),
        "block": lambda: boxes(rng, 3000, BLOCK),
        "volume": lambda: rng.random((2000, 3)),
        "marks": lambda: rng.random((6, 3)),
        "outline": lambda: outline(rng),
    }.get(shape, lambda: degenerate(shape, rng))()
    result = sc.register(points, points)
    assert abs(result.matrix - np.eye(len(result.matrix))).max() < 1e-6
    assert result.verdict != "failed"
    assert result.overlap == 1


@pytest.mark.parametrize("copy", [False, True], ids=["rescanned", "copied"])
def test_a_mirror_image_is_named_and_found_only_on_request(copy, rng):
    source, truth = blob(rng), random_motion(rng, 1.0) @ sc.Linear(np.diag([1.0, -1, 1, 1]))
    target = truth(source if copy else blob(rng))
    result = sc.register(source, target)
    assert np.linalg.det(result.matrix) == pytest.approx(1)
    assert result.verdict != "good"
    assert "mirror" in " ".join(result.reasons)
    allowed = sc.register(source, target, allow_mirror=True)
    assert allowed.verdict == "good"
    assert error(allowed, truth, source) < 0.01


def test_four_nearly_coplanar_pairs_turned_half_round_stay_proper(rng):
    source = np.array([[0, 0, 0], [10, 0, 0], [12, 7, 0], [1, 4, 0.002]]) + rng.normal(0, 1e-3, (4, 3))
    target = motion((180, 0, 0), (5, 5, 5))(source) + rng.normal(0, 5e-3, (4, 3))
    for result in sc.fit(source, target), sc.register(source, target):
        assert np.linalg.det(result.matrix) == pytest.approx(1)
        assert abs(result.transform(source) - target).max() < 0.02


def test_a_rigid_fit_across_units_fails_and_names_them(rng):
    result = sc.register(blob(rng), 1000 * random_motion(rng, 1.0)(blob(rng)))
    assert result.verdict == "failed"
    assert "millimetres and metres" in " ".join(result.reasons)
    assert np.linalg.det(result.matrix) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("frame", [motion((0, 90, 0)), motion((90, 0, 0)), motion((20, 50, -70), (1, 2, 3))])
def test_a_flat_outline_is_solved_in_any_plane(frame, rng):
    truth = frame @ motion((0, 0, rng.uniform(0, 360)), (0.3, -2, 0)) @ frame.inverse()
    source, target = (frame(np.pad(outline(rng), ((0, 0), (0, 1)))) for _ in range(2))
    result = sc.register(source, truth(target))
    assert result.verdict == "good"
    assert error(result, truth, source) < 0.01


def test_a_mirror_image_is_found_under_locks(rng):
    source, truth = blob(rng), motion((0, 0, 40), (0.3, 0.1, 0)) @ sc.Linear(np.diag([1.0, -1, 1, 1]))
    options = {"lock": ("tz", "rx", "ry")}
    assert "mirror" in " ".join(sc.register(source, truth(blob(rng)), **options).reasons)
    assert error(sc.register(source, truth(blob(rng)), allow_mirror=True, **options), truth, source) < 0.01


def test_a_pose_far_from_the_guess_is_only_an_alternative(rng):
    source = blob(rng)
    result = sc.register(source, blob(rng), init=motion((0, 0, 180)))
    assert result.verdict == "failed"
    assert rotation_error(result, motion()) > 90
    assert error(result.alternatives[0], motion(), source) < 0.01


def test_units_are_blamed_only_if_they_would_fit(rng):
    result = sc.register(blob(rng), 2.54 * blob(rng, shape=3))
    assert result.verdict == "failed"
    assert "units" not in " ".join(result.reasons)


def test_a_named_method_that_stops_short_is_not_good(rng):
    source, target = blob(rng), blob(rng)
    result = sc.register(source, target, method=sc.ICP(iterations=1), init=motion((0, 0, 7)))
    assert error(result, motion(), source) > 0.04
    assert "stopped short" in " ".join(result.reasons)


def test_confidence_follows_the_evidence(rng):
    related, unrelated = sc.register(blob(rng), blob(rng)), sc.register(blob(rng), blob(rng, shape=3))
    symmetric = sc.register(boxes(rng, 5000, BLOCK), boxes(rng, 5000, BLOCK))
    assert related.confidence > 0.97 and unrelated.confidence < 0.1
    assert symmetric.confidence == pytest.approx(0.25, abs=0.2)


def test_inliers_keep_the_callers_rows(rng):
    source = np.vstack([np.full((2, 3), np.nan), blob(rng), blob(rng, 100) * 1.5])
    inliers = sc.register(source, blob(rng)).inliers
    assert not inliers[:2].any() and inliers[2:-100].mean() > 0.95 and inliers[-100:].mean() < 0.1


def test_a_lidars_footprint_on_a_floor_is_no_outline(rng):
    def floor():
        dips, headings = np.meshgrid(np.radians(np.linspace(5, 30, 32)), np.radians(np.arange(0, 360, 0.6)))
        rays = np.stack(
            [np.cos(headings) / np.tan(dips), np.sin(headings) / np.tan(dips), -np.ones_like(dips)], -1
        )
        return rays.reshape(-1, 3) * rng.normal(1.8, 0.002, (dips.size, 1))

    result = sc.register(floor(), floor(), init=np.eye(4))
    assert result.verdict == "ambiguous" and len(result.weak_directions) == 3
