"""Run these with `--noconftest`, which leaves the GPU in sight."""

import pytest
import torch

from hiergraph.trainer.nn.hgcic_plus import Attention
from hiergraph.trainer.nn.pooling import owners

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def test_compiled_owners_are_right():
    ptr = torch.tensor([0, 2, 2, 5, 6], device="cuda")
    assert torch.compile(owners)(ptr, 6).tolist() == [0, 0, 2, 2, 2, 3]


@pytest.mark.parametrize("largest", [56, 64, 128])
@pytest.mark.parametrize("sign", [-1, 1])
def test_extreme_attention_scores_have_finite_gradients(largest, sign):
    attention = Attention(192, None).cuda()
    with torch.no_grad():
        attention.into.bias.copy_(torch.tensor([6, 6 * sign, 0]).repeat_interleave(192))
    h, ptr = torch.randn(41, 192, device="cuda"), torch.tensor([0, 1, 41], device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        attention(h, ptr, largest).sum().backward()
    assert attention.into.weight.grad.isfinite().all()
