"""The compiler settings that every Numba kernel shares."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import CPUDispatcher

from hiergraph.pipeline.kernel_cache import keep_compiled

Function = TypeVar("Function", bound=Callable[..., Any])

if sys.platform == "darwin" and "NUMBA_THREADING_LAYER" not in os.environ:
    # torch brings its own OpenMP there, and a second copy in the process can crash it.
    numba.config.THREADING_LAYER = "workqueue"


def processor_has(feature: str) -> bool:
    """By LLVM's name, such as "avx512f". False where LLVM cannot list the features."""
    return f"+{feature}" in get_host_cpu_features().split(",")


class _Helper(CPUDispatcher):
    def __call__(self, *arguments: Any) -> Any:
        """Numba would jump to the missing entry, and crash."""
        raise TypeError(f"Only a kernel can call {self.py_func.__name__}.")


def _compiler(**options: Any) -> Callable[[Function], Function]:
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def compile_(function: Function) -> Function:
        dispatcher = numba.njit(**options)(function)
        if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
            keep_compiled(dispatcher)
            if options.get("no_cpython_wrapper"):
                dispatcher.__class__ = _Helper
        return cast(Function, dispatcher)

    return compile_


kernel = _compiler()
"""Strict IEEE arithmetic, so that a store's bytes do not depend on the processor."""

helper = _compiler(no_cpython_wrapper=True)
"""A kernel that only other kernels may call. It compiles sooner, having no entry from Python."""

inlined = _compiler(forceinline=True, no_cpython_wrapper=True)
"""A helper for inner loops."""

parallel = _compiler(parallel=True)
"""A kernel whose `prange` loop runs on several threads. On macOS, only one may run at a time."""

reordering = _compiler(fastmath={"reassoc", "contract"})
"""A kernel whose sums may be reordered, and so vectorised. Not for anything that is stored."""
