"""Memory and threads for the fused operations."""

import mmap
import threading
import weakref
from contextlib import suppress

import numba
import numpy as np
import torch

from hiergraph.trainer.kernels.rows import BFLOAT16_STRIP, STRIP

_spare: list[mmap.mmap] = []
_lending = threading.Lock()


def borrow(count: int, dtype: np.dtype) -> np.ndarray:
    """An uninitialised, page-aligned array whose memory is lent again once it is dropped.

    Faulting in fresh pages would cost more than the arithmetic done on them.
    """
    with _lending:
        memory = _take_spare(max(count, 1) * dtype.itemsize)
    array = np.frombuffer(memory, dtype, count)
    weakref.finalize(array, _spare.append, memory)
    return array


def _take_spare(size: int) -> mmap.mmap:
    """The smallest spare block that is large enough, or a new one in place of the largest."""
    spares = sorted(_spare, key=len)
    if memory := next((spare for spare in spares if len(spare) >= size), None):
        _spare.remove(memory)
        return memory
    if spares:
        _spare.remove(spares[-1])
    memory = mmap.mmap(-1, size + size // 2, access=mmap.ACCESS_COPY)  # untouched room is free
    with suppress(AttributeError, OSError):  # only Linux has huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def thread_count() -> int:
    """Make Numba use as many threads as torch does, and return that number."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # the two can share one OpenMP runtime
        torch.set_num_threads(threads)
    return threads


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def as_strips(tensor: torch.Tensor) -> np.ndarray:
    """A float32 or bfloat16 tensor as one flat array of strips."""
    if tensor.dtype == torch.bfloat16:
        return as_array(tensor.view(torch.int16)).reshape(-1).view(BFLOAT16_STRIP)
    return as_array(tensor).reshape(-1).view(STRIP)
