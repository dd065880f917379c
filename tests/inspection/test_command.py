"""`scpd inspect`, from files to files."""

import csv
import json
import os
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from inspection.shapes import BODY, BOSS, RIB, dented, mesh, scan
from report.browser import drawn
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.inspection import running

AWAY = sc.Linear.from_parts(Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), [200, -70, 30])
POINTS = scan(BODY, BOSS, RIB, density=1)
INSPECT = ["inspect", "part.stl", "--tolerance", "0.1", "--workers", "1"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sc.write("part.stl", mesh(BODY, BOSS, RIB))
    sc.write("sound.ply", AWAY(POINTS))
    sc.write("=dent.ply", AWAY(dented(POINTS, 0.8)))


def test_a_folder_is_inspected_once_and_again_where_it_changed(capsys, monkeypatch):
    Path("torn.ply").write_text("ply\n")
    command = [*INSPECT, ".", "-o", "out", "--aligned", "--no-reports"]
    assert main(command) == 5 and "1 pass, 1 error, 1 fail" in capsys.readouterr().out
    with Path("out/summary.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["status"] for row in rows] == ["fail", "pass", "error"]
    assert float(rows[0]["lowest"]) == pytest.approx(-0.8, rel=0.05)
    aligned = sc.read("out/aligned/=dent.ply")
    np.testing.assert_allclose(aligned.points, dented(POINTS, 0.8), atol=0.03)
    assert np.nanmin(aligned.attributes["deviation"]) == pytest.approx(-0.8, abs=0.06)
    np.testing.assert_allclose(sc.load_transform("out/" + rows[1]["record"])(AWAY(POINTS)), POINTS, atol=0.03)

    before, performed, perform = Path("out/summary.csv").read_bytes(), [], running.perform
    monkeypatch.setattr(
        running, "perform", lambda task: performed.append(Path(task.scan).name) or perform(task)
    )
    assert main(command) == 5 and Path("out/summary.csv").read_bytes() == before
    sc.write("=dent.ply", AWAY(POINTS)[::-1])
    os.utime("=dent.ply", (1, 1))
    assert main(command) == 3 and performed == ["torn.ply", "=dent.ply", "torn.ply"]
    assert main([*command, "--max-distance", "5"]) == 2 and "another max_distance" in capsys.readouterr().err


def test_a_scan_in_metres_and_an_unrelated_one(capsys):
    sc.write("metres.ply", AWAY(POINTS) / 1000)
    assert main([*INSPECT, "metres.ply", "--scan-unit", "Metres", "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(sc.Linear(np.array(found["matrix"]))(AWAY(POINTS) / 1000), POINTS, atol=0.03)
    sc.write("other.ply", np.random.default_rng(0).normal(0, 20, (2000, 3)))
    assert main([*INSPECT, "other.ply", "-o", "out"]) == 3
    assert "Not measured" in Path("out/reports/other.html").read_text(encoding="utf-8")


def test_the_report_draws_offline_with_the_result_first():
    Path("=dent.ply").rename(name := "a&amp;b.ply")
    assert main([*INSPECT, name, "-o", "out", "--cad-unit", "mm"]) == 5
    body, printed = drawn(Path("out/reports/a&amp;b.html").absolute())
    assert 'data-drawn="yes"' in body and not re.search("Uncaught|Content Security Policy", printed)
    assert body.index('id="status">Fail<') < body.index("Worst places") < body.index("Verdict")
    assert "a&amp;amp;b.ply" in body and "± 0.1 mm" in body and re.search(r"<td>−0\.[78]\d*</td>", body)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sound.ply sound.ply --tolerance 0.1", "must be a mesh"),
        ("part.stl --tolerance 0.1", "no scan"),
        ("part.stl sound.ply --tolerance 0", "above 0"),
        ("part.stl sound.ply --tolerance 0.1 --max-distance 0.1", "hide defects"),
        ("part.stl sound.ply --tolerance 0.1 --scan-unit yards", "unknown unit"),
    ],
)
def test_bad_input_writes_nothing(arguments, message, capsys):
    assert main(["inspect", *arguments.split(), "-o", "out"]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_a_folder_of_version_1_is_taken_over_whole(monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "data" / "inspection-v1", "out")
    monkeypatch.setattr(running, "perform", lambda task: pytest.fail("a stored scan was inspected again"))
    with warnings.catch_warnings(action="ignore"):  # about the release that wrote it
        (found,) = sc.inspect(mesh(BODY, BOSS, RIB), ["/scans/dent.ply"], 0.1, "out", reports=False)
    assert (found.status, found.resumed, found.verdict, len(found.places)) == ("fail", True, "good", 1)
    assert found.places[0].deviation == found.lowest == pytest.approx(-0.8, rel=0.05)
    np.testing.assert_allclose(found.transform(AWAY(POINTS)), POINTS, atol=0.03)
