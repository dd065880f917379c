import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import direction, random_motion
from sinkhorn_cpd.metrics import rmse, rotation_error

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")

ROBUST = ("ransac", "teaser", "gnc", "irls")


def pairs(count=1000, outliers=0.0, seed=0, scale=1.0, noise=0.01, far=False):
    """Points in the unit cube. False targets lie in the same cube, or in a ball of radius 5."""
    rng = np.random.default_rng(seed)
    motion = random_motion(rng, 1)
    truth = sc.Linear.from_parts(scale * motion.linear, motion.translation)
    source, false = rng.random((count, 3)), rng.permutation(count) < outliers * count
    others = (
        5 * direction(rng, count) * np.cbrt(rng.random((count, 1))) if far else truth(rng.random((count, 3)))
    )
    return (
        source,
        np.where(false[:, None], others, truth(source) + rng.normal(0, noise, (count, 3))),
        truth,
        ~false,
    )


def test_least_squares_is_the_weighted_optimum():
    source, target, *_ = pairs(50, noise=0.05)
    weights = np.random.default_rng(1).uniform(0.1, 3, 50)
    centres = [np.average(points, axis=0, weights=weights) for points in (source, target)]
    turn = Rotation.align_vectors(target - centres[1], source - centres[0], weights)[0]
    result = sc.fit(source, target, weights=weights)
    assert np.allclose(result.transform(source), turn.apply(source - centres[0]) + centres[1], atol=1e-12)
    squares = np.square(result.transform(source) - target).sum(axis=1)
    assert result.rmse == pytest.approx(np.sqrt(np.average(squares, weights=weights)))


@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize("bound", [0.05, None])
@pytest.mark.parametrize(
    ("method", "outliers"), [("teaser", 0.99), ("ransac", 0.95), ("gnc", 0.8), ("irls", 0.4)]
)
def test_nine_in_ten_succeed(method, outliers, bound, far):
    successes = 0
    for seed in range(10):
        source, target, truth, _ = pairs(1000, outliers, seed, far=far)
        result = sc.fit(source, target, method, noise_bound=bound)
        successes += rotation_error(result, truth) < 5 and rmse(source, result, truth) < 0.05
    assert successes >= 9


@pytest.mark.parametrize(
    ("method", "outliers"), [("teaser", 0.95), ("ransac", 0.95), ("gnc", 0.7), ("irls", 0.4)]
)
def test_an_unknown_scale(method, outliers):
    source, target, truth, _ = pairs(1000, outliers, scale=3.7, far=True)
    result = sc.fit(source, target, method, model="similarity", noise_bound=0.05)
    assert result.transform.scale == pytest.approx(3.7, rel=5e-3)
    assert rotation_error(result, truth) < 1


@pytest.mark.parametrize(
    "method",
    [*ROBUST, sc.GNC("geman-mcclure"), *(sc.IRLS(loss) for loss in ("huber", "cauchy", "geman-mcclure"))],
    ids=str,
)
def test_the_bound_is_estimated_and_the_inliers_reported(method):
    source, target, truth, true = pairs(500, 0.3)
    result = sc.fit(source, target, method)
    assert result.verdict == "good"
    assert 0.03 < result.noise_bound < 0.06
    assert np.count_nonzero(result.inliers != true) <= 3
    assert rotation_error(result, truth) < 0.5
    assert np.array_equal(result.correspondences().rows, np.where(result.inliers, np.arange(500), -1))


@pytest.mark.parametrize("method", ["least-squares", "sdp", *ROBUST])
def test_unrelated_rows_fail(method):
    for count in (12, 300):
        with pytest.warns(sc.RegistrationWarning, match="failed"):
            assert sc.fit(*pairs(count, 1.0)[:2], method).reasons


def test_no_inlier_has_no_rmse():
    result = sc.fit(*pairs(20, 1.0)[:2], "ransac", noise_bound=1e-5)
    assert result.verdict == "failed"
    assert np.isnan(result.rmse)


def test_least_squares_notices_a_blunder():
    marks = np.random.default_rng(0).uniform(0, 100, (8, 3)) + np.array([600_000, 5_300_000, 500])
    measured = marks + np.random.default_rng(1).normal(0, 0.002, marks.shape) + 3
    assert sc.fit(marks, measured).verdict == "good"
    measured[5, 2] += 0.5
    result = sc.fit(marks, measured)
    assert result.verdict == "ambiguous"
    assert "1 of 8" in result.reasons[0]
    assert np.flatnonzero(~sc.fit(marks, measured, "ransac").inliers).tolist() == [5]


@pytest.mark.parametrize("method", ["ransac", "teaser"])
def test_two_motions_are_ambiguous(method):
    (source, target, first, _), (more, other, second, _) = pairs(100, seed=1), pairs(90, seed=2)
    result = sc.fit(np.vstack([source, more]), np.vstack([target, other]), method)
    assert result.verdict == "ambiguous"
    assert rotation_error(result, first) < 1
    assert rotation_error(result.alternatives[0], second) < 1


@pytest.mark.parametrize("method", ["least-squares", "sdp", *ROBUST])
def test_four_nearly_coplanar_pairs_turned_half_round(method):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        source = np.array([[0, 0, 0], [1, 0, 0], [1, 2, 0], [0, 1.5, 0]]) + rng.normal(0, 1e-4, (4, 3))
        truth = sc.Linear.from_parts(Rotation.from_rotvec(np.pi * direction(rng)).as_matrix(), np.ones(3))
        result = sc.fit(
            source, truth(source) + rng.normal(0, 1e-3, (4, 3)), method, allow_mirror=seed % 2 == 1
        )
        assert result.verdict == "good"
        assert np.linalg.det(result.matrix) == pytest.approx(1)
        assert result.rmse < 3e-3
        assert rotation_error(result, truth) < 0.3


