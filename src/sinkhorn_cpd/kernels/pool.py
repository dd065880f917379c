"""One thread pool for kernels that release the GIL.

Numba's own `parallel=True` aborts under concurrent callers or after a fork. Here each output row is
written by one call, so results do not depend on the number of threads.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from ..errors import InputError

T = TypeVar("T")

# Work is counted in point pairs, of about 0.2 ns each.
_WORTH_A_THREAD = 1e6  # waking a thread costs about as much as half of this
_LONGEST_CHUNK = 2e8  # Python sees Ctrl-C only between chunks
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def cores() -> int:
    """The number of cores that this process may use, within a container's quota."""
    return _within_quota(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())


@cache
def _within_quota(visible: int | None) -> int:
    from loky import cpu_count

    return min(visible or 1, cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "sinkhorn-cpd", initializer=_limit.set, initargs=(1,))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use at most `threads` threads within the block. None keeps the present limit, at first every core."""
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a positive whole number, not {threads!r}")
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def each(function: Callable[[Any], T], items: Sequence[Any], work: float) -> list[T]:
    """Return `function` of each item, on several threads if the total `work` is worth it."""
    threads = 1 if work < _WORTH_A_THREAD else min(_limit.get() or cores(), len(items))
    if threads < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(reversed(range(len(items))))

    def drain() -> None:
        while True:
            try:
                index = pending.pop()
            except IndexError:
                return
            results[index] = function(items[index])

    helpers = [_pool().submit(drain) for _ in range(threads - 1)]
    try:
        with thread_limit(1):
            drain()
    finally:
        pending.clear()
        started = [future for future in helpers if not future.cancel()]
    for future in started:  # an error or Ctrl-C does not wait for them: they may be compiling
        future.result()
    return results


def over_rows(kernel: Callable[..., None], rows: int, work: float, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over ranges that cover `rows`."""
    if work < _WORTH_A_THREAD:
        kernel(0, rows, *arguments)
        return
    chunks = max(min(4 * (_limit.get() or cores()), 2 * work / _WORTH_A_THREAD), work / _LONGEST_CHUNK)
    step = int(rows / chunks) + 1
    each(lambda start: kernel(start, min(start + step, rows), *arguments), range(0, rows, step), work)
