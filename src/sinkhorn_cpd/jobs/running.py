"""Run tasks and hand each result back as it finishes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import nullcontext
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from ..errors import InputError
from ..kernels.blas import blas
from ..kernels.pool import thread_limit
from .executors import Workers

Task = TypeVar("Task")

_DIED = "the worker died on this task; it may have run out of memory"


@dataclass(frozen=True)
class Failure:
    """What a task that raised an exception, or killed its worker, gives instead of a result."""

    reason: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, MemoryError):
            return cls("there is not enough memory")
        return cls(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def run_tasks(
    function: Callable[[Task], Any], tasks: Iterable[Task], workers: Workers
) -> Iterator[tuple[Task, Any]]:
    """Yield each task with `function(task)` or a `Failure`, in the order in which they finish.

    Tasks are drawn from the iterable only as workers become free.
    """
    waiting = iter(tasks)
    while suspects := (yield from _until_broken(function, waiting, workers)):
        # A dead process takes every running task with it. Alone, only the guilty one dies again.
        for task in suspects:
            if (yield from _until_broken(function, iter([task]), workers)):
                yield task, Failure(_DIED)


def _until_broken(function: Callable[[Task], Any], waiting: Iterator[Task], workers: Workers) -> Any:
    """Yield results until the tasks end or the executor breaks; return the tasks lost with it."""
    running: dict[Future[Any], Task] = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    lost: list[Task] = []
    foreign = workers.restart is None and not workers.shares_memory
    try:
        while True:
            room = workers.window() - len(running)
            for _, task in zip(range(0 if lost else room), waiting, strict=False):
                try:
                    future = workers.executor.submit(_attempt, function, task, workers.threads, foreign)
                except BrokenExecutor:
                    lost.append(task)
                    break
                running[future] = task
                future.add_done_callback(finished.put)
            if not running:
                break
            future = finished.get()
            task = running.pop(future)
            if future.cancelled():
                raise ConnectionError("the tasks were cancelled: the cluster's scheduler may have stopped")
            if isinstance(error := future.exception(), BrokenExecutor):
                lost.append(task)
            else:
                yield task, future.result() if error is None else Failure.of(error)
    finally:
        if workers.restart is None:  # a pool of our own is killed instead
            for future in running:
                future.cancel()
    if lost:
        if workers.restart is None:
            raise ConnectionError("the executor broke: one of its workers died")
        workers.executor.shutdown(wait=False)
        workers.executor = workers.restart()
    return lost


def _attempt(function: Callable[[Task], Any], task: Task, threads: int | None, foreign: bool) -> Any:
    """A `foreign` worker was not started by us, so nobody has limited its BLAS."""
    try:
        with thread_limit(threads), blas().limit(limits=threads) if foreign else nullcontext():
            return function(task)
    except Exception as error:
        return Failure.of(error)
