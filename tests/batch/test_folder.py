"""The output folder: nothing in it is lost, stale or trusted blindly."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.jobs.identity import described, descriptions, fingerprint
from sinkhorn_cpd.recipes import METHODS

DATA = Path(__file__).parents[1] / "data"
pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_second_run_into_a_busy_folder_is_refused(specimens, run, tmp_path):
    pairs, _ = specimens(2)
    refusals = []

    def intrude(*_):
        with pytest.raises(sc.InputError, match="another run") as refusal:
            run(pairs[1:], tmp_path / "out")
        refusals.append(refusal)

    run(pairs[:1], tmp_path / "out", progress=intrude)
    assert len(refusals) == 1
    assert [found.resumed for found in run(pairs, tmp_path / "out")] == [True, False]


def test_an_input_that_now_fails_leaves_no_old_result(specimens, run, tmp_path):
    pairs, _ = specimens(2)
    longer = shutil.copy(pairs[0][1], tmp_path / "template.b.ply")
    pairs.append((pairs[0][0].with_name("s1.ply"), longer))
    run(pairs, tmp_path / "out", aligned=True)
    pairs[0][1].write_text("no cloud")
    assert [found.verdict for found in run(pairs, tmp_path / "out")] == ["error", "error", "good"]
    left = sorted(file.name for file in (tmp_path / "out").glob("*/*"))
    assert left == ["s1_to_template.b.json", "s1_to_template.b.ply"]


@pytest.mark.parametrize("role", ["source", "target", "init", "option", "link", "list"])
def test_an_input_among_the_results_is_refused(specimens, run, tmp_path, role):
    [(source, target)], out = specimens(1)[0], tmp_path / "out"
    run([(source, target)], out, aligned=True)
    [moved], [record] = out.glob("aligned/*"), out.glob("transforms/*")
    (tmp_path / "link.ply").symlink_to(moved)
    pairs = {
        "source": [(moved, target)],
        "target": [(source, moved)],
        "init": [(source, target, record)],
        "link": [(tmp_path / "link.ply", target)],
        "list": out / "summary.csv",
    }.get(role, [(source, target)])
    before = contents(out)
    with pytest.raises(sc.InputError, match="lies where results are written"):
        run(pairs, out, **({"init": record} if role == "option" else {}))
    assert contents(out) == before


def test_a_batch_into_its_own_folder_does_not_register_its_summary(specimens, run):
    from sinkhorn_cpd.batch import pairs_in_folder
    from sinkhorn_cpd.jobs.folders import cloud_files

    pairs, _ = specimens(2)
    folder, template = pairs[0][0].parent, pairs[0][1]
    run(pairs_in_folder(template, folder), folder, aligned=True)
    assert main(["batch", str(template), str(folder), "-o", str(folder)]) == 0
    assert len((folder / "summary.csv").read_text().splitlines()) == 3
    assert cloud_files(folder, below=True) == [source for source, _ in pairs]


DAMAGE = [
    *({name: value} for name in ("verdict", "reasons", "overlap", "alternatives") for value in ("x", 7)),
    *({name: None} for name in ("verdict", "weak_directions", "batch", "transform", "version")),
    {"reasons": [1]},
    {"rmse": -1},
    {"batch": {"pair": [], "state": []}},
    {"transform": {"kind": "linear", "matrix": [[1, 0]]}},
    *(b"", b"[]", b'{"format": "sinkh', b"\xff\0", "state"),
]


def test_a_damaged_record_is_redone_in_its_place(specimens, run, tmp_path):
    pairs, _ = specimens(1, points=500)
    [first] = run(pairs, tmp_path / "out", method="icp")
    [file] = (tmp_path / "out/transforms").iterdir()
    sound = json.loads(file.read_text())
    for damage in DAMAGE:
        change = {"batch": sound["batch"] | {"state": []}} if damage == "state" else damage
        file.write_bytes(change if isinstance(change, bytes) else json.dumps(sound | change).encode())
        [again] = run(pairs, tmp_path / "out", method="icp")
        assert not again.resumed, damage
        assert list(file.parent.iterdir()) == [file]
        assert np.array_equal(sc.load_transform(file).matrix, first.matrix)


@pytest.mark.parametrize("later", ["version", "kind"])
def test_a_record_of_a_later_version_is_refused_and_kept(specimens, run, tmp_path, later):
    pairs, _ = specimens(1, points=500)
    run(pairs, tmp_path / "out", method="icp")
    [file] = (tmp_path / "out/transforms").iterdir()
    record = json.loads(file.read_text())
    unknown = {"transform": {"kind": "new"}, "batch": record["batch"] | {"release": "99.0"}}
    file.write_text(json.dumps(record | ({"version": 99} if later == "version" else unknown)))
    before = contents(tmp_path / "out")
    with pytest.raises(sc.InputError, match="upgrade"):
        run(pairs, tmp_path / "out", method="icp")
    assert contents(tmp_path / "out") == before


def test_a_folder_of_the_first_release_resumes_whole_and_says_so(run, tmp_path, recwarn):
    out = shutil.copytree(DATA / "batch-v1", tmp_path / "out")
    square = np.array([[0, 0, 0], [4, 0, 0], [4, 2, 0], [0, 3, 1], [1, 1, 5.0]])
    pairs = [(sc.Cloud(square, {"label": np.array(list("abcde"))}), square + 1), (square, square + 2)]
    with pytest.warns(
        UserWarning, match="1 of the results are from an earlier.*delete the folder's transforms"
    ):
        old, new = run(pairs, out, method="cpd")
    assert old.resumed and np.isnan(old.confidence) and not new.resumed
    np.testing.assert_allclose(old.matrix[:3, 3], 1, atol=1e-3)
    shutil.rmtree(out / "transforms")
    recwarn.clear()
    assert [found.resumed for found in run(pairs, out, method="cpd")] == [False, False]
    assert not any("earlier" in str(warning.message) for warning in recwarn)
    mark = json.loads((out / "batch.json").read_text())
    (out / "batch.json").write_text(json.dumps(mark | {"version": 2}))
    with pytest.raises(sc.InputError, match="version"):
        run(pairs, out, method="cpd")


def test_options_and_clouds_keep_the_names_that_version_1_gave_them():
    """A new option goes last in its class, or folders that were begun with that class are refused."""
    stored = json.loads((DATA / "batch-v1-names.json").read_text())
    values = {name: kind() for name, kind in METHODS.items()}
    values |= {"nonrigid": sc.Nonrigid(smoothness=2), "tps": sc.ThinPlate(smoothness=2)}
    assert [name for name, text in stored["options"].items() if text not in descriptions(values[name])] == []
    points = np.vstack([np.eye(3), -np.eye(3)])
    clouds = {
        "array": points,
        "mesh": sc.Cloud(points, faces=np.array([[0, 1, 2]])),
        "scan": sc.prepare(points),
    }
    assert {name: fingerprint(cloud)[0] for name, cloud in clouds.items()} == stored["clouds"]


def test_an_added_option_counts_once_it_is_used():
    @dataclass
    class Options:
        old: int = 1
        new: int = 0

    assert "Options(old=2)" in descriptions(Options(2))
    assert descriptions(Options(2, 3)) == [described(Options(2, 3))]


def test_a_cloud_in_memory_runs_again_when_its_colours_change(run, tmp_path):
    points = made_up_shape(500)
    resumed = [
        run([(sc.Cloud(points, {"red": np.full(500, red)}), points)], tmp_path, method="icp")[0].resumed
        for red in (1, 1, 2)
    ]
    assert resumed == [False, True, False]


def test_aligned_files_have_names_that_fit_their_content(run, tmp_path):
    for name in ("a.laz", "t.laz"):
        sc.write(tmp_path / name, made_up_shape(500))
    source, target = (shutil.move(tmp_path / f"{n}.laz", tmp_path / f"{n}.copc.laz") for n in "at")
    run([(source, target)], tmp_path / "out", aligned=True, method="icp")
    [file] = (tmp_path / "out/aligned").iterdir()
    assert file.name == "a_to_t.laz"
    if pdal := shutil.which(os.environ.get("SCPD_TEST_PDAL", "pdal")):
        info = subprocess.run([pdal, "info", "--summary", file], capture_output=True, check=True)
        assert json.loads(info.stdout)["summary"]["num_points"] == 500


def test_a_folder_of_markups_is_a_batch(run, tmp_path):
    from sinkhorn_cpd.batch import pairs_in_folder

    points = made_up_shape(40)
    for shift, name in enumerate("tab"):
        sc.write(tmp_path / f"{name}.mrk.json", points + shift)
    run(pairs_in_folder(tmp_path / "t.mrk.json", tmp_path), tmp_path / "out", aligned=True, method="icp")
    for name in "ab":
        moved = sc.read(tmp_path / f"out/aligned/{name}_to_t.mrk.json")
        np.testing.assert_allclose(moved.points, points, atol=1e-4)
