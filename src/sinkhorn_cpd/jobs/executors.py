"""Where tasks run: in this thread, on threads, in local processes, on Dask, or on the caller's executor."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from ..errors import InputError, MissingExtraError
from ..kernels.pool import cores

_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2.0  # how often a cluster, which may grow, is asked for its size
_AHEAD = 4  # tasks submitted for each worker: none waits for its next, and memory stays bounded
_UNKNOWN_WINDOW = 256  # the caller's executor does not say how many workers it has


@dataclass
class Workers:
    """An executor, and what `run_tasks` must know about it.

    Attributes:
        window: Returns how many tasks to keep submitted.
        threads: The most threads that one task may use; None leaves the present limit.
        shares_memory: Whether tasks run in this process, so that their arguments are not copied.
        restart: Returns a new executor after a worker's death has broken this one.
    """

    executor: Executor
    window: Callable[[], int]
    threads: int | None = 1
    shares_memory: bool = False
    restart: Callable[[], Executor] | None = None


def open_workers(
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    *,
    tasks: int | None = None,
    local: Literal["processes", "threads"] = "processes",
) -> AbstractContextManager[Workers]:
    """Return a context that holds the workers.

    Args:
        workers: How many local workers, by default one for each core; or an executor, which is left open.
        scheduler: The address of a Dask scheduler, instead of local workers.
        tasks: How many tasks there are. Cores that would have none go to the others as threads.
        local: What a local worker is. A single "threads" worker is the calling thread.
    """
    if scheduler is not None:
        if workers is not None:
            raise InputError("give workers or a scheduler, not both: a cluster brings its own workers")
        return _cluster(scheduler)
    if isinstance(workers, Executor):
        return _given(workers)
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise InputError(f"workers must be a positive whole number or an Executor, not {workers!r}")
    count = int(workers or cores())
    count = count if tasks is None else max(min(count, tasks), 1)
    return (_processes if local == "processes" else _threads)(count, max(cores() // count, 1))


class _Inline(Executor):
    """Runs each task in the calling thread, as it is submitted."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


@contextmanager
def _given(executor: Executor) -> Iterator[Workers]:
    yield Workers(executor, lambda: _UNKNOWN_WINDOW, shares_memory=isinstance(executor, ThreadPoolExecutor))


@contextmanager
def _threads(count: int, threads: int) -> Iterator[Workers]:
    if count == 1:
        yield Workers(_Inline(), lambda: 1, None, shares_memory=True)
        return
    from threadpoolctl import threadpool_limits

    executor = ThreadPoolExecutor(count, "sinkhorn-cpd-task")
    with threadpool_limits(threads, "blas"):
        try:
            yield Workers(executor, lambda: _AHEAD * count, threads, shares_memory=True)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _processes(count: int, threads: int) -> Iterator[Workers]:
    # Unlike the standard pool, loky's neither forks a threaded process nor runs the caller's script again.
    from multiprocessing import Pipe

    from loky import ProcessPoolExecutor

    watched, held = Pipe(duplex=False)

    def start() -> Executor:
        limits = dict.fromkeys(_BLAS_THREADS, str(threads))
        return ProcessPoolExecutor(count, initializer=_end_with, initargs=(watched,), env=limits)

    workers = Workers(start(), lambda: _AHEAD * count, threads, restart=start)
    try:
        yield workers
    finally:
        workers.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]
        watched.close()
        held.close()


def _end_with(pipe: Any) -> None:
    """Make this worker leave Ctrl-C to its parent, and end when the parent's end of the pipe closes."""
    import signal

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise MissingExtraError("running on a cluster", "cluster") from error
    if not address.strip():  # Dask would take this as a request to start a cluster of its own
        raise InputError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    counted, size = 0.0, 0

    def window() -> int:
        nonlocal counted, size
        if time.monotonic() - counted > _RECOUNT_SECONDS and client.status == "running":
            counted, size = time.monotonic(), sum(client.nthreads().values())
        return _AHEAD * max(size, 1)

    with client:
        yield Workers(client.get_executor(pure=False), window)
