"""Large float32 products on the CPU."""

import torch
from torch import Tensor
from torch.nn import functional

from hiergraph.pipeline.jit import processor_has

_WORTHWHILE = 2**23  # multiplications: oneDNN compiles code for each new shape
_MOST_OUTPUTS = 4096  # it repacks the weight for each call, which a large cloud's kNN cannot repay
_FEW_INPUTS = 16
_ONEDNN_IS_QUICKER = processor_has("avx512f") and torch.backends.mkldnn.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, whose own choice of library, MKL, leaves AMD's AVX-512 unused."""
    is_worthwhile = len(x) * weight.numel() >= _WORTHWHILE and len(weight) <= _MOST_OUTPUTS
    if is_worthwhile and _ONEDNN_IS_QUICKER:
        return _through_onednn(x, weight, bias)
    if weight.shape[1] <= _FEW_INPUTS:  # in this layout, MKL finds its gradient 4 times as fast
        weight = weight.T.contiguous().T
    return functional.linear(x, weight, bias)


def _through_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch sends it a convolution that is dilated, which a 1 x 1 window does not notice."""
    # oneDNN keeps code for each shape that it meets, which splits the heap, so offer it few.
    if spare := -len(x) % 2 ** max(len(x).bit_length() - 5, 0):
        return _through_onednn(functional.pad(x, (0, 0, 0, spare)), weight, bias)[: len(x)]
    image = x.contiguous()[None, :, None].permute(0, 3, 1, 2)
    mapped = functional.conv2d(image, weight[:, :, None, None], bias, dilation=(1, 2))
    return mapped.permute(0, 2, 3, 1).reshape(len(x), -1)
