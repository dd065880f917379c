"""Warps of partial views, other postures, scattered points and lattices, and the verdicts on them."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_figure, made_up_nuclei, made_up_shape
from sinkhorn_cpd.bench.warps import errors, made_up_warp
from sinkhorn_cpd.geometry.correspondence import correspond
from sinkhorn_cpd.transforms.graph import GraphWarp

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def percent(result, source, truth):
    return errors(result.transform(source), truth)["percent"]


@cache
def postures():
    source, truth = made_up_figure(3000, (0, 1), 0)
    motion = random_motion(np.random.default_rng(0), 1, 150)
    target = motion(made_up_figure(3000, (1,), 1)[0])
    return source, motion(truth), sc.register(source, target, model="nonrigid")


def test_limbs_follow_a_change_of_posture():
    source, truth, result = postures()
    assert isinstance(result.transform, GraphWarp) and result.verdict == "good" and result.confidence > 0.6
    assert percent(result, source, truth) < 8 and result.overlap > 0.9


def test_a_change_of_posture_is_a_value(tmp_path):
    source, _, result = postures()
    warp, others = result.transform, made_up_figure(500, (0,), 2)[0]
    warp.save(tmp_path / "posture.json")
    assert np.array_equal(sc.load_transform(tmp_path / "posture.json")(others), warp(others))
    assert np.quantile(abs(warp.inverse()(warp(others)) - others), 0.98) < 1e-6
    assert np.isfinite(warp.inverse()(np.random.default_rng(0).normal(size=(200, 3)) * 3)).all()
    assert (np.linalg.det(warp.jacobian(source[:200])) > 0).all()


def test_a_limb_left_behind_is_not_good():
    source, target = made_up_figure(3000, (0,), 0)[0], made_up_figure(3000, (1,), 1)[0]
    result = sc.register(source, target, model="tps")
    assert result.verdict != "good" and result.confidence < 0.3


@pytest.mark.parametrize("seed", range(2))
def test_what_a_view_does_not_show_keeps_its_shape(seed):
    source, other = (made_up_shape(3000, seed, draw) * [1, 0.8, 0.5] for draw in (0, 1))
    warp = made_up_warp(source, np.random.default_rng(seed), 0.03)
    result = sc.register(source, warp(other[other[:, 2] > 0]), model="nonrigid", init=np.eye(4))
    assert result.verdict == "good" and percent(result, source, warp(source)) < 4


@pytest.mark.parametrize("seed", range(2))
def test_nuclei_are_paired_honestly(seed):
    source, target, partners = made_up_nuclei(seed)
    result = sc.register(source, random_motion(np.random.default_rng(seed), 100)(target), model="nonrigid")
    rows, confidence = result.correspondences(one_to_one=True)
    right = (rows == partners) & (rows >= 0)
    assert result.verdict == "good" and abs(result.overlap - np.mean(partners >= 0)) < 0.02
    assert right.sum() > 0.99 * np.count_nonzero(rows >= 0) and right.sum() > 0.95 * np.count_nonzero(
        partners >= 0
    )
    assert np.median(confidence[right]) > 0.9 and not confidence[rows < 0].any()


def test_unrelated_nuclei_are_not_good():
    result = sc.register(made_up_nuclei(0, 1000)[0], made_up_nuclei(1, 1000)[1], model="nonrigid")
    assert result.verdict != "good" and result.confidence < 0.4


@pytest.mark.parametrize("count", [120, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_a_closed_outline_does_not_slip(count, seed):
    angles = np.linspace(0, 2 * np.pi, 20_000)
    curve = (1 + 0.15 * np.sin(2 * angles + seed) + 0.12 * np.cos(3 * angles)) * np.exp(1j * angles)
    length = np.r_[0, np.cumsum(abs(np.diff(curve)))]
    curve = np.interp(np.arange(count) / count * length[-1], length, curve)
    source = np.column_stack([curve.real, curve.imag])
    truth = made_up_warp(source, np.random.default_rng(seed), 0.08)(source)
    assert percent(sc.register(source, truth[::-1], model="nonrigid"), source, truth) < 0.1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("relief", [None, 0.1])
def test_a_grid_does_not_slip(seed, relief):
    source = np.mgrid[:25, :25].reshape(2, -1).T / 25
    if relief:
        source = np.column_stack([source, relief * np.sin(5 * source[:, 0]) * np.cos(3 * source[:, 1] + 1)])
    truth = made_up_warp(source, np.random.default_rng(seed), 0.15)(source)
    result = sc.register(source, truth[::-1], model="nonrigid")
    assert percent(result, source, truth) < 0.1 and result.verdict == "good"


def test_an_affine_map_of_collinear_points_is_open():
    source = np.outer(np.random.default_rng(0).random(200) ** 2, [1, 2, 3.0])
    result = sc.register(
        source, 1.2 * source @ Rotation.from_rotvec([0.1, 0.2, 0]).as_matrix(), model="affine"
    )
    assert result.verdict != "good" and "line" in " ".join(result.reasons)


@pytest.mark.parametrize("method", ["auto", "cpd"])
def test_a_source_shrunk_into_a_clump_is_not_good(method):
    rng = np.random.default_rng(0)
    target = np.vstack([rng.normal(size=(3000, 3)) * 0.01, rng.normal(size=(600, 3))])
    assert sc.register(made_up_shape(500), target, model="affine", method=method).verdict != "good"


def test_the_rows_of_meshes_are_their_vertices():
    def mesh(side, high):
        x, y = np.mgrid[:side, :side].reshape(2, -1) / (side - 1) * [[high], [1]]
        corner = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1)
        faces = np.vstack([corner + np.array([0, side, 1]), corner + np.array([1, side, side + 1])])
        return sc.Cloud(np.column_stack([x, y, 0.2 * np.sin(6 * x) * np.cos(4 * y + x)]), faces=faces)

    source, target = mesh(40, 1), mesh(25, 0.6)
    result = sc.register(source, target, init=np.eye(4))
    rows, inside = result.correspondences().rows, source.points[:, 0] < 0.58
    assert len(rows) == len(source) and (rows[source.points[:, 0] > 0.65] == -1).all()
    nearest = KDTree(target.points).query(result.transform(source.points))[1]
    assert np.mean(rows[inside] == nearest[inside]) > 0.97


def test_repeated_rows_are_paired_in_turn():
    points = np.random.default_rng(0).random((200_000, 3))
    points[::4] = 0
    rows, confidence = correspond(points, points[:-4], 1e-4, True)
    assert np.array_equal(rows[:-4], np.arange(len(points) - 4)) and (rows[-4:] == -1).all()
    assert confidence[0] < 1e-3 < 0.9 < confidence[1]
