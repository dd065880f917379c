"""Damaged files are refused by name, place and cause."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzzing import SEEDS, check, mutated

import sinkhorn_cpd as sc

XYZ = "property float x\nproperty float y\nproperty float z\n"
PLY = "ply\nformat {} 1.0\nelement vertex {}\n" + XYZ + "{}end_header\n"
FACES = "element face {}\nproperty list uint int vertex_indices\n"
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"
HUGE = 4_000_000_000
CLAIMS = {
    "binary.ply": PLY.format("binary_little_endian", HUGE, "") + "\0" * 36,
    "ascii.ply": PLY.format("ascii", HUGE, "") + "1 2 3\n",
    "faces.ply": PLY.format("ascii", 1, FACES.format(HUGE)) + "1 2 3\n3 0 0 0\n",
    "list.ply": PLY.format("binary_big_endian", 1, FACES.format(1)) + "\0" * 12 + "\x7f" * 16,
    "binary.pcd": PCD.format(HUGE, "binary") + "\0" * 36,
    "ascii.pcd": PCD.format(HUGE, "ascii") + "1 2 3\n",
    "packed.pcd": PCD.format(10**8, "binary_compressed") + "\4\0\0\0\x7f\x7f\x7f\x7fabcd",
    "a.stl": "\0" * 80 + "\x7f" * 54,
    "a.off": f"OFF\n{HUGE} {HUGE} 0\n1 2 3\n",
    "a.pts": f"{HUGE}\n1.5 2 3\n",
    "a.npy": "\x93NUMPY\1\0\x76\0"
    + f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({HUGE}, 3)}}".ljust(160),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_headers_that_claim_too_much_are_refused_under_a_memory_cap(tmp_path):
    for name, content in CLAIMS.items():
        (tmp_path / name).write_bytes(content.encode("latin-1"))
    script = (
        "import resource, sys, pypcd4; from sinkhorn_cpd.cli import info, main\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)\n"
        "print({main(['info', name]) for name in sys.argv[1:]})"
    )
    paths = [str(tmp_path / name) for name in CLAIMS]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, timeout=60)
    assert done.stdout == "{2}\n"
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == paths


@pytest.mark.parametrize("ending", [".ply", ".pcd", ".las", ".laz", ".npy", ".stl", ".off", ".bin"])
@pytest.mark.filterwarnings("ignore::sinkhorn_cpd.errors.LossWarning")
def test_a_file_that_is_cut_short_is_refused(ending, tmp_path):
    points = np.random.default_rng(0).random((300, 3))
    sc.write(path := tmp_path / f"a{ending}", sc.Cloud(points, faces=np.arange(300).reshape(-1, 3)))
    content = path.read_bytes()
    for size in (5, 90, len(content) // 2 + 1, len(content) - 30):
        path.write_bytes(content[:size])
        with pytest.raises(sc.InputError, match=f"a{ending}: "):
            sc.read(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ply", PLY.format("ascii", 2, "") + "1 2 3\n4 five 6\n", "line 9: expected numbers for x y z"),
        ("a.ply", PLY.format("ascii", 1, "") + "1 2 3\n4 5 6\n", "line 9: more rows"),
        ("a.ply", PLY.format("ascii", 1, FACES.format(1)) + "1 2 3\n3 0 0 1\n", "face 1 refers to a vertex"),
        ("a.ply", PLY.format("ascii", 1, "property real w\n"), "line 7: unknown type"),
        ("a.obj", "v 1 2 3\nv 1 2\n", "line 2: expected 3 numbers"),
        ("a.obj", "v 1 2 3\nf 1 1 1\nf 1 a 1\n", "line 3: expected the vertex numbers"),
        ("a.obj", "v 1 2 3\nf 1 0 1\n", "face 1 refers to a vertex"),
        ("a.off", "OFF\n1 1 0\n1 2 3\n3 0 0\n", "line 4: expected a face"),
        ("a.stl", "solid\nfacet\nouter loop\nvertex 1 2 3\nendloop\n", "line 5"),
        ("a.las", "<html>", "byte 0"),
        ("a.bin", "CCB2" * 8, "CloudCompare project"),
        ("a.ply", "", "the file is empty"),
        ("a.dwg", "x", "unknown file type '.dwg'"),
    ],
    ids=range(13),
)
def test_the_message_names_file_place_and_cause(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(sc.InputError, match=f"{name}: .*{message}"):
        sc.read(tmp_path / name)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3]], object))
    for load in (sc.read, sc.load_transform):
        with pytest.raises(sc.InputError, match="array of numbers"):
            load(tmp_path / "a.npy")


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    (tmp_path / "a.e57").write_text("ASTM-E57")
    with pytest.raises(sc.InputError, match=r'pip install "\.\[e57\]"'):
        sc.read(tmp_path / "a.e57")


def test_a_huge_concave_polygon_is_refused(tmp_path):
    star = np.exp(2j * np.pi * np.arange(3000) / 3000) * np.tile([1, 2], 1500)
    lines = [f"v {corner.real} {corner.imag} 0" for corner in star]
    (tmp_path / "a.obj").write_text("\n".join([*lines, "f " + " ".join(map(str, range(1, 3001)))]))
    with pytest.raises(sc.InputError, match="more than 2000 corners"):
        sc.read(tmp_path / "a.obj")


@pytest.mark.parametrize("parser", SEEDS)
def test_mutated_files(parser, tmp_path):
    rng = np.random.default_rng(0)
    for ending, seed in SEEDS[parser]:
        for attempt in range(120):
            (path := tmp_path / f"{attempt}{ending}").unlink(missing_ok=True)
            path.write_bytes(mutated(seed, rng) if attempt else seed)
            assert check(parser, path) or attempt


def test_a_warp_with_a_number_that_would_overflow_is_refused(tmp_path):
    stored = (Path(__file__).parents[1] / "data/transforms/warps-v1.json").read_text()
    (tmp_path / "a.json").write_text(stored.replace("-0.025", "-2e306"))
    with pytest.raises(sc.InputError, match="far too large"):
        sc.load_transform(tmp_path / "a.json")
