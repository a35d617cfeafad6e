"""The linear maps and batch statistics that the cloud models' operations share."""

import math

import torch
from torch import Tensor, nn

_GRAM_BLOCK = 128


def per_point(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`"""
    shares = _one_share_per_thread(x)
    return torch.bmm(shares, weight.T.expand(len(shares), -1, -1)).flatten(0, 1)


def gram(x: Tensor) -> Tensor:
    """`x.T @ x`, of which only the blocks on and over the diagonal are computed."""
    shares, upper = _one_share_per_thread(x), x.new_zeros(x.shape[1], x.shape[1])
    for start in range(0, x.shape[1], _GRAM_BLOCK):
        rest = shares[..., start:]
        upper[start : start + _GRAM_BLOCK, start:] = (rest[..., :_GRAM_BLOCK].mT @ rest).sum(0)
    return upper.triu() + upper.triu(1).T


def _one_share_per_thread(x: Tensor) -> Tensor:
    """MKL is a fifth quicker when each thread has a whole product of its own."""
    return x.reshape(math.gcd(len(x), torch.get_num_threads()) if x.is_cpu else 1, -1, x.shape[1])


def statistics_for(
    norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The mean and inverse deviation that `norm` would use on a batch with these moments."""
    running_mean, running_var, batches = norm.buffers()
    if not norm.training:
        return running_mean, (running_var + norm.eps).rsqrt()
    with torch.no_grad():
        batches += 1
        momentum = 1 / int(batches) if norm.momentum is None else norm.momentum
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * (count / max(count - 1, 1)), momentum)
    return mean, (variance.clamp(min=0) + norm.eps).rsqrt()
