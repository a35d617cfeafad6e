"""W2 GELU(W1 LayerNorm(h)), a block of rows at a time, as one torch operation for the CPU.

The hidden layer is twice as wide as h, so it is two rows, and each weight is two square matrices.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hiergraph.pipeline.jit import helper, inlined, parallel
from hiergraph.trainer.kernels.norms import find_moments, normal_backward
from hiergraph.trainer.kernels.padded import (
    as_factors,
    padded,
    rows_of,
    trimmed,
    untrimmed,
    wants_pairs,
)
from hiergraph.trainer.kernels.products import add_transposed_product, product
from hiergraph.trainer.kernels.row_math import add_rows, gelu_and_slope
from hiergraph.trainer.kernels.rows import get, get_tile, put, put_tile, row_dtype, tile_count
from hiergraph.trainer.kernels.workspace import thread_count

_BLOCK = 96
# The matrices are W1's halves, then W2's. The vectors are W1's two biases, then these.
_DOWN, _ZERO = 2, 3


def feed_forward(h: Tensor, *layers: tuple[Tensor, Tensor]) -> Tensor:
    """`layers` are the norm's gain and bias, and each map's weight and bias."""
    (gain, shift), (up, up_bias), (down, down_bias) = layers
    # The norm's gain and bias fold into the first map.
    weights = torch.stack([*(up * gain).chunk(2), *down.chunk(2, dim=1)])
    biases = [*(up_bias + (up * shift).sum(1)).chunk(2), down_bias, torch.zeros_like(down_bias)]
    return _FeedForward.apply(h, weights, padded(torch.stack(biases)), wants_pairs())


class _FeedForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weights: Tensor, vectors: Tensor, paired: bool) -> Tensor:
        width, h = weights.shape[1], untrimmed(h)
        dtype, out, hidden = row_dtype(width), torch.empty_like(h), h.new_empty(2, *h.shape)
        scratch = h.new_empty(thread_count(), 2, _BLOCK, h.shape[1])
        ctx.settings = np.float32(1 / width), paired
        rows = (rows_of(each, dtype) for each in (out, h, hidden, scratch, vectors))
        arguments: Any = (*rows, as_factors(weights.mT, paired), *ctx.settings)
        _forward(*arguments)
        ctx.save_for_backward(h, hidden, weights)
        return trimmed(out, width)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, after: Tensor) -> tuple[Tensor | None, ...]:
        (h, hidden, weights), after = ctx.saved_tensors, untrimmed(after)
        width, threads, grad = weights.shape[1], thread_count(), torch.empty_like(h)
        scratch = h.new_empty(threads, 3, _BLOCK, h.shape[1])
        shares = h.new_zeros(threads, 4, width, h.shape[1]), h.new_zeros(threads, 4, h.shape[1])
        rows = (
            rows_of(each, row_dtype(width)) for each in (grad, after, h, hidden, scratch, *shares)
        )
        arguments: Any = (*rows, as_factors(weights, ctx.settings[1]), *ctx.settings)
        _backward(*arguments)
        return trimmed(grad, width), shares[0].sum(0)[..., :width].mT, shares[1].sum(0), None


@parallel
def _forward(
    out: Any,
    h: Any,
    hidden: Any,
    scratch: Any,
    vectors: Any,
    weights: Any,
    share: Any,
    paired: bool,
) -> None:
    for thread in prange(len(scratch)):
        end = len(h) * (thread + 1) // len(scratch)
        for first in range(len(h) * thread // len(scratch), end, _BLOCK):
            rows = slice(first, min(first + _BLOCK, end))
            halves, layer = (hidden[0][rows], hidden[1][rows]), (weights, vectors, share, paired)
            _block_forward(out[rows], h[rows], halves, scratch[thread], layer)


@parallel
def _backward(
    grad: Any,
    after: Any,
    h: Any,
    hidden: Any,
    scratch: Any,
    grad_weights: Any,
    grad_vectors: Any,
    transposed: Any,
    share: Any,
    paired: bool,
) -> None:
    for thread in prange(len(scratch)):
        end = len(h) * (thread + 1) // len(scratch)
        for first in range(len(h) * thread // len(scratch), end, _BLOCK):
            rows = slice(first, min(first + _BLOCK, end))
            layer = (transposed, grad_weights[thread], grad_vectors[thread], share, paired)
            halves = hidden[0][rows], hidden[1][rows]
            _block_backward(grad[rows], after[rows], h[rows], halves, scratch[thread], layer)


@inlined
def _normalise(normal: np.ndarray, h: np.ndarray, share: np.float32) -> Any:
    moments = np.empty(len(h), np.float32), np.empty(len(h), np.float32)
    find_moments(h, moments, share)
    for i in range(len(h)):
        put(normal, i, (get(h, i) - moments[0][i]) * moments[1][i])
    return moments


@helper
def _block_forward(out: Any, h: Any, hidden: Any, scratch: Any, layer: Any) -> None:
    weights, vectors, share, paired = layer
    normal, active = scratch[0][: len(h)], scratch[1][: len(h)]
    _normalise(normal, h, share)
    for half in range(2):
        ahead = h[len(h) :], hidden[half][len(h) :], out[len(h) :]
        product(hidden[half], vectors[half : half + 1], normal, weights[half], paired, ahead)
        for i in range(len(h)):
            for tile in range(tile_count(h)):
                put_tile(active, i, tile, gelu_and_slope(get_tile(hidden[half], i, tile))[0])
        start = out if half else vectors[_DOWN : _DOWN + 1]
        product(out, start, active, weights[_DOWN + half], paired, ahead)


@helper
def _block_backward(grad: Any, after: Any, h: Any, hidden: Any, scratch: Any, layer: Any) -> None:
    transposed, grad_weights, grad_vectors, share, paired = layer
    normal, active, to_hidden = scratch[0][: len(h)], scratch[1][: len(h)], scratch[2][: len(h)]
    moments, zero = _normalise(normal, h, share), grad_vectors[_ZERO : _ZERO + 1]
    add_rows(grad_vectors, _DOWN, after)
    for half in range(2):
        ahead = h[len(h) :], hidden[half][len(h) :], after[len(h) :]
        product(to_hidden, zero, after, transposed[_DOWN + half], paired, ahead)
        for i in range(len(h)):
            for tile in range(tile_count(h)):
                value, slope = gelu_and_slope(get_tile(hidden[half], i, tile))
                put_tile(active, i, tile, value)
                put_tile(to_hidden, i, tile, get_tile(to_hidden, i, tile) * slope)
        add_transposed_product(grad_weights[_DOWN + half], active, after, paired)
        add_transposed_product(grad_weights[half], normal, to_hidden, paired)
        add_rows(grad_vectors, half, to_hidden)
        product(grad, grad if half else zero, to_hidden, transposed[half], paired, ahead)
    normal_backward(grad, h, moments, share)
