"""Tensors as the padded rows that the graph kernels take."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hiergraph.trainer.kernels.packing import HAS_PAIRS
from hiergraph.trainer.kernels.products import pair_rows
from hiergraph.trainer.kernels.rows import as_rows, row_dtype
from hiergraph.trainer.kernels.workspace import as_array

WIDEST = 512
"""Rows are unrolled, so wider ones would take minutes to compile."""


def padded(x: Tensor) -> Tensor:
    spare = _padded_width(x) - x.shape[-1]
    return pad(x, (0, spare)) if spare else x.contiguous()


def trimmed(rows: Tensor, width: int) -> Tensor:
    """Padded rows as a kernel hands them on. Being no view, they may be changed in place."""
    return rows[:, :width].detach()


def untrimmed(x: Tensor) -> Tensor:
    """`padded` for a kernel's own use, with no copy if the last kernel's padding is still there."""
    (count, width), whole = x.shape, _padded_width(x)
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    if whole > width and x.stride() == (whole, 1) and count * whole <= room:
        rows = x.as_strided((count, whole), (whole, 1))
        if not rows[:, width:].count_nonzero():
            return rows
    return padded(x)


def _padded_width(x: Tensor) -> int:
    return row_dtype(x.shape[-1]).itemsize // 4


def rows_of(x: Tensor, dtype: np.dtype) -> np.ndarray:
    return as_rows(as_array(x), dtype)


def wants_pairs() -> bool:
    """Whether products are to be in bfloat16."""
    is_on = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return is_on and HAS_PAIRS


def as_factors(weights: Tensor, paired: bool) -> np.ndarray:
    """Square matrices, each inputs x outputs, as `product` takes them."""
    (count, width, _), dtype = weights.shape, row_dtype(weights.shape[1])
    matrices = rows_of(padded(weights), dtype)
    if not paired:
        return matrices
    pairs = rows_of(torch.empty(count, (width + 1) // 2, dtype.itemsize // 4), dtype)
    for out, matrix in zip(pairs, matrices, strict=True):
        pair_rows(out, matrix)
    return pairs
