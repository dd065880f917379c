"""Transform files: our own, and those of other tools, checked against the tools themselves."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.transforms.records import load_with_notes

MAP = np.array([600_000.0, 5_300_000.0, 500.0])
TURN = Rotation.from_rotvec([0.3, -0.2, 1.1]).as_matrix()
POSE = sc.Linear.from_parts(TURN, MAP - TURN @ MAP + 1 / 3)
POINTS = np.random.default_rng(0).uniform(-200, 200, (40, 3)) + MAP
ROWS = np.array([[0.6, -0.8, 0, 1.5], [0.8, 0.6, 0, -2], [0, 0, 1, 300], [0, 0, 0, 1]])
PLAIN = "0.6 -0.8 0 1.5\n0.8 0.6 0 -2\n0 0 1 300\n0 0 0 1\n"


@pytest.mark.parametrize("name", ["t.json", "t.txt", "t.npy", "t.pdal.json", "t.aln", "t.tfm"])
def test_every_format_reads_back_under_any_name(name, tmp_path):
    POSE.save(tmp_path / name)
    (tmp_path / name).rename(tmp_path / "other")
    np.testing.assert_allclose(sc.load_transform(tmp_path / "other")(POINTS), POSE(POINTS), rtol=0, atol=1e-7)


def test_version_1_still_opens():
    transform, notes = load_with_notes(Path(__file__).parents[1] / "data" / "transforms" / "linear-v1.json")
    np.testing.assert_array_equal(transform.matrix, ROWS)
    assert (notes["verdict"], notes["direction"]) == ("good", "source to target")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeffScan 2 to scan 1\r\n\r\n" + PLAIN.replace(" ", ";").replace(".", ",").replace("\n", "\r\n"),
        "# comment\n" + PLAIN.replace(" ", ", "),
        PLAIN.replace("\n", " "),
        PLAIN.removesuffix("0 0 0 1\n"),
        repr(ROWS),
        repr(ROWS.astype(np.longdouble)),
        f"[{PLAIN}]",
        str(ROWS),
        json.dumps(ROWS.tolist()),
        json.dumps(ROWS.tolist(), indent=2),
        json.dumps({"verdict": "good", "matrix": ROWS.tolist()}),
    ],
    ids=range(12),
)
def test_matrices_as_people_save_them(text, tmp_path):
    (tmp_path / "m.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(sc.load_transform(tmp_path / "m.txt").matrix, ROWS)


def own(**changes):
    record = {"format": "sinkhorn-cpd transform", "version": 1, "direction": "source to target"}
    return json.dumps(record | {"transform": {"kind": "linear", "matrix": ROWS.tolist()}} | changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (str(ROWS.T), "looks transposed"),
        (PLAIN.replace("-0.8", "(0.8)"), "line 1"),
        (PLAIN.replace("0 0 1 300", "0 0 1"), "line 3"),
        (PLAIN.replace("0 0 1 300", "0 0 0 300"), "singular"),
        (PLAIN.replace("300", "nan"), "not finite"),
        ("", "no rows"),
        (own(version=99), "upgrade"),
        (own(direction="target to source"), "direction"),
        (own(transform={"kind": "os.system"}), "unknown kind"),
        (own()[:-9], "line 1, column"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('[{"type": "filters.reprojection"}]', "reprojects"),
        ("#Insight Transform File V1.0\nTransform: BSplineTransform_double_3_3\n", "found BSpline"),
    ],
    ids=range(13),
)
def test_bad_files_are_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(sc.InputError, match=f"m.txt: .*{message}"):
        sc.load_transform(tmp_path / "m.txt")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "m.json").open("wb") as stream:
        stream.truncate(257 << 20)
    with pytest.raises(sc.InputError, match="at most 256 MB"):
        sc.load_transform(tmp_path / "m.json")


def test_pdal_reproduces_our_points_in_utm(tmp_path):
    if not (pdal := os.environ.get("SCPD_TEST_PDAL") or shutil.which("pdal")):
        pytest.skip("PDAL is absent; put it on PATH or point SCPD_TEST_PDAL at it")
    sc.write(tmp_path / "in.laz", POINTS)
    POSE.save(tmp_path / "t.pdal.json")
    grid = {"scale": 0.00001, "offset": "auto"}
    options = [f"--writers.las.{key}_{axis}={value}" for axis in "xyz" for key, value in grid.items()]
    subprocess.run(
        [pdal, "translate", "in.laz", "out.laz", "--json", "t.pdal.json", *options], cwd=tmp_path, check=True
    )
    ours = POSE(sc.read(tmp_path / "in.laz")).points
    assert np.linalg.norm(laspy.read(tmp_path / "out.laz").xyz - ours, axis=1).max() < 1e-5


@pytest.mark.parametrize("ras", [False, True])
def test_itk_reproduces_our_points(ras, tmp_path):
    itk = pytest.importorskip("SimpleITK")
    POSE.save(tmp_path / "t.tfm", ras=ras)
    forward = itk.ReadTransform(str(tmp_path / "t.tfm")).GetInverse()
    to_lps = np.array([-1, -1, 1] if ras else [1, 1, 1])
    found = np.array([forward.TransformPoint(point) for point in (POINTS * to_lps).tolist()]) * to_lps
    np.testing.assert_allclose(found, POSE(POINTS), rtol=0, atol=1e-7)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_file_from_itk_with_a_centre(dimension, tmp_path):
    itk = pytest.importorskip("SimpleITK")
    theirs = itk.AffineTransform(
        TURN[:dimension, :dimension].ravel(), (4, 5, 6)[:dimension], (7, 8, 9)[:dimension]
    )
    itk.WriteTransform(theirs, str(tmp_path / "t.tfm"))
    point = (1.0, 2.0, 3.0)[:dimension]
    np.testing.assert_allclose(sc.load_transform(tmp_path / "t.tfm")(theirs.TransformPoint(point)), point)


def test_a_meshlab_project_gives_the_pose_between_the_named_scans(tmp_path):
    from sinkhorn_cpd.io.transforms.meshlab import project_text

    path = tmp_path / "a.aln"
    path.write_text(project_text([("s/a.ply", ROWS), ("b.ply", POSE.matrix)], path))
    found, _ = load_with_notes(path, scans=(Path("b.ply"), Path("a.ply")))
    np.testing.assert_allclose(ROWS @ found.matrix, POSE.matrix, atol=1e-8)
    with pytest.raises(sc.InputError, match="several scans have a pose"):
        sc.load_transform(path)
