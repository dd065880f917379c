import json

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.recipes import FITS


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Writes a.csv and b.csv, of which row 4 is a false pair and has the weight 0."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    source, motion = rng.random((20, 3)), random_motion(rng, 2)
    target = motion(source) + rng.normal(0, 1e-4, source.shape)
    target[4] += 3
    table = np.column_stack([source, np.arange(20) != 4])
    np.savetxt("a.csv", table, delimiter=",", header="x,y,z,trust", comments="")
    np.savetxt("b.csv", target, delimiter=";")
    return motion


def test_a_robust_fit_writes_its_files_and_names_the_outliers(truth, capsys):
    assert (
        main(["fit", "a.csv", "b.csv", "--method", "teaser", "--matrix", "m.txt", "-o", "o.ply", "--json"])
        == 0
    )
    facts = json.loads(capsys.readouterr().out)
    assert facts["outlier_rows"] == [4]
    assert 2e-4 < facts["noise_bound"] < 1e-3
    assert np.allclose(np.loadtxt("m.txt"), truth.matrix, atol=1e-3)
    assert np.allclose(sc.read("o.ply").points, truth(sc.read("a.csv").points), atol=1e-3)


def test_a_failed_fit_writes_nothing(truth, tmp_path):
    assert main(["fit", "a.csv", "b.csv", "--matrix", "m.txt"]) == 3
    assert not (tmp_path / "m.txt").exists()


def test_weights_planes_and_the_certificate(truth, capsys):
    np.savetxt("n.txt", np.random.default_rng(1).normal(size=(20, 3)))
    options = ["--method", "sdp", "--weights", "trust", "--normals", "n.txt", "--transform", "t.json"]
    assert main(["fit", "a.csv", "b.csv", *options]) == 0
    output = capsys.readouterr().out
    assert "19 of the 20 pairs" in output
    assert "certified" in output
    assert np.allclose(sc.load_transform("t.json").matrix, truth.matrix, atol=2e-3)


def test_methods_lists_and_describes_each(capsys):
    assert main(["methods", "--json"]) == 0
    assert set(json.loads(capsys.readouterr().out)) == {*sc.methods(), *FITS}
    assert main(["methods"]) == 0
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines() if line} > {*sc.methods(), *FITS}
    for name in {*sc.methods(), *FITS} - {"auto"}:
        assert main(["methods", name]) == 0
        assert eval(capsys.readouterr().out.split("method=")[-1]).name == name
    assert main(["methods", "nope"]) == 2
