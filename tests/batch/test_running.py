import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import main


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("options", [{}, {"model": "similarity", "method": "cpd"}, {"lock": ["tz"]}])
@pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")
def test_a_batch_gives_what_register_gives(specimens, options):
    pairs, _ = specimens(3)
    template = sc.read(pairs[0][1]).points
    pairs = [*pairs, (template, pairs[0][0]), (sc.read(pairs[1][0]), template), (pairs[2][0], template)]
    for pair, found in zip(pairs, sc.register_batch(pairs, **options), strict=True):
        alone = sc.register(*pair, **options)
        np.testing.assert_allclose(found.matrix, alone.matrix, atol=1e-9)
        assert (found.verdict, found.reasons, found.overlap) == (alone.verdict, alone.reasons, alone.overlap)
        assert found.confidence == alone.confidence


def test_meshes_of_one_connectivity_match_by_their_vertices_in_a_batch_and_when_prepared():
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(400, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    points = sphere * [1.0, 0.7, 0.5] * (1 + 0.3 * np.sin(3 * sphere[:, :1] + 2 * sphere[:, 1:2]))
    mesh = sc.Cloud(points, faces=ConvexHull(sphere).simplices)
    bent = [sc.Cloud(points + 0.04 * np.sin(2 * points[:, ::-1] + k), faces=mesh.faces) for k in range(2)]
    batch = sc.register_batch([(one, mesh) for one in bent], model="nonrigid", workers=1)
    for one, found in zip(bent, batch, strict=True):
        alone = sc.register(one, mesh, model="nonrigid").transform(one.points)
        np.testing.assert_allclose(found.transform(one.points), alone, atol=1e-9)
        assert np.linalg.norm(alone - points, axis=1).mean() < 0.002
    weights = np.arange(400) % 7 * 1.0
    prepared = sc.register(sc.prepare(bent[0], weights), sc.prepare(mesh), model="nonrigid")
    plain = sc.register(bent[0], mesh, model="nonrigid", source_weights=weights)
    np.testing.assert_allclose(prepared.transform(points), plain.transform(points), atol=1e-9)


def test_a_bad_pair_is_a_row_and_is_tried_again(specimens, run, tmp_path):
    pairs, truths = specimens(3)
    sound = pairs[1][0].read_bytes()
    pairs[1][0].write_bytes(sound[:300])
    with pytest.warns(sc.RegistrationWarning, match="of 3 pairs: 1 error"):
        first = run(pairs, tmp_path / "out")
    with pytest.raises(sc.InputError, match=r"s1\.ply"):
        _ = first[1].matrix
    rows = summary(tmp_path / "out")
    assert [row["verdict"] for row in rows] == ["good", "error", "good"]
    assert "s1.ply" in rows[1]["reasons"]
    assert float(rows[2]["confidence"]) == first[2].confidence > 0.5
    assert float(rows[2]["m03"]) == first[2].matrix[0, 3]
    assert np.array_equal(sc.load_transform(tmp_path / "out" / rows[2]["transform"]), first[2].matrix)
    pairs[1][0].write_bytes(sound)
    second = run(pairs, tmp_path / "out")
    assert [found.resumed for found in second] == [True, False, True]
    assert second[2].confidence == first[2].confidence
    assert all(sc.metrics.rotation_error(*both) < 2 for both in zip(second, truths, strict=True))


def test_a_changed_file_is_registered_again_and_a_vanished_one_is_kept(specimens, run, tmp_path):
    pairs, truths = specimens(3)
    run(pairs, tmp_path / "out", aligned=True)
    shutil.copy(pairs[2][0], pairs[0][0])
    pairs[1][0].unlink()
    again = run(pairs, tmp_path / "out")
    assert [found.resumed for found in again] == [False, True, True]
    assert sc.metrics.rotation_error(again[0], truths[2]) < 2
    assert {file.name for file in (tmp_path / "out/aligned").iterdir()} == {
        "s1_to_template.ply",
        "s2_to_template.ply",
    }


def test_aligned_files_are_added_to_a_finished_batch(specimens, run, tmp_path):
    pairs, _ = specimens(1)
    run(pairs, tmp_path / "out")
    [found] = run(pairs, tmp_path / "out", aligned=True)
    assert found.resumed
    written = sc.read(tmp_path / "out/aligned/s0_to_template.ply").points
    np.testing.assert_allclose(written, found.transform(sc.read(pairs[0][0]).points), atol=1e-6)


def test_files_of_one_name_keep_their_own_results(specimens, run, tmp_path):
    pairs, truths = specimens(2)
    twin = Path(shutil.move(pairs[1][0], tmp_path / "S0.ply")), pairs[1][1]
    run(pairs[:1], tmp_path / "out")
    run([twin], tmp_path / "out")
    both = run([twin, pairs[0]], tmp_path / "out")
    assert all(found.resumed for found in both)
    assert all(sc.metrics.rotation_error(*two) < 2 for two in zip(both, truths[::-1], strict=True))


def test_arrays_resume_by_their_content(run, tmp_path):
    a, b, c = (made_up_shape(800, seed=seed) for seed in range(3))
    run([(a, b)], tmp_path)
    assert [found.resumed for found in run([(c, b), (a.copy(), b.copy())], tmp_path)] == [False, True]


def test_a_folder_with_other_results_is_left_alone(specimens, run, tmp_path):
    pairs, _ = specimens(1)
    run(pairs, tmp_path / "out")
    assert run(pairs, tmp_path / "out", model="rigid", lock=[], seed=0)[0].resumed
    with pytest.raises(sc.InputError, match="another model"):
        run(pairs, tmp_path / "out", model="similarity")
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(sc.InputError, match="not from a batch"):
        run(pairs, tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "options",
    [
        {"model": "rigd"},
        {"method": "x"},
        {"lock": "q"},
        {"modle": 1},
        {"threads": 2},
        {"lock": 3},
        {"progress": True},
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options):
    with pytest.raises(sc.InputError):
        sc.register_batch([("a.ply", "b.ply")], tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_command_on_a_template_and_a_folder(specimens, tmp_path, capsys):
    pairs, truths = specimens(2)
    pairs[1][0].rename(pairs[1][0].with_name("=1+1.ply"))
    (tmp_path / "specimens/z.ply").write_text("no cloud")
    arguments = ["batch", str(pairs[0][1]), str(tmp_path / "specimens"), "-o", str(tmp_path / "out")]
    assert main([*arguments, "--move-template", "--workers", "1"]) == 3
    assert "pair 3: " in capsys.readouterr().err
    rows = summary(tmp_path / "out")
    assert [row["verdict"] for row in rows] == ["good", "good", "error"]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    found = sc.load_transform(tmp_path / "out" / rows[0]["transform"])
    assert sc.metrics.rotation_error(found.inverse(), truths[1]) < 2
