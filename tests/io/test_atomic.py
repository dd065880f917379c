"""A full disk, an error or a kill leaves no half-written file and no damaged earlier one."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.io import all_or_none, atomic_write

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(params=["unnamed drafts", "hidden drafts"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "hidden drafts":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@linux
@pytest.mark.parametrize("ending", [".ply", ".pcd", ".las", ".laz", ".npy", ".csv"])
def test_a_full_disk(ending, folder):
    import resource

    (path := folder / f"a{ending}").write_bytes(b"earlier")
    points = np.random.default_rng(0).random((400_000, 3))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            sc.write(path, points)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(path) and contents(folder) == {path.name: b"earlier"}


@linux
def test_a_kill(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    (tmp_path / "a").write_bytes(b"earlier")
    script = (
        "import os, signal, sys; from sinkhorn_cpd.io import atomic_write\n"
        "with atomic_write(sys.argv[1]) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a"]).returncode == -signal.SIGKILL
    assert contents(tmp_path) == {"a": b"earlier"}


def test_files_appear_together_or_not_at_all(folder):
    with pytest.raises(sc.InputError, match="only triangles"), all_or_none():
        sc.write(folder / "a.ply", np.eye(3))
        sc.write(folder / "b.stl", np.eye(3))
    assert contents(folder) == {}
    with all_or_none():
        sc.write(folder / "a.ply", np.eye(3))
        sc.write(folder / "b.xyz", np.eye(3))
    assert sorted(contents(folder)) == ["a.ply", "b.xyz"]


@linux
def test_links_and_permissions_are_kept(folder):
    (folder / "real").write_text("earlier")
    (folder / "real").chmod(0o600)
    (folder / "link").symlink_to("real")
    with atomic_write(folder / "link", text=True) as stream:
        stream.write("later")
    assert (folder / "link").is_symlink() and contents(folder) == {"real": b"later", "link": b"later"}
    assert (folder / "real").stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_overwritten_under_any_name(tmp_path):
    sc.write(tmp_path / "a.ply", np.eye(3))
    (tmp_path / "b.ply").hardlink_to(tmp_path / "a.ply")
    for name in ("a.ply", "b.ply"):
        with pytest.raises(sc.InputError, match="is an input"):
            sc.write(tmp_path / name, sc.Linear.identity(3)(sc.read(tmp_path / "a.ply")))
