import csv
import json

import numpy as np
import pytest

from sinkhorn_cpd.bench.shapes import made_up_shape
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
