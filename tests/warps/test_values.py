"""A warp is a function of position: it applies to any points, inverts, composes, saves and exports."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.warps import made_up_warp

SAMPLES = Path(__file__).parents[1] / "data" / "transforms"
SOURCE = 100 * made_up_shape(2000) + [40, -200, 900]
TRUTH = made_up_warp(SOURCE, np.random.default_rng(0), 0.1)
RADIUS = np.sqrt(SOURCE.var(axis=0).sum())
MOTION = random_motion(np.random.default_rng(0), 50)


@cache
def fitted(name):
    model = sc.ShapeModel([TRUTH(SOURCE) - SOURCE], [1.0]) if name == "shape" else name
    return sc.register(SOURCE, TRUTH(SOURCE)[::-1], model=model).transform


@pytest.fixture(params=["nonrigid", "tps", "shape"])
def warp(request):
    return fitted(request.param)


def test_it_is_a_function_of_position(warp):
    moved, order = warp(SOURCE), np.random.default_rng(0).permutation(len(SOURCE))
    assert np.allclose(warp(SOURCE[7]), moved[7], rtol=0, atol=1e-9)
    assert np.allclose(warp(SOURCE[order]), moved[order], rtol=0, atol=1e-9)
    others = 100 * made_up_shape(150_000, seed=1) + [40, -200, 900]
    assert np.linalg.norm(warp(others) - TRUTH(others), axis=1).mean() < 5e-3 * RADIUS
    assert warp(np.empty((0, 3))).shape == (0, 3)
    assert np.isnan(warp([[np.nan, 0, 0], SOURCE[0]])).any(axis=1).tolist() == [True, False]


def test_the_inverse_undoes_it(warp):
    back = warp.inverse()
    assert abs(back(warp(SOURCE)) - SOURCE).max() < 1e-4 * RADIUS
    assert abs(warp(back(TRUTH(SOURCE))) - TRUTH(SOURCE)).max() < 1e-4 * RADIUS
    assert back.inverse() is warp


def test_it_composes_saves_and_loads(warp, tmp_path):
    some, other = SOURCE[::20], fitted("tps")
    for composed, expected in (
        (warp, warp(some)),
        (MOTION @ warp, MOTION(warp(some))),
        (warp @ MOTION.inverse() @ MOTION, warp(some)),
        (other.inverse() @ warp, other.inverse()(warp(some))),
    ):
        assert np.allclose(composed(some), expected, rtol=0, atol=1e-6)
        composed.save(tmp_path / "w.json")
        assert np.allclose(sc.load_transform(tmp_path / "w.json")(some), composed(some), rtol=0, atol=1e-9)
    with pytest.raises(sc.InputError, match="only a matrix"):
        warp.save(tmp_path / "m.txt")
    assert not (tmp_path / "m.txt").exists()


def test_a_stored_sample_of_every_kind_opens():
    warp = sc.load_transform(SAMPLES / "warps-v1.json")
    notes = json.loads((SAMPLES / "warps-v1.json").read_text())
    assert np.allclose(warp(notes["points"]), notes["images"], rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("part", "value"), [("widths", [0.0]), ("weights", [[1, 2]]), ("frame", 3), ("box", [[0, 0, 0]] * 2)]
)
def test_a_damaged_file_is_refused(part, value, tmp_path):
    fitted("nonrigid").save(path := tmp_path / "w.json")
    document = json.loads(path.read_text())
    document["transform"][part] = value
    path.write_text(json.dumps(document))
    with pytest.raises(sc.InputError, match="do not fit together"):
        sc.load_transform(path)


def test_normals_stay_square_to_a_warped_surface():
    warp, along = fitted("nonrigid"), np.array([1e-3, 0, 0])
    moved = warp(sc.Cloud(SOURCE, {"normals": np.tile([0.0, 0.6, 0.8], (len(SOURCE), 1))}))
    tangents = (warp(SOURCE + along) - moved.points) / 1e-3
    assert abs(np.einsum("ij,ij->i", tangents, moved.attributes["normals"])).max() < 1e-3


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".tfm"])
@pytest.mark.parametrize(("dimension", "ras"), [(2, False), (3, False), (3, True)])
def test_itk_agrees(ending, dimension, ras, tmp_path):
    itk = pytest.importorskip("SimpleITK")
    source, path = SOURCE[::10, :dimension], tmp_path / f"field{ending}"
    bent = made_up_warp(source, np.random.default_rng(0), 0.05)(source)
    warp, signs = sc.fit(source, bent, model="nonrigid").transform, np.array([-1, -1, 1] if ras else 1)
    if ending == ".tfm":  # which resamples, and so leads from the target to the source
        warp.save(path, ras=ras)
        theirs, points, expected = itk.ReadTransform(str(path)), warp(source), source
    else:
        warp.export_field(path, ras=ras)
        theirs, points, expected = itk.DisplacementFieldTransform(itk.ReadImage(path)), source, warp(source)
    found = signs * np.array([theirs.TransformPoint(point.tolist()) for point in signs * points])
    assert abs(found - expected).max() < 5e-4 * RADIUS


def test_a_field_is_refused_before_it_fills_the_disk(tmp_path):
    for path, options, words in (
        ("f.nrrd", {"spacing": 1e-3}, "limit"),
        ("f.nii", {}, "nrrd"),
        ("f.mha", {"bounds": [[0, 0, 0], [1, 1, 0]]}, "bounds"),
    ):
        with pytest.raises(sc.InputError, match=words):
            fitted("tps").export_field(tmp_path / path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("dimension", "kernel"), [(2, "thin_plate_spline"), (3, "linear")])
def test_a_spline_through_pairs_is_scipys(dimension, kernel):
    points = np.random.default_rng(0).random((130, dimension))
    goals = made_up_warp(points, np.random.default_rng(1), 0.1)(points[:30])
    result = sc.fit(points[:30], goals, model="tps")
    assert result.rmse < 1e-5
    assert (
        abs(
            result.transform(points) - RBFInterpolator(points[:30], goals, kernel=kernel, degree=1)(points)
        ).max()
        < 1e-3
    )


@pytest.mark.parametrize("model", ["nonrigid", "tps"])
def test_many_noisy_pairs_are_smoothed_and_false_ones_fail(model):
    noisy = TRUTH(SOURCE) + np.random.default_rng(0).normal(0, 1, SOURCE.shape)
    assert (sc.fit(SOURCE, noisy, model=model).transform(SOURCE) - TRUTH(SOURCE)).std() < 0.3
    with pytest.warns(sc.RegistrationWarning, match="do not match"):
        sc.fit(SOURCE, noisy[::-1], model=model)
