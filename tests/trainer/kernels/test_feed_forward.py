import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from hiergraph.trainer.kernels import feed_forward as fused
from tests.support import assert_near, randomise_norms


@given(st.integers(1, 300), st.sampled_from([96, 92]), st.integers(1, 3), st.floats(0.1, 30))
def test_fused_block_is_the_plain_one(rows, width, threads, spread):
    torch.manual_seed(rows)
    norm, up, down = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
    block = randomise_norms(nn.Sequential(norm, up, nn.GELU(), down))
    up.weight.data *= spread
    h, upstream = torch.randn(rows, width, requires_grad=True), torch.randn(rows, width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "thread_count", lambda: threads)
        outputs = fused.feed_forward(h, *((x.weight, x.bias) for x in (norm, up, down))), block(h)
        results = [
            [out, *torch.autograd.grad(out, [h, *block.parameters()], upstream)] for out in outputs
        ]
    assert_near(*results, tolerance=1e-5)
