"""The cache of compiled kernels, tried on a small package of its own."""

import importlib
import shutil
import subprocess
import sys

import numba
import pytest

from sinkhorn_cpd.kernels.jit import on_compile

HEAD = "from sinkhorn_cpd.kernels.jit import helper, kernel\n"
OUTER = HEAD + "from .inner import gain\n@kernel\ndef scaled(x):\n    return gain() * x\n"
INNER = HEAD + "@helper\ndef gain():\n    return {}\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "toy").mkdir()
    (folder / "outer.py").write_text(OUTER)
    (folder / "inner.py").write_text(INNER.format(2))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return folder


def afresh(value=3):
    """Return what a new process would get, and whether it would compile."""
    from sinkhorn_cpd.kernels.cache import _fingerprint

    _fingerprint.cache_clear()
    for name in ("toy", "toy.outer", "toy.inner"):
        sys.modules.pop(name, None)
    compiles = []
    with on_compile(lambda: compiles.append(1)):
        return importlib.import_module("toy.outer").scaled(value), bool(compiles)


def test_a_kernel_compiles_again_only_when_its_helper_changes(package):
    assert [afresh(), afresh()] == [(6, True), (6, False)]
    (package / "inner.py").write_text(INNER.format(5))
    assert [afresh(), afresh()] == [(15, True), (15, False)]


def test_a_closed_install_uses_the_home_folder_or_none(package, tmp_path):
    (package / "__pycache__").touch()  # unlike permissions, this stops an administrator too
    assert [afresh(), afresh()] == [(6, True), (6, False)]
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").touch()
    assert [afresh(), afresh()] == [(6, True), (6, True)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_mended(package, pattern):
    afresh()
    [file] = (package / "__pycache__").glob(pattern)
    file.write_bytes(file.read_bytes()[:30])
    assert [afresh(), afresh()] == [(6, True), (6, False)]


@pytest.mark.parametrize("gone", ["rtsys", "IndexDataCacheFile", "CompileResult", "NullCache", "the module"])
def test_a_change_to_numbas_internals_only_costs_time(package, monkeypatch, gone):
    from sinkhorn_cpd.kernels import cache

    afresh()
    monkeypatch.delattr(cache, "adopt" if gone == "the module" else gone)
    assert afresh() == (6, True)
    assert afresh() == (6, gone not in ("NullCache", "the module"))  # Numba's own cache takes over


def test_a_full_disk_only_costs_time(package):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        first = afresh()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [first, afresh(), afresh()] == [(6, True), (6, True), (6, False)]


def test_processes_fill_the_cache_at_once(package, tmp_path):
    values = [3, 0.25, 1j]
    script = "import sys; sys.path.append({!r}); from toy.outer import scaled; print(); input(); scaled({})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    commands = ([sys.executable, "-uc", script.format(str(tmp_path), value)] for value in values)
    processes = [subprocess.Popen(command, **pipes) for command in commands]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait(120) for process in processes] == [0] * 3
    assert list(map(afresh, values)) == [(2 * value, False) for value in values]
