"""A real Dask scheduler and two workers on the loopback address."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_site
from sinkhorn_cpd.jobs import open_workers, run_tasks

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def started(stack, module, *arguments):
    """Start a process that is killed when the stack closes. Nothing limits its BLAS in advance."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = stack.enter_context(subprocess.Popen(command, env=environment, **quiet))
    stack.callback(process.kill)
    return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    card = folder / "scheduler.json"
    with ExitStack() as stack:
        started(stack, "dask", "scheduler", *LOCAL, "--port", 0, "--scheduler-file", card)
        single = ["--nthreads", 1, "--no-nanny", "--local-directory", folder, "--scheduler-file", card]
        workers = [started(stack, "dask", "worker", *LOCAL, *single) for _ in range(2)]
        wait_for(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            assert all(name.startswith("tcp://127.0.0.1:") for name in [address, *client.nthreads()])
        yield SimpleNamespace(address=address, workers=workers)


def matrices(results):
    return np.array([result.matrix for result in results])


def test_a_cluster_gives_the_local_results(cluster, specimens):
    pairs, _ = specimens(6)
    remote = sc.register_batch(pairs, scheduler=cluster.address)
    assert np.array_equal(matrices(remote), matrices(sc.register_batch(pairs, workers=1)))


def test_a_cluster_merges_as_this_machine_does(cluster):
    scans = [points for points, _ in made_up_site(4, 3000)]
    remote = sc.register_many(scans, scheduler=cluster.address)
    assert remote.verdict == "good"
    np.testing.assert_allclose(remote.poses, sc.register_many(scans).poses, atol=1e-6)


def test_a_task_on_a_cluster_keeps_to_one_core(cluster):
    def threads(_):
        from threadpoolctl import threadpool_info

        from sinkhorn_cpd.kernels import pool

        return max([pool._limit.get(), *(library["num_threads"] for library in threadpool_info())])

    with open_workers(scheduler=cluster.address) as workers:
        assert {result for _, result in run_tasks(threads, range(4), workers)} == {1}


@pytest.mark.parametrize("where", ["--scheduler", "--workers"])
def test_killing_the_client_loses_and_repeats_nothing(cluster, specimens, tmp_path, where):
    pairs, _ = specimens(40)
    expected, out = matrices(sc.register_batch(pairs)), tmp_path / "out"
    place = {"--scheduler": cluster.address, "--workers": 2}[where]
    with ExitStack() as stack:
        started(stack, "sinkhorn_cpd", "batch", pairs[0][1], pairs[0][0].parent, "-o", out, where, place)
        wait_for(lambda: len(list(out.glob("transforms/*.json"))) >= 3)
    finished = {file.name.split("_")[0] for file in out.glob("transforms/*.json")}
    assert len(finished) < len(pairs)
    for source, _ in pairs:
        if source.stem in finished:  # spoil it unnoticed: running it again would give an error
            before = source.stat()
            source.write_bytes(bytes(before.st_size))
            os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    results = sc.register_batch(pairs, out, scheduler=cluster.address)
    assert [result.resumed for result in results] == [source.stem in finished for source, _ in pairs]
    assert np.array_equal(matrices(results), expected)


def test_killing_a_worker_loses_and_repeats_nothing(cluster, specimens, tmp_path):
    pairs, _ = specimens(30)
    stages = []

    def progress(stage, fraction):
        stages.append(stage)
        if len(stages) == 5:
            cluster.workers[0].kill()

    results = sc.register_batch(pairs, tmp_path / "out", scheduler=cluster.address, progress=progress)
    assert cluster.workers[0].wait(10) != 0
    assert stages == [f"{count} of 30 pairs" for count in range(1, 31)]
    assert np.array_equal(matrices(results), matrices(sc.register_batch(pairs)))
