"""Keeping compiled kernels between runs, and showing progress while they compile."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from inspect import isfunction, ismodule, unwrap
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import xxhash
from numba.core import event
from numba.core.caching import FunctionCache, NullCache

from hiergraph.pipeline.messages import say

REPORT_SECONDS = 5.0


def keep_compiled(dispatcher: Any) -> None:
    """Cache a kernel on disk. With no folder to write to, each process compiles it afresh."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func, dispatcher.targetoptions)


class _Cache(FunctionCache):
    """Numba watches a kernel's own file, but also compiles in helpers and constants of others."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self._function, self._options = function, options

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        package = self._function.__module__.partition(".")[0]
        pieces = _ingredients((self._function, self._options), package, set())
        return *super()._index_key(sig, codegen), xxhash.xxh3_64_hexdigest(b" ".join(pieces))

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start its time
            super().save_overload(sig, data)


def _ingredients(value: Any, package: str, seen: set[Any]) -> Iterator[bytes]:
    """The constants, and the files of this package's functions, that `value` leads to."""
    if callable(value) and isfunction(function := unwrap(value)):
        if function not in seen and function.__module__.partition(".")[0] == package:
            seen.add(function)
            yield _digest_of_file(function.__code__.co_filename)
            yield from _ingredients(_globals_used(function, package), package, seen)
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple | list | set | dict):
        items = value.items() if isinstance(value, dict) else value
        for item in sorted(items, key=repr) if isinstance(value, set) else items:
            yield from _ingredients(item, package, seen)
    elif isinstance(value, int | float | str | bytes | np.generic):
        yield repr(value).encode()


def _globals_used(function: Any, package: str) -> list[Any]:
    """Those named as `module.name` too. Containers that can change hold state, not constants."""
    names = list(_names(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    ours = [v for v in values if ismodule(v) and v.__name__.partition(".")[0] == package]
    values += [vars(module)[name] for module in ours for name in names if name in vars(module)]
    return [value for value in values if not isinstance(value, list | set | dict)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _digest_of_file(path: str) -> bytes:
    try:
        return xxhash.xxh3_64_digest(Path(path).read_bytes())
    except OSError:  # generated code has no file
        return b""


class _Progress(event.Listener):
    """A line when the first kernel starts to compile, then one every few seconds."""

    def __init__(self) -> None:
        self.started, self.reported_at = 0, 0.0

    def on_start(self, compiling: event.Event) -> None:
        kernel = compiling.data["dispatcher"]
        if not str(kernel.py_func.__module__).startswith("hiergraph.") or not _speaks_for_all():
            return
        self.started += 1
        if self.started == 1:
            say(_UNCACHED if isinstance(kernel._cache, NullCache) else _CACHED)
        elif time.monotonic() - self.reported_at >= REPORT_SECONDS:
            say(f"Compiling kernel {self.started}: {kernel.py_func.__name__.strip('_')}")
        else:
            return
        self.reported_at = time.monotonic()

    def on_end(self, compiling: event.Event) -> None:
        pass


_CACHED = "Compiling kernels for this processor. That happens once, and takes up to a minute."
_UNCACHED = (
    "Compiling kernels, which takes up to a minute. No cache folder is writable: "
    "set NUMBA_CACHE_DIR to one, and it happens only once."
)


def _speaks_for_all() -> bool:
    """Ranks and local Dask workers compile side by side, and share one terminal."""
    if multiprocessing.parent_process() is None:
        return os.environ.get("LOCAL_RANK", "0") == "0"
    try:
        return sys.modules["distributed"].get_worker().name == 0
    except (KeyError, ValueError):
        return False


_PROGRESS = _Progress()
event.register("numba:compile", _PROGRESS)
