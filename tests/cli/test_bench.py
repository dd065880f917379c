import csv
import json

import numpy as np
import pytest

from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.sheet import Measurement, take_all
from sinkhorn_cpd.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_demo_prints_a_small_error(capsys):
    assert main(["demo"]) == 0
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("rotation error")]
    assert float(line.split()[-1].rstrip("°")) < 1


def test_bunny_resumes_after_a_torn_row(tmp_path, capsys):
    call = ["bench", "bunny", "--axis", "noise", "--trials", "1", "--method", "sinkhorn-cpd", "-o", "b.csv"]
    assert main(call) == 0
    first, text = rows_of(tmp_path / "b.csv"), (tmp_path / "b.csv").read_text()
    assert [row["success"] for row in first] == ["1"] * 5
    (tmp_path / "b.csv").write_text(text[:-20])
    assert main([*call, "--plot", "b.html"]) == 0
    second = rows_of(tmp_path / "b.csv")
    assert second[:4] == first[:4]
    assert [row["rre"] for row in second] == [row["rre"] for row in first]
    assert "4 were there already" in capsys.readouterr().err
    assert "sinkhorn-cpd" in (tmp_path / "b.html").read_text(encoding="utf-8")
    assert main([*call, "--seed", "1"]) == 0
    assert len(rows_of(tmp_path / "b.csv")) == 10


def test_another_file_is_never_taken_for_results(tmp_path, capsys):
    (tmp_path / "notes.csv").write_text("my,notes")
    assert main(["bench", "bunny", "-o", "notes.csv"]) == 2
    assert "not of this benchmark" in capsys.readouterr().err
    assert (tmp_path / "notes.csv").read_text() == "my,notes"


def test_a_missing_scan_is_a_row_and_a_miss(tmp_path, capsys):
    np.save("a.npy", made_up_shape(1000))
    pairs = [
        {"source": name, "target": "a.npy", "matrix": np.eye(4).tolist()} for name in ("a.npy", "no.npy")
    ]
    (tmp_path / "pairs.json").write_text(json.dumps(pairs))
    assert main(["bench", "scans", ".", "--as-stored"]) == 0
    good, bad = rows_of(tmp_path / "bench-scans.csv")
    assert good["success"] == "1" and "no.npy" in bad["error"]
    assert "50.0" in capsys.readouterr().out


def test_a_replaced_scan_is_measured_again(tmp_path, capsys):
    for name in "abc":
        np.save(f"{name}.npy", made_up_shape(500))
    pairs = [{"source": f"{name}.npy", "target": "c.npy", "matrix": np.eye(4).tolist()} for name in "ab"]
    (tmp_path / "pairs.json").write_text(json.dumps(pairs))
    call = ["bench", "scans", ".", "--as-stored", "--method", "icp"]
    assert main(call) == 0
    np.save("b.npy", made_up_shape(600) + np.array([2, 0, 0]))
    assert main(call) == 0
    assert "1 were there already" in capsys.readouterr().err
    assert [round(float(row["rte"])) for row in rows_of(tmp_path / "bench-scans.csv")] == [0, 0, 2]
    assert main([*call, "--plot", "a.npy"]) == 2


@pytest.mark.parametrize("names", [["-o", "x.csv", "--plot", "x.csv"], ["--plot", "bench-bunny.csv"]])
def test_a_plot_never_replaces_the_measurements(tmp_path, capsys, names):
    assert main(["bench", "bunny", *names]) == 2
    assert "two outputs" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_second_run_into_a_busy_file_is_refused(tmp_path):
    def again():
        return {"rows": len(take_all(measurements, {"rows": float}, "b.csv")[0])}

    measurements = [Measurement({"case": 1}, again)]
    [row], _ = take_all(measurements, {"rows": float}, "b.csv")
    assert "another run" in row["error"]
    assert [file.name for file in tmp_path.iterdir()] == ["b.csv"]


def test_modelnet_does_not_take_its_results_for_a_shape(tmp_path):
    np.save("shape.npy", made_up_shape(1000))
    assert [main(["bench", "modelnet", ".", "--method", "icp"]) for _ in range(2)] == [0, 0]
    assert len(rows_of(tmp_path / "bench-modelnet.csv")) == 1


def test_modelnet_gives_the_same_errors_on_two_workers(tmp_path):
    for shape in range(2):
        np.save(f"{shape}.npy", made_up_shape(4000, shape))
    assert main(["bench", "modelnet", ".", "--method", "sinkhorn-cpd", "-o", "one.out"]) == 0
    assert (
        main(["bench", "modelnet", ".", "--method", "sinkhorn-cpd", "-o", "two.out", "--workers", "2"]) == 0
    )
    one, two = (
        {row["shape"]: row["rre"] for row in rows_of(tmp_path / name)} for name in ("one.out", "two.out")
    )
    assert one == two and max(map(float, one.values())) < 5