@pytest.mark.parametrize("method", ["least-squares", "sdp", *ROBUST])
def test_a_mirror_image_fails_unless_allowed(method):
    source, target, *_ = pairs(200, 0.2 * (method in ROBUST))
    result = sc.fit(source * [1, 1, -1], target, method)
    assert np.linalg.det(result.matrix) > 0
    assert result.verdict == "failed"
    assert "mirror" in result.reasons[0]
    result = sc.fit(source * [1, 1, -1], target, method, allow_mirror=True)
    assert np.linalg.det(result.matrix) < 0
    assert result.verdict == "good"


def test_another_unit_is_named():
    source, target, *_ = pairs(30)
    assert "units" in sc.fit(source, 1000 * target).reasons[0]
    assert sc.fit(source, 1000 * target, model="similarity").transform.scale == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize(("outliers", "bound"), [(0.0, 0.05), (0.5, 0.02), (0.99, 0.05)])
def test_a_clique_solver_takes_25000_rows(outliers, bound):
    source, target, truth, _ = pairs(25_000, outliers)
    tracemalloc.start()
    result = sc.fit(source, target, "teaser", noise_bound=bound)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rotation_error(result, truth) < 0.5
    assert peak < 300e6


@pytest.mark.parametrize("method", ROBUST)
def test_repeats_strays_and_missing_values_do_not_pull(method):
    source, target, truth, _ = pairs(3000, 0.2)
    source[:2000] = target[:2000] = 0
    source[2000], target[2001], target[2002, 1], source[2003, 0] = 1e12, -1e15, np.nan, np.inf
    result = sc.fit(source, target, method)
    assert result.verdict == "good"
    assert rotation_error(result, truth) < 0.3
    assert result.dropped == (1, 1)
    assert not result.inliers[:2004].any()


@pytest.mark.parametrize("model", ["rigid", "similarity"])
def test_the_covariance_is_the_scatter_of_repeats(model):
    rng = np.random.default_rng(0)
    source, truth = rng.random((12, 3)) * [30, 10, 5] + 100, random_motion(rng, 50)
    deviations, ratios = rng.uniform(0.01, 0.05, 12), []
    for _ in range(200):
        target = truth(source) + rng.normal(size=(12, 3)) * deviations[:, None]
        result = sc.fit(source, target, model=model, weights=deviations**-2)
        change = truth @ result.transform.inverse()
        error = np.r_[change(result.pivot) - result.pivot, Rotation.from_matrix(change.linear).as_rotvec()]
        ratios.append(error @ np.linalg.solve(result.covariance, error) / 6)
    assert np.mean(ratios) == pytest.approx(1.07, abs=0.15)  # the mean of F(6, 30)
    assert np.array_equal(pickle.loads(pickle.dumps(result)).covariance, result.covariance)


def test_a_noisy_line_leaves_its_turn_free():
    rng = np.random.default_rng(0)
    line = np.linspace(0, 1, 200)[:, None] * [1, 0, 0]
    result = sc.fit(*(line + rng.normal(0, 1e-3, (2, 200, 3))))
    assert result.verdict == "ambiguous"
    assert result.weak_directions == ("a turn about x",)


def test_two_marks_in_the_plane_and_many_dimensions():
    result = sc.fit([[0, 0], [1, 0]], [[5, 5], [5, 7]], model="similarity")
    assert np.allclose(result.matrix, [[0, -2, 5], [2, 0, 5], [0, 0, 1]])
    points = np.random.default_rng(0).normal(size=(30, 6))
    assert np.allclose(
        sc.fit(points, np.roll(points, 2, axis=1)).transform(points), np.roll(points, 2, axis=1)
    )


CUBE = np.random.default_rng(0).random((10, 3))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((CUBE, CUBE[:9]), {}, "one shape"),
        ((CUBE[:2], CUBE[:2]), {}, "too few"),
        ((CUBE, CUBE), {"weights": np.arange(10) < 2}, "too few"),
        ((CUBE[:, :1] * [1, 2, 3], CUBE), {}, "collinear"),
        ((CUBE, CUBE), {"weights": [1, 2]}, "weights"),
        ((CUBE, CUBE, "icp"), {}, "in register"),
        ((CUBE, CUBE, "lsq"), {}, "choose from"),
        ((CUBE, CUBE), {"noise_bound": 1}, "every pair"),
        ((CUBE, CUBE, "gnc"), {"noise_bound": -1}, "positive"),
        ((CUBE, CUBE, "gnc"), {"normals": CUBE}, "sdp"),
        ((CUBE, CUBE, "sdp"), {"normals": CUBE, "directions": CUBE}, "not both"),
        ((CUBE, CUBE, "sdp"), {"normals": CUBE[:3]}, "shape"),
        ((CUBE, CUBE, "sdp"), {"model": "similarity"}, "only rigid"),
    ],
)
def test_refusals_name_the_cause(arguments, options, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.fit(*arguments, **options)


def test_register_points_to_fit():
    with pytest.raises(sc.InputError, match="call fit"):
        sc.register(CUBE, CUBE, method="gnc")


def test_a_true_pair_far_away_costs_the_others_no_digits():
    source, truth = pairs(20_000)[0], random_motion(np.random.default_rng(0), 0.1, 10)
    source[0] = 5e5
    assert rmse(source[1:], sc.fit(source, truth(source)), truth) < 1e-4
