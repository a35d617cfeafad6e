"""The compiler settings that every Numba kernel shares."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hiergraph.pipeline.kernel_cache import keep_compiled

Function = TypeVar("Function", bound=Callable[..., Any])

if sys.platform == "darwin" and "NUMBA_THREADING_LAYER" not in os.environ:
    # torch brings its own OpenMP there, and a second copy in the process can crash it.
    numba.config.THREADING_LAYER = "workqueue"


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
            keep_compiled(dispatcher)
        return cast(Function, dispatcher)

    return compile_


kernel = _compiler()
"""Strict IEEE arithmetic, so that a store's bytes do not depend on the processor."""

inlined = _compiler(forceinline=True)
"""A helper for inner loops."""

parallel = _compiler(parallel=True)
"""A kernel whose `prange` loop runs on several threads. On macOS, only one may run at a time."""

reordering = _compiler(fastmath={"reassoc", "contract"})
"""A kernel whose sums may be reordered, and so vectorised. Not for anything that is stored."""
