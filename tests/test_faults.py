"""Threads, forks, interruptions and too little memory."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.kernels.bvh import pack_arrays

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
TARGET = made_up_shape(8000)


def aligned(seed, target=TARGET):
    source = random_motion(np.random.default_rng(seed), 1.0)(made_up_shape(8000, seed=seed + 1))
    return sc.register(source, target).matrix


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.fixture
def files(tmp_path):
    """Two clouds and an earlier output."""
    for seed, name in enumerate(("a.npy", "b.npy")):
        np.save(tmp_path / name, made_up_shape(3000, seed=seed))
    (tmp_path / "out.ply").write_bytes(b"earlier")
    return [tmp_path / name for name in ("a.npy", "b.npy", "out.ply")]


def untouched(files):
    return sorted(files[0].parent.iterdir()) == files and files[2].read_bytes() == b"earlier"


def test_threads_that_share_a_prepared_target_get_what_one_gets():
    expected, shared = [aligned(seed, sc.prepare(TARGET)) for seed in range(8)], sc.prepare(TARGET)
    with ThreadPoolExecutor(8) as threads:
        assert np.array_equal(list(threads.map(aligned, range(8), [shared] * 8)), expected)


@linux
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_gets_what_its_parent_got():
    expected, context = aligned(0), multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(aligned(0)), daemon=True)
    child.start()
    assert ours.poll(120) and np.array_equal(ours.recv(), expected)
    child.join()


@linux
@pytest.mark.parametrize(
    ("command", "number"), [("register", signal.SIGINT), ("merge", signal.SIGTERM), ("merge", signal.SIGKILL)]
)
def test_a_signal_between_two_outputs_leaves_neither(files, command, number):
    script = (
        "import os, signal, sys; from sinkhorn_cpd import cli; from sinkhorn_cpd.io import atomic\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "create, drafts = atomic._Draft.create, []\n"
        "def creating(draft):\n"
        "    drafts.append(draft)\n"
        f"    if len(drafts) == 2: os.kill(os.getpid(), {int(number)})\n"
        "    return create(draft)\n"
        "atomic._Draft.create = creating\n"
        "sys.exit(cli.main())"
    )
    flag = {"register": "--matrix", "merge": "--poses"}[command]
    done = python(script, command, *files[:2], "-o", files[2], flag, files[2].with_name("m.txt"))
    if number == signal.SIGKILL:  # on some file systems a hidden draft stays
        assert done.returncode == -number
        for draft in files[0].parent.glob(".scpd-*"):
            draft.unlink()
    else:
        assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "interrupted")
    assert untouched(files)


@linux
def test_too_little_memory_is_an_error_that_says_so(files):
    np.save(files[0], np.random.default_rng(0).random((3_000_000, 3), np.float32))
    script = (
        "import resource, sys, sinkhorn_cpd as sc; from sinkhorn_cpd import cli\n"
        "sc.register(sys.argv[3], sys.argv[3])\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)\n"
        "sys.exit(cli.main())"
    )
    done = python(script, "register", *files[:2], "-o", files[2])
    assert done.returncode == 2 and "not enough memory" in done.stderr
    assert untouched(files)


def test_the_import_and_the_help_load_nothing_heavy():
    script = (
        "import sys; from sinkhorn_cpd.cli import main; main(['--help'])\n"
        "print(*{'numba', 'numpy', 'scipy', 'plotly', 'torch'} & sys.modules.keys(), file=sys.stderr)"
    )
    done = python(script)
    assert "register" in done.stdout and done.stderr.split() == []


@linux
def test_an_interrupt_inside_a_kernel_stays_an_interrupt():
    points = np.random.default_rng(0).random((1_000_000, 3))
    pack_arrays(points[:9])
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            while True:
                pack_arrays(points)
    finally:
        signal.signal(signal.SIGALRM, usual)
