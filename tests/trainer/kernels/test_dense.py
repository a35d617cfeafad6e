import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from hiergraph.trainer.kernels.dense import _through_onednn


@given(st.integers(1, 300), st.integers(1, 20), st.integers(1, 20))
def test_a_padded_convolution_is_the_linear_map_on_any_processor(rows, inputs, outputs):
    torch.manual_seed(0)
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    arguments = [torch.randn(shape, requires_grad=True) for shape in shapes]
    after = torch.randn(rows, outputs)
    ours, plain = (
        (out, *torch.autograd.grad(out, arguments, after))
        for out in (_through_onednn(*arguments), functional.linear(*arguments))
    )
    assert ours[0].is_contiguous()
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
