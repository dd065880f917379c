"""Warps through the commands: meshes, landmark files, batches and reports."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.warps import made_up_warp
from sinkhorn_cpd.cli import main

POINTS = 100 * made_up_shape(800)
WARP = made_up_warp(POINTS, np.random.default_rng(0), 0.1)
MARKS, LABELS = POINTS[:3], ["tip, left", "=7", "Näse"]
FLIP = np.array([-1, -1, 1])


def scpd(words):
    return main(words.split())


def markups(path, points, labels=LABELS, system="LPS", **more):
    controls = [
        {"label": label, "description": "seen", "position": list(point)}
        for label, point in zip(labels, points, strict=True)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": system, "controlPoints": controls} | more
    Path(path).write_text(json.dumps({"@schema": "v1.0.3", "markups": [markup]}))


def controls(path):
    return json.loads(Path(path).read_text())["markups"][0]["controlPoints"]


@pytest.fixture(autouse=True)
def meshes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faces = ConvexHull(POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)).simplices
    sc.write("a.ply", sc.Cloud(POINTS, {"quality": np.arange(800.0)}, faces))
    sc.write("b.ply", sc.Cloud(WARP(POINTS)[::-1], faces=799 - faces))
    sc.fit(POINTS, WARP(POINTS), model="nonrigid").transform.save("known.json")


@pytest.mark.parametrize("model", ["nonrigid", "tps --smoothness 0.5"])
def test_register_writes_a_mesh_a_warp_a_field_and_a_report(model, capsys):
    files = "-o o.ply --transform w.json --field f.nrrd --report r.html"
    assert scpd(f"register a.ply b.ply --model {model} {files} --json") == 0
    facts, moved, original = json.loads(capsys.readouterr().out), sc.read("o.ply"), sc.read("a.ply")
    assert facts["matrix"] is None and facts["written"] == ["o.ply", "w.json", "f.nrrd", "r.html"]
    assert np.linalg.norm(moved.points - WARP(POINTS), axis=1).mean() < 0.1
    assert np.array_equal(moved.faces, original.faces) and moved.attributes["quality"][5] == 5
    assert Path("f.nrrd").read_bytes().startswith(b"NRRD") and "good" in Path("r.html").read_text("utf-8")
    assert scpd("apply w.json o.ply back.ply --inverse") == 0
    assert np.allclose(sc.read("back.ply").points, POINTS, atol=1e-4)


def test_a_landmark_table_keeps_its_labels_and_order():
    with Path("m.csv").open("w", newline="", encoding="utf-8") as stream:
        rows = [[label, *point] for label, point in zip(LABELS, MARKS, strict=True)]
        csv.writer(stream).writerows([["label", "x", "y", "z"], *rows])
    for output in ("o.csv", "o.mrk.json"):
        assert scpd(f"apply known.json m.csv {output}") == 0
        moved = sc.read(output)
        assert list(moved.attributes["label"]) == LABELS and np.allclose(moved.points, WARP(MARKS), atol=0.1)


@pytest.mark.parametrize("system", ["LPS", "RAS"])
@pytest.mark.parametrize("meshes_in", ["", "--ras"])
def test_markups_keep_their_system_and_everything_else(system, meshes_in):
    signs = FLIP if (system == "RAS") != bool(meshes_in) else 1
    markups("m.mrk.json", MARKS * signs, system=system, display={"color": [1, 0, 0]})
    assert scpd(f"apply known.json m.mrk.json o.mrk.json {meshes_in}") == 0
    (markup,) = json.loads(Path("o.mrk.json").read_text())["markups"]
    assert markup["coordinateSystem"] == system and markup["display"] == {"color": [1, 0, 0]}
    assert [(one["label"], one["description"]) for one in controls("o.mrk.json")] == [
        (x, "seen") for x in LABELS
    ]
    assert np.allclose([one["position"] for one in controls("o.mrk.json")], WARP(MARKS) * signs, atol=0.1)


def test_a_point_that_is_not_placed_stays_so():
    unplaced = {"label": "lost", "position": "", "positionStatus": "undefined"}
    markups("m.mrk.json", MARKS, controlPoints=[unplaced, {"position": list(MARKS[0])}])
    assert scpd("apply known.json m.mrk.json o.mrk.json") == 0
    assert controls("o.mrk.json")[0] == unplaced


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "ROI"}, "more than its points"),
        ({"coordinateSystem": "IJK"}, "LPS or RAS"),
        ({"controlPoints": [{"position": [1, 2]}]}, "control point 1"),
        ({"controlPoints": 5}, "list of objects"),
        ({"controlPoints": []}, "no control points"),
    ],
)
def test_damaged_markups_are_refused(change, words):
    markups("m.mrk.json", MARKS, **change)
    with pytest.raises(sc.InputError, match=words):
        sc.read("m.mrk.json")


def test_landmarks_pair_by_label(capsys):
    names = [f"P{row}" for row in range(12)]
    markups("a.mrk.json", POINTS[:12], names)
    markups("b.mrk.json", WARP(POINTS[:12])[::-1] * FLIP, names[::-1], "RAS")
    assert scpd("register a.ply b.ply --model nonrigid --landmarks a.mrk.json b.mrk.json -o o.ply") == 0
    assert "labels" in capsys.readouterr().err
    assert np.linalg.norm(sc.read("o.ply").points - WARP(POINTS), axis=1).mean() < 0.1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--smoothness 2", "--smoothness is for"),
        ("--model tps --smoothness 0", "smoothness must"),
        ("--field f.nrrd", "--field is for warps"),
        ("--model tps --field f.nii", ".nrrd"),
    ],
)
def test_bad_flags(flags, words, capsys):
    assert scpd(f"register a.ply b.ply {flags}") == 2
    assert words in capsys.readouterr().err


def test_a_batch_warps_a_template_and_resumes(capsys):
    Path("scans").mkdir()
    for seed in range(2):
        sc.write(f"scans/s{seed}.ply", made_up_warp(POINTS, np.random.default_rng(seed), 0.1)(POINTS))
    sc.write("template.ply", POINTS)
    for _ in range(2):
        assert (
            scpd("batch template.ply scans -o out --move-template --model nonrigid --aligned --workers 1")
            == 0
        )
    assert "2 were finished before" in capsys.readouterr().out
    for found in (
        sc.load_transform("out/transforms/template_to_s0.json")(POINTS),
        sc.read("out/aligned/template_to_s0.ply").points,
    ):
        assert np.linalg.norm(found - WARP(POINTS), axis=1).mean() < 0.1


def test_a_batch_takes_a_shape_model_and_meshes():
    model = sc.ShapeModel([WARP(POINTS) - POINTS], [1.0])
    (result,) = sc.register_batch([("a.ply", WARP(POINTS))], "out", model=model, workers=1)
    assert result.transform.coefficients == pytest.approx([1], abs=0.01)


def test_the_benchmark(capsys):
    np.save("blob_source.npy", POINTS)
    np.save("blob_target.npy", WARP(POINTS))
    np.savez("half.npz", source=[POINTS] * 3, target=[WARP(POINTS[:600])] * 3, truth=[WARP(POINTS[:600])] * 3)
    assert scpd("bench warps . --trials 2 --method auto cpd -o rows.csv") == 0
    with Path("rows.csv").open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["method"] == "auto"]
    assert [row["case"] for row in rows] == ["blob", "half", "half"]
    assert max(float(row["percent"]) for row in rows) < 0.1 and "mean error %" in capsys.readouterr().out
    assert scpd("bench warps --case whale") == 2
