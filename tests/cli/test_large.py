"""Files that count as larger than memory give what they give when read whole."""

import json

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.io.large import Sampler

MAP = np.array([600_000.0, 5_300_000.0, 500.0])
SHIFT = np.array([0.4, -0.3, 0.2])


def survey(seed, count, width):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, (width, 60), (count, 2)).T
    z = 2 * np.sin(x / 7) * np.cos(y / 5) + np.sin(x * y / 300) + rng.normal(0, 0.01, count)
    flags = {
        "classification": np.where(np.arange(count) < count / 5, 5, 2),
        "withheld": rng.random(count) < 0.01,
    }
    return sc.Cloud(np.column_stack([x, y, z]) + MAP, flags | {"gps_time": np.arange(count) / 8})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sc.write("a.laz", sc.Linear.from_parts(np.eye(3), -SHIFT)(survey(0, 20_000, 80)))
    sc.write("b.laz", survey(1, 18_000, 60))
    sc.Linear.from_parts(np.eye(3), SHIFT).save(
        "t.json", covariance=1e-4 * np.diag([1, 1, 1, 0, 0, 0]), pivot=MAP
    )


def shrink(monkeypatch):
    limits = {"io.large.LARGE": 5000, "io.large.SAMPLE": 8000, "io.las.reader.CHUNK": 3000}
    limits |= {"deviation.tiled._TILE": 6000, "deviation.tiled._BATCH": 9, "deviation.spool._BLOCK": 256}
    for name, value in limits.items():
        monkeypatch.setattr(f"sinkhorn_cpd.{name}", value)
    monkeypatch.setattr("sinkhorn_cpd.io.las.read", lambda path: pytest.fail(f"{path} was read whole"))


def run(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "options",
    [
        "b.laz",
        "b.laz --max-distance 3",
        "b.stl",
        "b.laz --method m3c2 --radius 1 --normal-radius 2 --max-distance 3",
    ],
)
def test_compare(options, monkeypatch, capsys):
    sc.write("b.stl", sc.Cloud(MAP + [[0, 0, 0], [90, 0, 1], [0, 90, 2]], faces=np.array([[0, 1, 2]])))  # noqa: RUF005
    command = f"compare a.laz {options} --transform t.json --tolerance 0.2"
    whole = run(capsys, f"{command} -o whole.laz")
    with monkeypatch.context() as patch:
        shrink(patch)
        tiled = run(capsys, f"{command} -o tiled.laz --report a.html")
    for name in ("count", "unmeasured", "mean", "rms", "within", "changed"):
        assert (tiled[name] or 0) == pytest.approx(whole[name] or 0, rel=1e-3, abs=1e-5), name
    assert tiled["percentiles"]["50"] == pytest.approx(whole["percentiles"]["50"], rel=0.1)
    one, other = sc.read("whole.laz"), sc.read("tiled.laz")
    np.testing.assert_allclose(other.points, one.points, atol=2e-4)
    assert np.isnan(other.attributes["deviation"][other.attributes["withheld"] == 1]).all()
    for name, values in one.attributes.items():
        same = np.isclose(other.attributes[name], values, atol=1e-4, equal_nan=True)
        assert same.mean() > 0.998 if "m3c2" in options else same.all(), name


def test_m3c2_takes_its_scales_from_all_the_points_and_its_covariance_from_the_transform(monkeypatch, capsys):
    whole = run(capsys, command := "compare a.laz b.laz --transform t.json --method m3c2")
    assert run(capsys, f"{command} --registration-error 0")["changed"] > whole["changed"] + 0.002
    shrink(monkeypatch)
    monkeypatch.setattr("sinkhorn_cpd.deviation.spool._SAMPLE", 2000)
    assert run(capsys, command)["scales"]["radius"] == pytest.approx(whole["scales"]["radius"], rel=0.1)


def test_register_and_info(monkeypatch, capsys):
    whole, before = run(capsys, "info a.laz"), sc.read("a.laz")
    with monkeypatch.context() as patch:
        shrink(patch)
        assert run(capsys, "info a.laz") == whole
        assert main("register a.laz b.laz --mask class=2 -o c.laz --transform c.json".split()) in (0, 4)  # noqa: SIM905
        assert main(["register", "a.laz", "b.laz", "--mask", "class=9"]) == 2
        assert "no point is left" in capsys.readouterr().err
    after = sc.read("c.laz")
    np.testing.assert_allclose(after.points, before.points + SHIFT, atol=0.03)
    np.testing.assert_array_equal(after.attributes["gps_time"], before.attributes["gps_time"])
    assert np.shape(json.loads(open("c.json").read())["covariance"]) == (6, 6)  # noqa: PTH123, SIM115


def test_a_sample_is_even_over_the_chunks():
    sampler = Sampler(4000)
    for chunk in np.arange(100_000.0).reshape(20, -1):
        sampler.add(sc.Cloud(np.column_stack([chunk, chunk])), chunk % 2 == 0)
    rows = sampler.cloud().points[:, 0]
    assert not (rows % 2).any() and abs(np.histogram(rows, 4, (0, 1e5))[0] - 1000).max() < 120
