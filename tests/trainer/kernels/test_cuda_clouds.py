"""Run these with `--noconftest`, which leaves the GPU in sight, or with TRITON_INTERPRET=1."""

import os

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"
if DEVICE == "cuda" and not torch.cuda.is_available():
    pytest.skip("needs an NVIDIA GPU", allow_module_level=True)
kernels = pytest.importorskip("hiergraph.trainer.kernels.cuda_clouds")
few = settings(max_examples=6, derandomize=True, deadline=None, database=None)  # each size compiles


@few
@given(st.integers(1, 40), st.integers(0, 2100), st.integers(0, 99))
def test_smallest_is_topk_even_with_ties(k, others, seed):
    torch.manual_seed(seed)
    distances = torch.randint(-50, 50, (2, 3, k + others), device=DEVICE).float()
    found = kernels.smallest(distances, k)
    assert torch.equal(distances.gather(2, found), distances.topk(k, largest=False).values)
    assert (found.sort().values.diff() > 0).all()


def test_smallest_stays_inside_a_row_of_nan():
    found = kernels.smallest(torch.full((2, 5), torch.nan, device=DEVICE), 3)
    assert ((found >= 0) & (found < 5)).all()


@few
@given(st.integers(1, 70), st.integers(1, 130), st.integers(1, 9), st.integers(0, 99))
def test_sum_and_best_and_its_gradient_are_those_of_indexing(count, width, k, seed):
    torch.manual_seed(seed)
    a = torch.randn(count, width, device=DEVICE, requires_grad=True)
    neighbours, weights = torch.randint(count, (count, k), device=DEVICE), torch.randn_like(a)
    totals, winners = kernels.sum_and_best(a, neighbours)
    expected = a[neighbours].sum(1)
    torch.testing.assert_close(totals, expected)
    assert torch.equal(a.gather(0, winners), a[neighbours].amax(1))
    torch.testing.assert_close(*(torch.autograd.grad(x, a, weights) for x in (totals, expected)))
