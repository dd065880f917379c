"""What the default finds for affine maps and warps, and what it says about it."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.warps import errors, made_up_pair, made_up_warp, warp_cases

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")

MODELS = ["affine", "nonrigid", "tps"]
SHEAR = np.array([[1.2, 0.2, 0], [-0.1, 0.9, 0.15], [0.1, 0, 1.1]])


def outline(count):
    angles = np.linspace(0.3, 6, count)
    radii = 0.7 + 0.2 * np.sin(2 * angles) + 0.12 * np.cos(3 * angles + 1)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]


def deformation(source, model="nonrigid", seed=0, bend=0.1):
    size = source.shape[1]
    if model == "affine":
        return lambda points: points @ SHEAR[:size, :size] + 0.3
    return made_up_warp(source, np.random.default_rng(seed), bend)


def shuffled(points):
    return np.random.default_rng(0).permutation(points)


def percent(result, source, truth):
    return errors(result.transform(source), truth)["percent"]


@cache
def usual(model):
    source = made_up_shape(1500)
    truth = random_motion(np.random.default_rng(1), 2, 140)(deformation(source, model)(source))
    return source, truth, sc.register(source, shuffled(truth), model=model)


@pytest.mark.parametrize("model", MODELS)
def test_a_copy_comes_back_from_any_pose(model):
    source, truth, result = usual(model)
    assert result.verdict == "good" and result.overlap > 0.99
    assert percent(result, source, truth) < 0.1
    assert np.mean(result.correspondences(one_to_one=True)[0] == np.argsort(shuffled(np.arange(1500)))) > 0.99


def test_only_an_affine_map_has_a_matrix():
    source, _, result = usual("affine")
    assert np.allclose(source @ result.matrix[:3, :3].T + result.matrix[:3, 3], result.transform(source))
    with pytest.raises(sc.InputError, match="transform"):
        _ = usual("tps")[2].matrix


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("unit", "offset"), [(1e-3, 0), (1e3, 0), (1, 5_300_000)])
def test_the_unit_and_the_origin_do_not_matter(model, unit, offset):
    source, truth, expected = usual(model)
    found = sc.register(source * unit + offset, shuffled(truth) * unit + offset, model=model)
    assert (
        abs((found.transform(source * unit + offset) - offset) / unit - expected.transform(source)).max()
        < 5e-4
    )
    assert found.verdict == "good"


@pytest.mark.parametrize("model", MODELS)
def test_metres_against_millimetres(model):
    source, truth, _ = usual(model)
    assert percent(sc.register(source, shuffled(truth) * 1000, model=model), source, truth * 1000) < 0.1


def test_threads_do_not_change_a_warp():
    source, target, _ = made_up_pair("resampled", 0, count=2500)
    one, two = (sc.register(source, target, model="nonrigid", threads=count) for count in (1, 2))
    assert np.array_equal(one.transform(source), two.transform(source))


@pytest.mark.parametrize(("kind", "limit"), [("noisy", 0.6), ("resampled", 2), ("cluttered", 3), ("cut", 3)])
def test_imperfect_targets(kind, limit):
    source, target, truth = made_up_pair(kind, 1, count=3000)
    result = sc.register(source, shuffled(target), model="nonrigid")
    assert result.verdict == "good" and percent(result, source, truth) < limit


def sheet(side):
    plan = np.mgrid[:side, :side].reshape(2, -1).T / side * [1, 0.8]
    return np.column_stack([plan, 0.1 * np.sin(5 * plan[:, 0]) * np.cos(3 * plan[:, 1] + 1)])


AWKWARD = {
    "even outline": lambda: outline(200),
    "grid": lambda: sheet(25),
    "flat": lambda: made_up_shape(1500) * [1, 0.7, 0],
    "volume": lambda: made_up_shape(1500) * np.random.default_rng(0).random((1500, 1)) ** (1 / 3),
    "few": lambda: made_up_shape(150),
    "repeats": lambda: np.repeat(made_up_shape(600), 20, axis=0),
    "dense curve": lambda: outline(100_000)[np.random.default_rng(0).choice(100_000, 6000, replace=False)],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_copies_of_awkward_shapes(name):
    source = AWKWARD[name]()
    truth = deformation(source)(source)
    assert percent(sc.register(source, shuffled(truth), model="nonrigid"), source, truth) < 0.1


def test_strays_and_missing_values_do_not_pull():
    source, truth, _ = usual("nonrigid")
    junk = [[1e7, 0, 0], [np.nan, 0, 0], *[[0, 0, 0]] * 2000]
    result = sc.register(np.vstack([source, junk[:2]]), np.vstack([shuffled(truth), junk]), model="nonrigid")
    assert result.dropped == (1, 1) and percent(result, source, truth) < 0.1


def test_a_target_that_is_sampled_unevenly():
    source, pool = made_up_shape(3000, 3), made_up_shape(12_000, 3, 1)
    chosen = np.argsort(np.random.default_rng(0).exponential(size=len(pool)) / np.exp(2 * pool[:, 0]))[:4000]
    warp = deformation(source)
    assert percent(sc.register(source, warp(pool[chosen]), model="nonrigid"), source, warp(source)) < 3


def test_two_million_points():
    source = np.random.default_rng(0).random((2_000_000, 3)) * [1, 0.7, 0]
    source[:, 2] = 0.15 * np.sin(6 * source[:, 0]) * np.cos(4 * source[:, 1] + 1)
    truth = deformation(source, bend=0.05)(source)
    result = sc.register(source, truth[::-1], model="nonrigid")
    assert result.verdict == "good" and percent(result, source, truth) < 0.1


@pytest.mark.parametrize("model", MODELS)
def test_unrelated_shapes_fail(model):
    result = sc.register(made_up_shape(1500), np.random.default_rng(0).normal(size=(1500, 3)), model=model)
    assert result.verdict == "failed" and result.reasons


def test_an_affine_map_says_when_a_warp_is_needed():
    source, target, _ = made_up_pair("copy", 0, count=3000)
    result = sc.register(source, target, model="affine")
    assert result.verdict == "failed" and "poor" in result.reasons[0]


def test_a_fold_is_reported():
    source = np.random.default_rng(0).random((300, 2))
    truth = source + np.outer(0.25 * np.sin(2 * np.pi * source[:, 0]), [1, 0])
    result = sc.register(source, truth, model="tps", landmarks=(source[:100], truth[:100]))
    assert result.verdict != "good" and "folds" in " ".join(result.reasons)


def test_a_sphere_is_ambiguous():
    rays = np.random.default_rng(0).normal(size=(3000, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    result = sc.register(rays[:1500], 1.2 * rays[1500:], model="nonrigid")
    assert result.verdict == "ambiguous" and result.weak_directions


@pytest.mark.parametrize("model", ["nonrigid", "tps"])
def test_the_neighbours_of_landmarks_follow(model):
    """A twisted cylinder has the same shape, so only the 100 pairs show the twist."""
    turns, heights = np.random.default_rng(0).random((2, 6000))

    def cylinder(twist):
        angles = 2 * np.pi * turns + twist * heights**2
        return np.column_stack([np.cos(angles), np.sin(angles), 3 * heights])

    source, truth, target = cylinder(0)[:3000], cylinder(1)[:3000], cylinder(1)[3000:]
    result = sc.register(source, target, model=model, landmarks=(source[:100], truth[:100]))
    gaps = np.linalg.norm(result.transform(source) - truth, axis=1)
    neighbours = KDTree(source).query(source[:100], 6)[1]
    assert result.verdict == "good" and gaps[neighbours].max() < 0.1 and gaps.mean() < 0.02


def test_a_mirror_image_needs_permission():
    source, truth, _ = usual("nonrigid")
    target = shuffled(truth) * [-1, 1, 1]
    assert sc.register(source, target, model="nonrigid").verdict != "good"
    allowed = sc.register(source, target, model="nonrigid", allow_mirror=True)
    assert percent(allowed, source, truth * [-1, 1, 1]) < 0.1


def test_weights_of_zero_delete_rows():
    source, truth, expected = usual("nonrigid")
    junk, weights = np.random.default_rng(0).normal(size=(600, 3)), np.r_[np.ones(1500), np.zeros(600)]
    found = sc.register(source, np.vstack([shuffled(truth), junk]), model="nonrigid", target_weights=weights)
    assert abs(found.transform(source) - expected.transform(source)).max() < 1e-6


@pytest.mark.parametrize("model", [sc.Nonrigid, sc.ThinPlate])
def test_smoothness_stiffens(model):
    source, target, _ = made_up_pair("copy", 0, count=600)
    init, bends = sc.fit(source, target, model="similarity").transform, []
    for smoothness in (1, 10, 1000):
        moved = sc.register(source, target, model=model(smoothness=smoothness), init=init).transform(source)
        bends.append(sc.fit(source, moved, model="affine").rmse)
    assert bends[0] > bends[1] > 10 * bends[2]
    with pytest.raises(sc.InputError, match="smoothness"):
        model(smoothness=0)


@pytest.mark.parametrize("method", ["auto", "sinkhorn-cpd", "cpd"])
@pytest.mark.parametrize("model", [*MODELS, "shape"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_every_model_with_every_method_in_both_dimensions(method, model, dimension):
    rng = np.random.default_rng(0)
    source = made_up_shape(600) if dimension == 3 else outline(3000)[rng.choice(3000, 100, replace=False)]
    truth = deformation(source, model, bend=0.05)(source)
    if model == "shape":
        modes = [truth - source, *(deformation(source, seed=seed)(source) - source for seed in (1, 2))]
        model = sc.ShapeModel(modes, np.ones(3))
    assert percent(sc.register(source, shuffled(truth), model=model, method=method), source, truth) < 0.5


def test_a_shape_model_finds_its_coefficients_and_completes_a_part():
    mean, amounts = made_up_shape(2000), np.array([2.0, -1.0, 0.5, 1.5])
    modes = np.array([deformation(mean, seed=seed, bend=0.04)(mean) - mean for seed in range(4)])
    truth = 30 * random_motion(np.random.default_rng(0), 1, 120)(mean + np.tensordot(amounts, modes, 1))
    model = sc.ShapeModel(modes.reshape(4, -1), np.full(4, 4.0))
    result = sc.register(mean, shuffled(truth[mean[:, 0] < 0.3]), model=model)
    assert np.allclose(result.transform.coefficients, amounts, atol=0.02)
    assert result.verdict == "good" and percent(result, mean, truth) < 0.1
    with pytest.raises(sc.InputError, match="must have the shape"):
        sc.register(mean[1:], truth, model=model)


def test_warps_refuse_what_they_cannot_do():
    source = made_up_shape(100)
    for options, words in (({"lock": ["tz"]}, "locks"), ({"method": "gicp"}, "cannot fit")):
        with pytest.raises(sc.InputError, match=words):
            sc.register(source, source, model="nonrigid", **options)
    with pytest.raises(sc.InputError, match="2-D or 3-D"):
        sc.register(np.tile(source, 2), np.tile(source, 2), model="tps")


@pytest.mark.parametrize(
    ("folder", "words", "column", "limit"),
    [
        ("nonrigid", ["bunny"], "percent", 0.8),
        ("nonrigid", ["face"], "percent", 2.7),
        ("nonrigid", ["armadillo"], "percent", 1.1),
        ("lung-copd", ["keypoints"], "distance", 2.8),
        ("chui-rangarajan", ["def_3", "def_5", "noise_4", "outlier_3", "occlusion_4"], "percent", 6.0),
    ],
)
def test_published_pairs(data, folder, words, column, limit):
    found = []
    for case in warp_cases([data / folder], words, trials=3):
        source, target, truth = case.load()
        warp = sc.register(source, target, model="nonrigid").transform
        found.append(errors(warp(source), truth)[column])
        if folder == "nonrigid":
            some = source[::10]
            assert abs(warp.inverse()(warp(some)) - some).max() < 1e-4 * np.sqrt(source.var(axis=0).sum())
    assert np.mean(found) < limit


def test_a_symmetric_bowl_is_not_pressed_inside_out():
    """Turned over and everted, it would fit as well, with left and right swapped."""

    def bowl(seed):
        x, y = np.random.default_rng(seed).uniform(-1, 1, (2, 4000))
        bumps = 0.3 * np.exp(-25 * (x**2 + y**2)) - 0.15 * np.exp(
            -30 * ((abs(x) - 0.4) ** 2 + (y - 0.3) ** 2)
        )
        return np.column_stack([0.75 * x, y, bumps - 0.5 * (x**2 + y**2)])[x**2 + y**2 < 1]

    source, motion = bowl(0), random_motion(np.random.default_rng(0), 1, 150)
    warp = deformation(source)
    result = sc.register(source, motion(warp(bowl(1))), model="nonrigid")
    assert percent(result, source, motion(warp(source))) < 5
