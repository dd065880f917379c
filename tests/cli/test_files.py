"""`scpd register`, `apply`, `compare` and `info`, from files to files."""

import inspect
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd import api
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import console, main, register

MAP = np.array([600_000.0, 5_300_000.0, 500.0])
SHAPE = made_up_shape(2000)
TRUTH = sc.Linear.from_parts(Rotation.from_rotvec([0.1, -0.2, 0.15]).as_matrix(), np.array([0.3, 0.1, -0.2]))
REGISTER = ["register", "a.ply", "b.ply"]


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sc.write("a.ply", sc.Cloud(SHAPE, {"row": np.arange(len(SHAPE), dtype=np.int32)}))
    sc.write("b.ply", TRUTH(SHAPE))


def run_json(capsys, *arguments, code=0):
    assert main([*arguments, "--json"]) == code
    return json.loads(capsys.readouterr().out)


def test_direction(capsys):
    exports = {"matrix": "m.txt", "transform": "t.json", "pdal": "p.json", "meshlab": "p.aln", "itk": "t.tfm"}
    facts = run_json(
        capsys, *REGISTER, "-o", "out.ply", *(f"--{flag}={name}" for flag, name in exports.items())
    )
    result, written = sc.register("a.ply", "b.ply"), sc.read("out.ply")
    by_hand = (result.matrix @ np.column_stack([SHAPE, np.ones(len(SHAPE))]).T).T[:, :3]
    np.testing.assert_allclose(by_hand, TRUTH(SHAPE), atol=2e-3)
    for found in (
        result.transform(SHAPE),
        written.points,
        *(sc.load_transform(n)(SHAPE) for n in exports.values()),
    ):
        np.testing.assert_allclose(found, by_hand, rtol=0, atol=1e-14)
    np.testing.assert_array_equal([np.loadtxt("m.txt"), facts["matrix"]], [result.matrix] * 2)
    assert written.attributes["row"].tolist() == list(range(len(SHAPE)))
    assert json.loads(Path("t.json").read_text())["verdict"] == facts["verdict"] == "good"


def test_large_coordinates(capsys):
    x, y = np.random.default_rng(0).uniform(-150, 150, (2, 6000))
    terrain = np.column_stack([x, y, 12 * np.sin(x / 23 + y**2 / 5000) + 9 * np.cos(y / 17 - x / 61)]) + MAP
    turn, shift, centre = (
        Rotation.from_rotvec([0, 0, 1e-5]).as_matrix(),
        (0.3, -0.2, 0.1),
        terrain.mean(axis=0),
    )
    sc.write("new.laz", terrain)
    sc.write("old.laz", (terrain - centre) @ turn.T + centre + shift)
    assert main(["register", "new.laz", "old.laz", "-o", "aligned.laz", "--matrix", "m.txt"]) == 0
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Shift")]
    np.testing.assert_allclose(json.loads(f"[{line.split('(')[1].split(')')[0]}]"), shift, atol=0.02)
    assert main(["apply", "m.txt", "new.laz", "applied.laz"]) == 0
    matrix = np.loadtxt("m.txt")
    by_hand = laspy.read("new.laz").xyz @ matrix[:3, :3].T + matrix[:3, 3]
    for name in ("aligned.laz", "applied.laz"):
        assert np.linalg.norm(laspy.read(name).xyz - by_hand, axis=1).max() < 1e-4


def test_every_option_of_register_is_a_flag():
    flags = inspect.signature(register.command).parameters
    assert set(inspect.signature(sc.register).parameters) - set(flags) == {"progress"}


def test_flags_reach_the_call(monkeypatch):
    seen, result = {}, sc.register("a.ply", "b.ply")
    monkeypatch.setattr(api, "register", lambda *_, **options: seen.update(options) or result)
    TRUTH.save("guess.tfm")
    flags = "--model similarity --method cpd --init guess.tfm --lock tz,RX --lock ry --allow-mirror --seed 3"
    flags += (
        " --threads 1 --landmarks a.ply b.ply --source-weights row --source-mask row<4 --target-mask z>9e-9"
    )
    assert main([*REGISTER, *flags.split()]) == 0
    plain = {
        "model": "similarity",
        "method": "cpd",
        "lock": ["tz", "rx", "ry"],
        "allow_mirror": True,
        "seed": 3,
    }
    assert {name: seen[name] for name in plain} == plain and seen["threads"] == 1
    np.testing.assert_allclose(seen["init"].matrix, TRUTH.matrix, atol=1e-14)
    np.testing.assert_array_equal([marks.points for marks in seen["landmarks"]], [SHAPE, TRUTH(SHAPE)])
    np.testing.assert_array_equal(seen["source_weights"], np.pad([0, 1, 2, 3], (0, len(SHAPE) - 4)))
    np.testing.assert_array_equal(seen["target_weights"], TRUTH(SHAPE)[:, 2] > 9e-9)


