"""Features place clouds whose shapes cannot, and count for nothing where they disagree."""

import pickle

import numpy as np
import pytest
from painted import ball, coloured, disc, niches, pipe, pose, rms, smooth, spots, wall

import sinkhorn_cpd as sc
from sinkhorn_cpd.kernels.bvh import pack
from sinkhorn_cpd.kernels.regression import local_lines

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def section(seed, sample=disc, count=900, noise=0.3):
    """Return a moved source, a target, their features, and where the source belongs."""
    rng = np.random.default_rng(seed)
    genes, source, target = smooth(rng, 2, 0.18, 4), sample(rng, count), sample(rng, count)
    features = [genes(points) + rng.normal(0, noise, (len(points), 4)) for points in (source, target)]
    return pose(rng, 2)(source), target, features, source


@pytest.mark.parametrize("dimension", [2, 3])
def test_local_lines_match_a_dense_regression(dimension):
    rng = np.random.default_rng(0)
    queries, points, weights = disc(rng, 37, dimension), disc(rng, 500, dimension), rng.random(500)
    values = rng.normal(size=(500, 2)).astype(np.float32)
    masses, offsets, means, slopes = local_lines(pack(queries), pack(points), weights, values, 0.2)
    for row, query in enumerate(queries):
        squares = ((points - query) ** 2).sum(axis=1) / 0.2**2
        window = weights * np.exp(-squares / 2) * (squares < 2.8**2)
        cov = np.cov(np.hstack([points, values]).T, aweights=window, bias=True)
        ridged = cov[:-2, :-2] + 0.06 * 0.2**2 * np.eye(dimension)
        assert masses[row] == pytest.approx(window.sum(), rel=1e-3)
        assert query + offsets[:, row] == pytest.approx(window @ points / window.sum(), abs=1e-3)
        assert means[:, row] == pytest.approx(window @ values / window.sum(), abs=1e-3)
        assert slopes[:, :, row] == pytest.approx(np.linalg.solve(ridged, cov[:-2, -2:]).T, abs=1e-2)


@pytest.mark.parametrize("shape", [wall, pipe, ball])
def test_colour_places_a_shape_that_slides_under_another_white_balance(shape):
    rng = np.random.default_rng(1)
    paint, source, target, motion = (
        smooth(rng, 3, 0.12),
        shape(rng, 4000, 0.5),
        shape(rng, 4000),
        pose(rng, 3),
    )
    clouds = coloured(motion(source), paint(source), [1.3, 0.9, 0.6]), coloured(target, paint(target))
    result = sc.register(*clouds)
    assert result.verdict == "good"
    assert rms(result.transform(clouds[0].points), source) < 0.002
    assert 1e-5 < np.sqrt(np.linalg.eigvalsh(result.covariance)[-1]) < 0.003
    if shape is wall:
        assert sc.register(*clouds, features=None, init=result.transform).verdict == "ambiguous"


@pytest.mark.parametrize(("sample", "seed"), [(disc, 0), (spots, 1)])
def test_a_round_section_is_placed_by_its_genes(sample, seed):
    source, target, (own, other), truth = section(seed, sample)
    own[::7, 1] = np.nan
    result = sc.register(source, target, features=(3 * own + 5, other), threads=1)
    assert result.verdict == "good"
    assert rms(result.transform(source), truth) < 0.02
    assert np.array_equal(sc.register(source, target, features=(3 * own + 5, other)).matrix, result.matrix)


def test_long_vectors_place_a_section_at_another_scale():
    source, target, features, truth = section(2, noise=0.0)
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 200)) * (rng.random(200) < 0.2)
    features = tuple(one @ mixing + rng.normal(size=(len(one), 200)) for one in features)
    result = sc.register(40 * source, target, features=features, model="similarity")
    assert result.verdict == "good"
    assert rms(result.transform(40 * source), truth) < 0.02


