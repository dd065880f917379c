"""Compile kernels on first use, and keep them in a cache that is never stale."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.runtime import rtsys

# Reordered sums vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    folder = _cache_folder(Path(function.__code__.co_filename))
    if folder is not None and not numba.config.DISABLE_JIT:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = usual
        _load_without_compiler(compiled._cache)
    return compiled


def _load_without_compiler(store: Any) -> None:
    """Before it reads its cache Numba imports its whole compiler, a third of a short command's time.

    These kernels need only its memory allocator. Compiling, when the cache misses, still loads the rest.
    """

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return store._load_overload(signature, context)

    if hasattr(store, "_load_overload"):
        store.load_overload = load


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


@cache
def _fingerprint(module: Path) -> str:
    """Hash a module with the siblings it imports: Numba alone misses an edited helper in another file."""
    text = module.read_bytes()
    siblings = re.findall(rb"^from \.(\w+) import", text, flags=re.MULTILINE)
    parts = [_fingerprint(module.with_name(f"{name.decode()}.py")) for name in siblings]
    return hashlib.sha256(text + repr((parts, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:16]


@cache
def _cache_folder(module: Path) -> Path | None:
    """Return the first writable place for a module's compiled kernels, or None if there is none."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    for root in (numba.config.CACHE_DIR, module.parent / "__pycache__", Path(user_cache, "sinkhorn-cpd")):
        if not root:
            continue
        try:
            folder = Path(root, f"{module.stem}-{_fingerprint(module)}")
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None
