import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sinkhorn_cpd import InputError
from sinkhorn_cpd.jobs import Failure, open_workers, run_tasks
from sinkhorn_cpd.kernels import pool


@pytest.mark.parametrize(("count", "local"), [(1, "threads"), (2, "threads"), (2, "processes")])
def test_an_exception_spoils_only_its_task(count, local):
    with open_workers(count, local=local) as workers:
        results = dict(run_tasks(lambda n: 12 // n, range(-3, 4), workers))
    assert results.pop(0).reason.startswith("ZeroDivisionError")
    assert results == {n: 12 // n for n in range(-3, 4) if n}


def test_a_task_that_kills_its_worker_fails_alone():
    with open_workers(2) as workers:
        results = list(run_tasks(lambda n: os._exit(1) if n == 5 else n * n, range(20), workers))
    assert sorted(task for task, _ in results) == list(range(20))
    assert [task for task, result in results if isinstance(result, Failure)] == [5]
    assert all(result == task * task for task, result in results if task != 5)


def test_workers_share_the_cores():
    def threads(_):
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_info

        return max([pool._limit.get(), *(library["num_threads"] for library in threadpool_info())])

    with open_workers(pool.cores()) as workers:
        assert {result for _, result in run_tasks(threads, range(4), workers)} == {1}


def test_cores_stay_within_a_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    pool._within_quota.cache_clear()
    try:
        assert pool.cores() == 1
    finally:
        pool._within_quota.cache_clear()


def test_a_busy_worker_ends_with_its_parent_though_its_parents_id_stays():
    """On Windows `getppid` never changes. The worker shares the output, which closes when it has ended."""
    script = """
from sinkhorn_cpd.jobs import open_workers, run_tasks
def work(parent):
    import os, time
    os.getppid = lambda: parent
    print("busy", flush=True)
    time.sleep(300)
    print("outlived", flush=True)
with open_workers(1) as workers:
    list(run_tasks(work, [__import__("os").getpid()], workers))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline().strip() == b"busy"
        process.kill()
        assert process.communicate(timeout=120)[0] == b""


def test_tasks_are_drawn_only_as_needed():
    endless = iter(range(10**9))
    with open_workers(2, local="threads") as workers:
        next(run_tasks(abs, endless, workers))
    assert next(endless) <= 8


def test_the_callers_executor_stays_open():
    with ThreadPoolExecutor(1) as executor:
        with open_workers(executor) as workers:
            assert dict(run_tasks(abs, [-1], workers)) == {-1: 1}
        assert executor.submit(abs, -2).result() == 2


@pytest.mark.parametrize("arguments", [(0,), (1.5,), (2, "127.0.0.1:1")])
def test_bad_workers_are_refused(arguments):
    with pytest.raises(InputError, match="workers"):
        open_workers(*arguments)