def test_a_mask_fits_one_class_and_writes_all(capsys):
    """The larger class has not moved, and would win without the mask."""
    decoy, classes = made_up_shape(6000, shape=1) * 2, {"classification": np.repeat([2, 5], [2000, 6000])}
    sc.write("a.laz", sc.Cloud(np.vstack([SHAPE, decoy]), classes))
    sc.write("b.laz", sc.Cloud(np.vstack([TRUTH(SHAPE), decoy]), classes))
    facts = run_json(capsys, "register", "a.laz", "b.laz", "--mask", "class=2,9", "-o", "out.laz")
    np.testing.assert_allclose(facts["matrix"], TRUTH.matrix, atol=3e-3)
    np.testing.assert_array_equal(laspy.read("out.laz").classification, classes["classification"])


@pytest.mark.parametrize(
    ("verdict", "flags", "code", "written"),
    [("failed", [], 3, False), ("failed", ["--force"], 3, True), ("ambiguous", [], 4, True)],
)
def test_the_verdict_decides_the_exit_code_and_the_files(verdict, flags, code, written, monkeypatch, capsys):
    result = replace(sc.register("a.ply", "b.ply"), verdict=verdict, reasons=("why",), alternatives=(TRUTH,))
    monkeypatch.setattr(api, "register", lambda *_, **__: result)
    assert main([*REGISTER, "-o", "out.ply", "--transform", "t.json", *flags]) == code
    assert Path("out.ply").exists() == Path("t.json").exists() == written
    assert {"why", "Alternative"} <= set(capsys.readouterr().out.split())
    if written:
        assert main(["apply", "t.json", "a.ply", "again.ply"]) == 0
        assert verdict in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("register a.ply b.ply -o ./b.ply", "is an input"),
        ("register a.ply b.ply -o c.ply --matrix c.ply", "two outputs"),
        ("register a.ply b.ply -o c.e57", "only read"),
        ("register a.ply b.ply -o nowhere/c.ply", "does not exist"),
        ("register a.ply b.ply -o c.stl --matrix m.txt", "only triangles"),
        ("register a.ply b.ply --model tps --matrix m.txt", "no matrix"),
        (
            "register a.ply b.ply --mask class=2",
            "a.ply: no single attribute is named 'class'; there are x, y, z, row",
        ),
        ("register a.ply b.ply --source-mask row<0", "no point is left"),
        ("register a.ply b.ply --source-mask row", "a mask looks like"),
        ("register a.ply b.ply --init b.ply", "b.ply: this is not a transform"),
        ("register a.ply c.ply", "c.ply: No such file"),
        ("register a.ply", "TARGET"),
        ("compare a.ply b.ply -o a.ply", "is an input"),
        ("apply m.txt a.ply a.ply", "is an input"),
        ("info .", "folder"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_apply_and_its_inverse(capsys):
    TRUTH.save("t.json", source="a.ply", target="b.ply")
    assert main(["apply", "t.json", "b.ply", "back.csv", "--inverse"]) == 0
    np.testing.assert_allclose(sc.read("back.csv").points, SHAPE, atol=1e-14)
    assert not capsys.readouterr().err
    assert main(["apply", "t.json", "b.ply", "twice.ply"]) == 0
    assert "is the direction right?" in capsys.readouterr().err


def test_compare_writes_the_deviation(capsys):
    sc.write("plane.stl", sc.Cloud([[-9, -9, 0], [9, -9, 0], [0, 9, 0]], faces=np.array([[0, 1, 2]])))
    TRUTH.save("m.txt")
    facts = run_json(capsys, *"compare a.ply plane.stl --transform m.txt --tolerance 0.25 -o d.laz".split())  # noqa: SIM905
    heights = TRUTH(SHAPE)[:, 2]
    np.testing.assert_allclose(laspy.read("d.laz").deviation, heights, atol=1e-14)
    assert facts["within"] == np.mean(abs(heights) <= 0.25) and facts["signed"]
    assert facts["percentiles"]["95"] == pytest.approx(np.percentile(abs(heights), 95))


def test_info(capsys):
    metadata = {"comments": ["\x1b[2Jhello"]}
    sc.write(
        "c.ply",
        sc.Cloud([[0, 1, 2], [3, 4, 5], [9, np.nan, 9]], {"kind": np.uint8([2, 2, 5])}, None, metadata),
    )
    facts = run_json(capsys, "info", "c.ply")
    assert (facts["points"], facts["finite_points"], facts["min"], facts["max"]) == (
        3,
        2,
        [0, 1, 2],
        [3, 4, 5],
    )
    assert main(["info", "c.ply"]) == 0
    text = capsys.readouterr().out
    assert "kind: 2 (2), 5 (1)" in text and "hello" in text and "\x1b" not in text


def test_long_work_draws_a_bar_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(console, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        assert main(REGISTER) == 0
        assert ("%" in capsys.readouterr().err) == terminal


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_while_kernels_compile(sent, tmp_path_factory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels"))}
    environment["PYTHONPATH"] = str(Path(sc.__file__).parents[1])
    command = [sys.executable, "-m", "sinkhorn_cpd", *REGISTER, "-o", "out.ply"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert "compiling kernels" in process.stderr.readline()
        process.send_signal(sent)
        assert (process.stderr.read(), process.wait(30)) == ("interrupted\n", 130)
    assert sorted(path.name for path in Path().iterdir()) == ["a.ply", "b.ply"]
