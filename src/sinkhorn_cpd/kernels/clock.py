"""A clock for one of several registrations that take turns on a card."""

import time
from contextvars import ContextVar

_discounted: ContextVar[float] = ContextVar("discounted", default=0.0)


def clock() -> float:
    """Return `time.perf_counter()` less the others' turns, and less their shares of common launches."""
    return time.perf_counter() - _discounted.get()


def discount(seconds: float) -> None:
    """Take time that was spent for others off the caller's clock."""
    _discounted.set(_discounted.get() + seconds)
