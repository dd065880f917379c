"""What a result hands over: the plan, the pairs, the information matrix and its picture."""

import csv
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from painted import disc, niches, pose, smooth, wall

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.geometry.appearance import feature_weights
from sinkhorn_cpd.models.motion import motion_matrix


@pytest.fixture(scope="module")
def sections():
    rng = np.random.default_rng(0)
    genes, source, target = smooth(rng, 2, 0.2, 4), disc(rng, 400), disc(rng, 380)
    moved, features = pose(rng, 2)(source), (genes(source), genes(target))
    moved[5] = np.nan
    return sc.register(moved, target, features=features), moved, target


def paired(dimension):
    rng = np.random.default_rng(1)
    target = rng.normal(size=(400, dimension)) * [3, 1, 0.5][:dimension] + 4
    source = pose(rng, dimension, shift=5)(target + rng.normal(0, 0.01, target.shape))
    return sc.fit(source, target), source, target


@pytest.mark.parametrize("featured", [False, True])
def test_the_plan_is_pots_at_the_same_cost(sections, featured, monkeypatch):
    monkeypatch.setenv("POT_BACKEND_DISABLE_PYTORCH", "1")  # importing it would take most of the time
    ot = pytest.importorskip("ot", reason="POT is a peer")
    result, source, target = sections
    rows = np.isfinite(source[:, 0])
    costs = ot.dist(result.transform(source[rows]), target) / (2 * 0.04**2)
    if featured:
        own, other = result._features()
        weights, offsets = feature_weights(own[rows], other[costs.argmin(axis=1)])
        assert weights.min() > 1
        costs += ot.dist((own[rows] + offsets) * weights**0.5, other * weights**0.5) / 2
    plan = (result if featured else replace(result, _features=None)).plan(0.04, neighbours=64)
    dense = ot.sinkhorn_unbalanced(np.ones(399), np.ones(380), costs, 1.0, 1.0, stopThr=1e-12)
    assert plan.shape == (400, 380)
    assert not plan[[5]].nnz
    assert plan.toarray()[rows] == pytest.approx(dense, abs=1e-3)


def test_the_plan_of_a_copy_is_its_permutation_and_stays_sparse():
    rng = np.random.default_rng(2)
    points, order = wall(rng, 5000, noise=0.2) ** 3, rng.permutation(5000)
    plan = sc.register(points[order], points, init=np.eye(4)).plan()
    assert np.mean(plan.argmax(axis=1) == order) > 0.99
    assert plan.nnz <= 32 * 5000


@pytest.mark.parametrize("dimension", [2, 3])
def test_gtsams_error_is_the_mahalanobis_distance(dimension):
    gtsam = pytest.importorskip("gtsam", reason="GTSAM is a peer")
    result = paired(dimension)[0]

    def as_pose(matrix):
        if dimension == 3:
            return gtsam.Pose3(matrix)
        return gtsam.Pose2(*matrix[:2, 2], np.arctan2(matrix[1, 0], matrix[0, 0]))

    between = gtsam.BetweenFactorPose3 if dimension == 3 else gtsam.BetweenFactorPose2
    noise = gtsam.noiseModel.Gaussian.Information(result.information("gtsam"))
    factor = between(0, 1, as_pose(result.matrix), noise)
    for draw in np.random.default_rng(0).normal(size=(5, len(result.covariance))):
        values, motion = gtsam.Values(), np.linalg.cholesky(result.covariance) @ draw
        values.insert(0, as_pose(np.eye(dimension + 1)))
        values.insert(1, as_pose(motion_matrix(motion, result.pivot) @ result.matrix))
        assert 2 * factor.error(values) == pytest.approx(draw @ draw, rel=0.02)


def test_the_information_is_open3ds_over_the_noises_variance():
    o3d = pytest.importorskip("open3d", reason="Open3D is a peer")
    result, *points = paired(3)
    clouds = [o3d.geometry.PointCloud(o3d.utility.Vector3dVector(one)) for one in points]
    theirs = o3d.pipelines.registration.get_information_matrix_from_point_clouds(*clouds, 0.1, result.matrix)
    ratios = np.linalg.eigvals(np.linalg.solve(theirs, 0.01**2 * result.information("open3d"))).real
    assert 0.6 < ratios.min() < ratios.max() < 1.5


def test_information_is_refused_where_no_pose_graph_could_take_it():
    flat, source, target = paired(2)
    with pytest.raises(sc.InputError, match="3-D"):
        flat.information("open3d")
    with pytest.raises(sc.InputError, match="unknown convention"):
        flat.information("g2o")
    with pytest.raises(sc.InputError, match="scaled"):
        sc.fit(2 * source, target, model="similarity").information("gtsam")


def test_a_notebook_shows_the_verdict_first_and_text_as_text(sections):
    page = ElementTree.fromstring(replace(sections[0], reasons=("<script>",))._repr_html_())
    assert list(page.itertext())[:2] == ["good", "<script>"]
    assert len(page.findall("svg/path")) == 4
    assert repr(sections[0]).startswith("Result(verdict='good'")


def test_the_command_writes_the_pairs_with_their_ids(tmp_path):
    rng = np.random.default_rng(3)
    label, places = niches(rng, 2, 50), {"a": disc(rng, 1000), "=b": disc(rng, 1000)}
    for name, points in places.items():
        rows = zip(pose(rng, 2)(points), label(points), strict=True)
        lines = [f"{name}{row},{x},{y},type {kind}\n" for row, ((x, y), kind) in enumerate(rows)]
        (tmp_path / f"{name[-1]}.csv").write_text("id,x,y,kind\n" + "".join(lines))
    files, table = [str(tmp_path / name) for name in ("a.csv", "b.csv")], tmp_path / "pairs.csv"
    assert main(["register", *files, "--features", "kind", "--pairs", str(table)]) == 0
    pairs = list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))
    assert len(pairs) > 900
    for pair in pairs:
        own, other = int(pair["source_row"]) - 1, int(pair["target_row"]) - 1
        assert (pair["source_id"], pair["target_id"]) == (f"a{own}", f"'=b{other}")
        gap = np.linalg.norm(places["a"][own] - places["=b"][other])
        assert float(pair["distance"]) == pytest.approx(gap, abs=0.03)
        assert 0 < float(pair["confidence"]) <= 1
    assert main(["register", *files, "--no-features"]) != 0