@pytest.mark.parametrize(
    "names", [np.array(["b", "e", "a", "f", "d", "c"]), np.array([7, 900, 8, -3, 55, 0])]
)
def test_text_and_whole_numbers_are_categories(names):
    rng = np.random.default_rng(3)
    label, source, target = niches(rng, 2, 50), disc(rng, 1200), disc(rng, 1200)
    moved = sc.Cloud(pose(rng, 2)(source), {"Type": names[label(source)]})
    result = sc.register(moved, sc.Cloud(target, {"type": names[label(target)]}), features="type")
    assert result.verdict == "good"
    assert rms(result.transform(moved.points), source) < 0.025


def test_locks_hold_while_intensity_places_the_rest():
    rng = np.random.default_rng(4)
    paint, source, target = smooth(rng, 3, 0.1, 1), wall(rng, 4000, 0.3), wall(rng, 4000)
    moved, fixed = (
        sc.Cloud(points + shift, {"intensity": (3000 + gain * paint(points)[:, 0]).astype(np.uint16)})
        for points, shift, gain in ((source, [0.4, -0.3, 0], 500), (target, 0, 200))
    )
    result = sc.register(moved, fixed, features=["intensity"], lock=["rx", "ry", "rz"])
    assert result.verdict == "good"
    assert result.matrix[:3, :3] == pytest.approx(np.eye(3), abs=1e-12)
    assert result.matrix[:3, 3] == pytest.approx([-0.4, 0.3, 0], abs=0.002)


@pytest.mark.parametrize(("grain", "channels"), [(1.0, 2), (0.3, 12), (0.12, 3), (0.001, 6)])
def test_unrelated_features_give_no_good_pose(grain, channels):
    rng = np.random.default_rng(5)
    clouds = spots(rng, 500), spots(rng, 500)
    features = tuple(smooth(rng, 2, grain, channels)(points) for points in clouds)
    assert sc.register(*clouds, features=features).verdict != "good"


def test_stripes_leave_one_shift_open_and_it_stays_at_the_guess():
    rng = np.random.default_rng(6)
    stripes, source, target = smooth(rng, 1, 0.08), wall(rng, 3000, 0.4), wall(rng, 3000)
    features = stripes(source[:, 1:2]), stripes(target[:, 1:2])
    result = sc.register(source + np.array([0, 0.04, 0]), target, features=features, init=np.eye(4))
    assert result.verdict == "ambiguous"
    assert result.weak_directions == ("a shift along x",)
    assert result.matrix[:3, 3] == pytest.approx([0, -0.04, 0], abs=0.015)


def test_tiles_are_ambiguous():
    rng = np.random.default_rng(7)
    clouds = wall(rng, 3000, 0.4), wall(rng, 3000)
    features = tuple(np.sign(np.sin(9 * points[:, :2]).prod(axis=1)) for points in clouds)
    assert sc.register(*clouds, features=features).verdict == "ambiguous"


@pytest.mark.parametrize("method", ["auto", "cpd"])
def test_features_that_disagree_leave_the_shapes_result(method):
    rng = np.random.default_rng(8)
    hills, clouds = smooth(rng, 2, 0.3, 1), [wall(rng, 2500), wall(rng, 2500)]
    source, target = (points + [0, 0, 0.15] * hills(points[:, :2]) for points in clouds)
    moved, features = pose(rng, 3, 0.2, 0.05)(source), tuple(rng.normal(size=(2, 2500, 3)))
    plain, result = (sc.register(moved, target, features=one, method=method) for one in (None, features))
    assert result.verdict == plain.verdict
    assert rms(result.transform(moved), plain.transform(moved)) < 1e-3


def test_colour_that_is_mapped_on_askew_leaves_the_shapes_result():
    rng = np.random.default_rng(13)
    hills, paint, clouds = smooth(rng, 2, 0.3, 1), smooth(rng, 3, 0.1), [wall(rng, 3000), wall(rng, 3000)]
    source, target = (points + [0, 0, 0.03] * hills(points[:, :2]) for points in clouds)
    result = sc.register(
        coloured(source, paint(source + np.array([0.1, 0, 0]))), coloured(target, paint(target))
    )
    assert rms(result.transform(source), source) < 0.005


