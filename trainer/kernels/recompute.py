"""Many steps in bounded memory: the backward pass redoes what there was no room to keep."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

State = tuple[Tensor, Tensor]
TAPE_BYTES = 3 * 2**29
_SPLITS = 4


def has_room(count: int, step_bytes: int) -> bool:
    return count * step_bytes <= TAPE_BYTES or not torch.is_grad_enabled()


def in_bounded_memory(
    advance: Callable[..., State], first: int, end: int, step_bytes: int, h: Tensor, e: Tensor
) -> State:
    """`advance(first, end, h, e)`, in stretches that each keep at most `TAPE_BYTES`.

    Stretches are split again and again, so the states between them grow as the steps' logarithm.
    """
    if end - first <= 1 or has_room(end - first, step_bytes):
        return advance(first, end, h, e)
    splits = min(_SPLITS, end - first)
    for start, stop in pairwise([first + (end - first) * at // splits for at in range(splits + 1)]):
        h, e = redone(partial(in_bounded_memory, advance, start, stop, step_bytes), h, e)
    return h, e


def redone(steps: Callable[..., State], h: Tensor, e: Tensor) -> State:
    # A random state cannot be read while a CUDA graph is recorded, which only stock layers are.
    is_recorded = h.is_cuda and torch.cuda.is_current_stream_capturing()
    return checkpoint(steps, h, e, use_reentrant=False, preserve_rng_state=not is_recorded)
