"""The compiler settings that every Numba kernel shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Callable[[Function], Function], compile_)


kernel = _compiler()
"""Strict IEEE arithmetic, so that a store's bytes do not depend on the processor."""

inlined = _compiler(forceinline=True)
"""A helper for inner loops."""

parallel = _compiler(parallel=True)
"""A kernel whose `prange` loop runs on several threads."""

reordering = _compiler(fastmath={"reassoc", "contract"})
"""A kernel whose sums may be reordered, and so vectorised. Not for anything that is stored."""
