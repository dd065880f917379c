"""Landmarks: paired by their labels, and in one frame whether their files say LPS or RAS."""

import json
from pathlib import Path

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.problem import set_up

CORNERS = np.array([[10, 20, 5], [50, 20, 5], [50, 45, 5], [10, 45, 5.0]])  # half a turn swaps them
SHIFT, FLIP = np.array([10.0, -4, 3]), np.array([-1, -1, 1])
ORDER = [2, 3, 0, 1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(name, labels, points, header="label,x,y,z"):
    rows = (
        ",".join([str(label), *map(str, point + 0.5)]) for label, point in zip(labels, points, strict=True)
    )
    Path(name).write_text("\n".join([header, *rows]))
    return name


def fitted(capsys, *arguments):
    assert main(["fit", *arguments, "--json"]) == 0
    return np.array(json.loads(capsys.readouterr().out)["matrix"])


@pytest.mark.parametrize(
    ("first", "second", "header"),
    [
        ("ABCD", "CDAB", "label,x,y,z"),
        ("ABCD", ["c", " D ", "A", "B"], "Name,x,y,z"),
        ("ABCD", "CDAB", "Mark of mine,x,y,z"),
        ("ABCD", "CDAB", ""),
        ("AaBb", "BbAa", "id,x,y,z"),
        ([1, 2, 3, 4], ["03", "04", "01", "02"], "Point,x,y,z"),
        ([11, 12, 13, 14], [13, 14, 11, 12], ""),
    ],
)
def test_labels_pair_the_points(first, second, header, capsys):
    files = listed("a.csv", first, CORNERS), listed("b.csv", second, CORNERS[ORDER] + SHIFT, header)
    for matrix in (fitted(capsys, *files), sc.fit(*files).matrix):
        np.testing.assert_allclose(matrix, sc.Linear.from_parts(np.eye(3), SHIFT).matrix, atol=1e-9)
    assert fitted(capsys, *files, "--by-row")[0, 0] == pytest.approx(-1)
    marks = set_up(*files, landmarks=files).landmarks
    assert np.ptp(marks.target - marks.source, axis=0).max() < 1e-9


def test_labels_in_only_one_list_are_left_out_and_named():
    files = (
        listed("a.csv", "ABCD", CORNERS),
        listed("b.csv", "CDAEF", [*(CORNERS[ORDER[:3]] + SHIFT), SHIFT, FLIP]),
    )
    with pytest.warns(UserWarning, match="only one list: 'b', 'e', 'f'"):
        result = sc.fit(*files)
    np.testing.assert_allclose(result.matrix[:3, 3], SHIFT)
    assert result.inliers.tolist() == [True, False, True, True]


@pytest.mark.parametrize("second", [["G-1", "G-2", "G-3", "G-4"], "aaab"], ids=["unrelated", "classes"])
def test_lists_without_common_labels_pair_by_row(second):
    result = sc.fit(listed("a.csv", "ABCD", CORNERS), listed("b.csv", second, CORNERS + SHIFT))
    np.testing.assert_allclose(result.matrix[:3, 3], SHIFT)


@pytest.mark.parametrize(
    ("first", "second", "message"), [("ABCD", "CDAA", "'a' twice"), ("0123", "1234", "numbered")]
)
def test_doubtful_labels_are_refused(first, second, message):
    with pytest.raises(sc.InputError, match=f"{message}.*--by-row"):
        sc.fit(listed("a.csv", first, CORNERS), listed("b.csv", second, CORNERS))


def fcsv(name, points, system, ending=""):
    head = f"# Markups fiducial file version = 4.11\n# CoordinateSystem = {system}\n"
    head += "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    rows = (f'n{i},{x},{y},{z},0,0,0,1,1,1,0,"F,{i}",tip,{ending}\n' for i, (x, y, z) in enumerate(points))
    Path(name).write_text(head + "".join(rows))


@pytest.mark.parametrize(("system", "signs"), [("0", FLIP), ("RAS", FLIP), ("LPS", 1), ("1", 1)])
@pytest.mark.parametrize("ending", ["", ",2,0"])
def test_fcsv_keeps_its_system_and_all_else(system, signs, ending):
    fcsv("a.fcsv", CORNERS * signs, system, ending)
    fcsv("expected.fcsv", (CORNERS + SHIFT) * signs, system, ending)
    cloud = sc.read("a.fcsv")
    assert np.array_equal(cloud.points, CORNERS) and cloud.attributes["label"][1] == "F,1"
    sc.write("b.fcsv", sc.Linear.from_parts(np.eye(3), SHIFT)(cloud))
    assert Path("b.fcsv").read_text() == Path("expected.fcsv").read_text()


def test_a_landmark_that_is_not_placed_stays_so():
    sc.write("a.fcsv", sc.Cloud([[1, 2, 3], [np.nan] * 3], {"name": np.array(["tip", "lost"])}))
    cloud = sc.read("a.fcsv")
    np.testing.assert_array_equal(cloud.points, [[1, 2, 3], [np.nan] * 3])
    assert cloud.attributes["label"].tolist() == ["tip", "lost"]


def stored(name):
    """Return a file's points in LPS as 3D Slicer would place them, or as they stand if it does not say."""
    text = Path(name).read_bytes()
    if name.endswith(".json"):
        (markup,) = json.loads(text)["markups"]
        points = np.array([control["position"] for control in markup["controlPoints"]])
    elif name.endswith("csv"):
        points = np.loadtxt(name, delimiter=",", usecols=(1, 2, 3), skiprows=1)
    else:
        points = pytest.importorskip("trimesh").load(name, process=False).vertices
    return points * (FLIP if b"RAS" in text or text.startswith(b"label,r") else 1)


def marked(name, lps):
    system, numbers = ("RAS", lps * FLIP) if "ras" in name else ("LPS", lps)
    if name.endswith(".json"):
        controls = [{"position": point} for point in numbers.tolist()]
        Path(name).write_text(
            json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": controls}]})
        )
    elif name.endswith(".fcsv"):
        fcsv(name, numbers, system)
    elif name.endswith(".csv"):
        listed(name, "ABCD", numbers - 0.5, "label," + ",".join(system.lower()))
    else:
        comments = [f"3D Slicer output. SPACE={system}"]
        sc.write(
            name, sc.Cloud(numbers, faces=np.array([[0, 1, 2], [0, 2, 3]]), metadata={"comments": comments})
        )
    return name


@pytest.mark.parametrize("flag", [[], ["--ras"]], ids=["plain", "--ras"])
@pytest.mark.parametrize(
    "source", ["lps.mrk.json", "ras.mrk.json", "ras.fcsv", "ras.csv", "ras.ply", "lps.obj"]
)
@pytest.mark.parametrize("target", ["b-lps.mrk.json", "b-ras.ply"])
def test_every_file_that_says_its_frame_lands_on_the_target(source, target, flag, capsys):
    itk = pytest.importorskip("SimpleITK")
    files = marked(source, CORNERS), marked(target, CORNERS + SHIFT)
    matrix = fitted(capsys, *files, *flag, "-o", f"out-{source}", "--itk", "t.tfm", "--transform", "t.json")
    np.testing.assert_allclose(matrix[:3, 3], SHIFT * (FLIP if flag else 1), atol=1e-9)
    np.testing.assert_allclose(stored(f"out-{source}"), CORNERS + SHIFT, atol=1e-5)
    np.testing.assert_allclose(itk.ReadTransform("t.tfm").TransformPoint(CORNERS[0] + SHIFT), CORNERS[0])
    for transform in ("t.tfm", "t.json"):
        assert main(["apply", transform, source, "applied.mrk.json", *flag]) == 0
        np.testing.assert_allclose(stored("applied.mrk.json"), CORNERS + SHIFT, atol=1e-5)


@pytest.mark.parametrize("ending", [".obj", ".stl", ".ply"])
@pytest.mark.filterwarnings("ignore::sinkhorn_cpd.errors.LossWarning")
def test_a_mark_tells_the_truth_in_another_format(ending):
    sc.write(f"b{ending}", sc.read(marked("ras.ply", CORNERS)))
    np.testing.assert_array_equal(np.unique(stored(f"b{ending}"), axis=0), np.unique(CORNERS, axis=0))
