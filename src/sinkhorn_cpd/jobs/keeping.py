"""What a worker keeps from one task to the next."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_kept: OrderedDict[Hashable, Future[Any]] = OrderedDict()
_lock = threading.Lock()


def kept(key: Hashable, make: Callable[[], T], most: int = 2) -> T:
    """Return `make()`, computed once for all threads while `key` is among the `most` last used."""
    with _lock:
        fresh = key not in _kept
        future = _kept.setdefault(key, Future())
        _kept.move_to_end(key)
        while len(_kept) > most:
            _kept.popitem(last=False)
    if fresh:
        try:
            future.set_result(make())
        except BaseException as error:
            with _lock:
                _kept.pop(key, None)
            future.set_exception(error)
    return future.result()


def forget() -> None:
    """Free whatever this process has kept."""
    with _lock:
        _kept.clear()