def test_a_named_method_is_judged_by_the_features_too():
    rng = np.random.default_rng(14)
    paint, source, target = smooth(rng, 3, 0.1), wall(rng, 3000, 0.4), wall(rng, 3000)
    clouds = coloured(source + np.array([0.04, 0, 0]), paint(source)), coloured(target, paint(target))
    result = sc.register(*clouds, method="sinkhorn-cpd", init=np.eye(4))
    assert result.verdict == "good"
    assert result.matrix[:3, 3] == pytest.approx([-0.04, 0, 0], abs=0.005)


@pytest.mark.parametrize("method", ["sinkhorn-cpd", "cpd", "filterreg", "rpot", "robot", "rpm"])
def test_soft_methods_turn_a_disc_by_its_features(method):
    _, target, features, truth = section(9, count=500, noise=0.1)
    source = sc.Linear.from_parts(np.array([[0.96, -0.28], [0.28, 0.96]]), np.zeros(2))(truth)
    errors = [
        rms(sc.register(source, target, method=method, features=one).transform(source), truth)
        for one in (tuple(features), None)
    ]
    assert errors[0] < 0.04 < errors[1]


@pytest.mark.parametrize("model", ["affine", "nonrigid", "tps"])
def test_a_warp_follows_the_features(model):
    rng = np.random.default_rng(10)
    genes, source, target = smooth(rng, 2, 0.18, 4), disc(rng, 900), disc(rng, 900)
    bend = smooth(rng, 2, 0.9, 2) if model != "affine" else lambda points: points[:, ::-1] * 2
    truth, moved = source + 0.05 * bend(source), pose(rng, 2)(source)
    result = sc.register(moved, target, features=(genes(truth), genes(target)), model=model)
    assert result.verdict == "good"
    assert rms(result.transform(moved), truth) < 0.025
    assert len(repr(result)) < 400


def test_batches_and_merges_take_features():
    rng = np.random.default_rng(11)
    paint, places = smooth(rng, 3, 0.1, 1), [wall(rng, 3000, shift) for shift in (0, 0.8, 1.6)]
    scans = [sc.Cloud(pose(rng, 3)(points), {"heat": paint(points)[:, 0]}) for points in places]
    (pair,) = sc.register_batch([(scans[0], scans[1])], features="heat", workers=1)
    merged = sc.register_many(scans, features="heat", workers=1)
    assert pair.verdict == merged.verdict == "good"
    ends = [
        sc.Linear(getattr(merged.poses[k], "matrix", merged.poses[k]))(scans[k].points[:50]) for k in (0, 2)
    ]
    true = np.linalg.norm(places[0][:50] - places[2][:50], axis=1)
    assert np.linalg.norm(ends[0] - ends[1], axis=1) == pytest.approx(true, abs=0.005)


def test_a_result_with_features_can_be_sent_to_another_process():
    source, target, features, _ = section(12, count=400)
    result = sc.register(source, target, features=tuple(features))
    assert (pickle.loads(pickle.dumps(result)).plan() != result.plan()).nnz == 0


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("heat", "the target has no attribute 'heat'.* it has 'a'"),
        ("colour", "the source has no attribute 'colour'"),
        ("PC*", "no attribute of both clouds matches"),
        ((np.ones((50, 2)), np.ones((60, 3))), "2 in the source, 3 in the target"),
        ((np.ones((50, 2)), np.ones((59, 2))), "the target has 60 rows"),
        ((np.full(50, "x"), np.ones(60)), "real numbers"),
        (True, "features must be"),
    ],
)
def test_unusable_features_are_named(features, message):
    rng = np.random.default_rng(0)
    source = sc.Cloud(disc(rng, 50), {"heat": rng.random(50)})
    with pytest.raises(sc.InputError, match=message):
        sc.register(source, sc.Cloud(disc(rng, 60), {"a": np.ones(60)}), features=features)


@pytest.mark.parametrize("count", [4, 20, 40, 150])
@pytest.mark.parametrize("dimension", [2, 3])
def test_scarce_features_break_nothing(count, dimension):
    rng = np.random.default_rng(count)
    points, values = disc(rng, count, dimension), rng.normal(size=(count, 10))
    values[2:] = np.nan
    result = sc.register(points + 0.01, points, features=(values, values))
    assert rms(result.transform(points + 0.01), points) < 1e-6
    assert np.isfinite(result.plan().data).all()
