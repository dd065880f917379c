"""Compile kernels on first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core import event
from numba.extending import is_jitted

# Reordered sums vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not is_jitted(compiled):  # under NUMBA_DISABLE_JIT
        return compiled
    try:
        from .cache import adopt

        return adopt(compiled)
    except Exception:  # it rests on Numba's internals, which any release may change
        with suppress(RuntimeError):  # there is no folder to write to
            return numba.njit(**_OPTIONS, cache=True)(function)
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Decorate a function that only kernels call. Without a Python wrapper it compiles sooner."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function)


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` whenever a kernel starts to compile."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
