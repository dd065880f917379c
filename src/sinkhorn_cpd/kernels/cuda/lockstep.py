"""Run many calls of ordinary code in turns, so that their requests to the card arrive together.

Each call is a greenlet on the caller's thread. It runs until it needs a result, and then lets the others
catch up. So a batch needs no solver of its own, and its order is the same every time.
"""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


class _Call(greenlet):
    """A greenlet of `together`, as opposed to one of the host program."""


def pause() -> None:
    """Give every other call of the enclosing `together`, if there is one, a turn."""
    call = getcurrent()
    if isinstance(call, _Call):
        call.parent.switch()


def together(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Return `function` of each item. An exception in one call ends them all. Calls may nest."""
    items = list(items)
    results: list[Any] = [None] * len(items)

    def start(index: int) -> _Call:
        call = _Call(lambda: results.__setitem__(index, function(items[index])))
        call.gr_context = copy_context()
        return call

    calls = [start(index) for index in range(len(items))]
    try:
        while calls:
            for call in calls:
                call.switch()
            if calls := [call for call in calls if not call.dead]:
                pause()
    finally:
        for call in calls:
            if call:  # begun and not ended: unwind it, so that its `with` blocks close
                call.throw()
    return results
