import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.multiway.joining import merged_cloud

NAMES = ["0.ply", "1 <b>&.ply", "2.ply", "10.ply"]
SHIFT = sc.Linear.from_parts(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.array([10, 0, 0])).matrix


@pytest.fixture(scope="module")
def merged(views, tmp_path_factory):
    """The folder in which `scpd merge` has written everything. Its third scan fits none of the others."""
    folder = tmp_path_factory.mktemp("merge")
    (folder / "scans").mkdir()
    (folder / "scans/notes.txt").write_text("taken on Monday")
    for name, view in zip(NAMES, (0, 1, 5, 2), strict=True):
        points = views[0][view]
        sc.write(folder / "scans" / name, sc.Cloud(points, {"intensity": np.arange(len(points), dtype="u2")}))
    flags = ("output", "poses", "meshlab", "kitti", "tum", "report")
    files = ("all.ply", "poses.json", "poses.aln", "kitti.txt", "tum.txt", "report.html")
    outputs = [f"--{flag}={folder / file}" for flag, file in zip(flags, files, strict=True)]
    assert main(["merge", str(folder / "scans"), *outputs]) == 4
    return folder


def test_the_merged_cloud_is_the_placed_scans_moved(merged):
    cloud, poses = sc.read(merged / "all.ply"), sc.load_poses(merged / "poses.json")
    assert poses[2] is None
    assert set(cloud.attributes["scan"]) == {0, 1, 3}
    for scan in (0, 1, 3):
        own, rows = sc.read(merged / "scans" / NAMES[scan]), cloud.attributes["scan"] == scan
        np.testing.assert_allclose(cloud.points[rows], sc.Linear(poses[scan])(own.points), atol=1e-6)
        assert np.array_equal(cloud.attributes["intensity"][rows], own.attributes["intensity"])


def test_every_format_holds_the_same_poses(merged):
    placed = np.array([pose for pose in sc.load_poses(merged / "poses.json") if pose is not None])
    kitti, tum = np.loadtxt(merged / "kitti.txt"), np.loadtxt(merged / "tum.txt")
    assert np.isnan(kitti[2]).all()
    assert np.array_equal(kitti[[0, 1, 3]].reshape(3, 3, 4), placed[:, :3])
    assert np.array_equal(tum[:, :4], np.column_stack([[0, 1, 3], placed[:, :3, 3]]))
    np.testing.assert_allclose(Rotation.from_quat(tum[:, 4:]).as_matrix(), placed[:, :3, :3], atol=1e-9)
    lines = (merged / "poses.aln").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("3", "0")
    assert [Path(line) for line in lines[1:-1:6]] == [Path("scans", NAMES[scan]) for scan in (0, 1, 3)]
    assert np.array_equal(np.loadtxt(lines[15:19]), placed[2])


def test_tum_takes_times_from_the_names(views, tmp_path):
    result = replace(sc.register_many(views[0][:2]), names=("a/1305031102.175304.pcd", "a/000012.pcd"))
    result.save(tmp_path / "poses.tum")
    assert (tmp_path / "poses.tum").read_text().split()[::8] == ["1305031102.175304", "12"]


def test_the_report_draws_and_keeps_names_as_text(merged):
    page = (merged / "report.html").read_text(encoding="utf-8")
    assert "1 &lt;b&gt;&amp;.ply" in page and NAMES[1] not in page
    assert "unplaced: it fits none" in page
    if not (browser := shutil.which("chromium")):
        pytest.skip("drawing the page needs Chromium")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--virtual-time-budget=5000"]
    command = [
        browser,
        *options,
        f"--user-data-dir={merged / 'profile'}",
        "--dump-dom",
        merged / "report.html",
    ]
    assert b'data-drawn="yes"' in subprocess.run(command, capture_output=True, timeout=120).stdout


def test_a_failed_merge_writes_only_its_report(merged, tmp_path, capsys):
    scans = [str(merged / "scans" / name) for name in NAMES[::2]]
    assert main(["merge", *scans, "-o", f"{tmp_path}/a.ply", "--report", f"{tmp_path}/a.html", "--json"]) == 3
    assert json.loads(capsys.readouterr().out)["verdict"] == "failed"
    assert [file.name for file in tmp_path.iterdir()] == ["a.html"]


def test_an_input_is_never_an_output(merged, capsys):
    assert main(["merge", str(merged / "scans"), "-o", str(merged / "scans/2.ply")]) == 2
    assert "is an input" in capsys.readouterr().err


def test_version_1_of_the_poses_still_loads(tmp_path):
    sample = Path(__file__).parents[1] / "data" / "poses-v1.json"
    first, second, third = sc.load_poses(sample)
    assert np.array_equal(first, np.eye(4)) and np.array_equal(second, SHIFT) and third is None
    (tmp_path / "later.json").write_text(sample.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(sc.InputError, match="version"):
        sc.load_poses(tmp_path / "later.json")


def test_joining_turns_normals_renumbers_faces_and_fills_gaps():
    normals = dict(zip(("nx", "ny", "nz"), np.eye(3), strict=True))
    mesh = sc.Cloud(np.eye(3), normals, np.array([[0, 1, 2]]))
    cloud = merged_cloud(
        [sc.Cloud(np.eye(3), {"scan": np.full(3, 7)}), None, mesh], [np.eye(4), None, SHIFT], None
    )
    assert cloud.faces.tolist() == [[3, 4, 5]]
    np.testing.assert_allclose(cloud.attributes["ny"], [np.nan] * 3 + [1, 0, 0], atol=1e-12)
    assert cloud.attributes["scan"].tolist() == [7, 7, 7, 0, 0, 0]
    assert cloud.attributes["scan_"].tolist() == [0, 0, 0, 2, 2, 2]


def test_a_spacing_keeps_the_first_point_of_each_cell():
    a, b = np.array([[0.1, 0.1], [0.2, 0.2], [np.nan, 0], [1.5, 0]]), np.array([[1.6, 0.3], [-0.5, 0]])
    assert merged_cloud([a, b], [np.eye(3)] * 2, 1.0).points.tolist() == [[0.1, 0.1], [1.5, 0], [-0.5, 0]]


def test_merged_las_keeps_its_fields_and_reference_system(tmp_path):
    rng, wkt = np.random.default_rng(0), 'LOCAL_CS["site"]'
    for name in "ab":
        fields = {"classification": np.full(50, 2, "u1"), "gps_time": rng.random(50)}
        sc.write(tmp_path / f"{name}.las", sc.Cloud(rng.random((50, 3)) + 6e5, fields, metadata={"crs": wkt}))
    cloud = merged_cloud([tmp_path / "a.las", tmp_path / "b.las"], [np.eye(4)] * 2, None)
    sc.write(tmp_path / "all.las", cloud)
    back = sc.read(tmp_path / "all.las")
    np.testing.assert_allclose(back.points, cloud.points, rtol=0, atol=1e-3)
    assert np.array_equal(back.attributes["gps_time"][50:], fields["gps_time"])
    assert (back.metadata["crs"], back.attributes["scan"].sum()) == (wkt, 50)
