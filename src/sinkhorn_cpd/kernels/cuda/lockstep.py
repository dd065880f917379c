"""Run many calls of ordinary code in turns, so that their requests to the card arrive together.

Each call is a greenlet on the caller's thread. It runs until it needs a result, and then lets the others
catch up. So a batch needs no solver of its own, and its order is the same every time.
"""

import time
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from ..clock import discount

T = TypeVar("T")


class _Call(greenlet):
    """A greenlet of `together`, as opposed to one of the host program."""

    owner: Any


def pause(owner: Any) -> None:
    """Give every other call of the enclosing `together` a turn, if there is one and it has this owner."""
    call = getcurrent()
    if isinstance(call, _Call) and call.owner is owner:
        started = time.perf_counter()
        call.parent.switch()
        discount(time.perf_counter() - started)


def together(function: Callable[[Any], T], items: Iterable[Any], owner: Any) -> list[T]:
    """Return `function` of each item. An exception in one call ends them all. Calls may nest."""
    items = list(items)
    results: list[Any] = [None] * len(items)

    def start(index: int) -> _Call:
        call = _Call(lambda: results.__setitem__(index, function(items[index])))
        call.owner, call.gr_context = owner, copy_context()
        return call

    calls = [start(index) for index in range(len(items))]
    try:
        while calls:
            for call in calls:
                call.switch()
            if calls := [call for call in calls if not call.dead]:
                pause(owner)
    finally:
        for call in calls:
            if call:  # begun and not ended: unwind it, so that its `with` blocks close
                call.throw()
    return results
