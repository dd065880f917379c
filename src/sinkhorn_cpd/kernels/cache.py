"""Keep compiled kernels on disk. A cache that is stale, damaged, full or read-only only costs time.

Numba's own cache misses an edited helper in another file, fails on a full disk, reads only where it can
write, and numbers a function's variants in one index, which processes that compile at once can cross.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys


def adopt(compiled: Any) -> Any:
    """Give one of Numba's functions this cache, and let Ctrl-C through it."""
    if not isinstance(compiled._cache, NullCache):
        raise TypeError("Numba keeps its cache elsewhere")
    compiled.__class__, compiled._cache = _Kernel, KernelCache(compiled.py_func)
    return compiled


class _Kernel(CPUDispatcher):
    def __call__(self, *arguments: Any) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:  # what Numba makes of Ctrl-C in a kernel that returns several arrays
            cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        raise cause


class KernelCache(NullCache):
    """One kernel's variants, each in a file of its own, in the first folder that has or takes it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._module = function.__name__, Path(function.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders():
            with suppress(Exception):  # a damaged file, or another Numba, can raise anything
                # Numba would import its whole compiler here, a third of a short command's time.
                rtsys.initialize(context)
                if payload := self._file(folder, signature, context.codegen()).load(self._name):
                    return CompileResult._rebuild(context, *payload)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for folder in self._folders():
            with suppress(Exception):
                if compiled.library.has_dynamic_globals:  # it holds addresses of this process
                    return
                folder.mkdir(parents=True, exist_ok=True)
                file = self._file(folder, signature, compiled.codegen)
                file.flush()
                return file.save(self._name, compiled._reduce())

    def _folders(self) -> list[Path]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        if chosen := getattr(numba.config, "CACHE_DIR", ""):
            return [Path(chosen, "sinkhorn-cpd")]
        return [self._module.parent / "__pycache__", *[home / "sinkhorn-cpd"] * home.is_absolute()]

    def _file(self, folder: Path, signature: Any, codegen: Any) -> Any:
        settings = numba.__version__, numba.config.BOUNDSCHECK, sys.implementation.cache_tag
        variant = _digest(
            repr((_fingerprint(self._module), settings, codegen.magic_tuple(), signature)).encode()
        )
        return IndexDataCacheFile(folder, f"{self._module.stem}.{self._name}-{variant}", variant)


@cache
def _fingerprint(module: Path) -> str:
    """Hash a module with the siblings that it imports."""
    text = module.read_bytes()
    siblings = re.findall(rb"^from \.(\w+) import", text, flags=re.MULTILINE)
    return _digest(text + repr([_fingerprint(module.with_stem(name.decode())) for name in siblings]).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
