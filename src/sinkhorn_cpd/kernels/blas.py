"""Keep BLAS to one thread while the pool works.

NumPy and SciPy each bring threads that spin after every call. Between many small products they slow
everything several times over, and their sums depend on their number.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@cache
def blas() -> Any:
    """Return the controller of both libraries' threads."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so it holds until the last of several callers leaves."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(blas().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
