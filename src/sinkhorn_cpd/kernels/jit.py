"""Compile kernels on first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

from .cache import KernelCache

# Reordered sums vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Kernel(CPUDispatcher):
    def __call__(self, *arguments: Any) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:  # what Numba makes of Ctrl-C in a kernel that returns several arrays
            cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        raise cause


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if isinstance(compiled, CPUDispatcher):  # not under NUMBA_DISABLE_JIT
        compiled.__class__, compiled._cache = _Kernel, KernelCache(function)
    return compiled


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
