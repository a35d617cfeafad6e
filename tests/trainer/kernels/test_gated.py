import copy

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from hiergraph.trainer import GatedGCN
from hiergraph.trainer.kernels import gated, recompute
from hiergraph.trainer.kernels.packing import HAS_PAIRS
from hiergraph.trainer.kernels.padded import as_factors, padded, rows_of, untrimmed
from hiergraph.trainer.kernels.products import add_transposed_product, product
from hiergraph.trainer.kernels.rows import row_dtype
from tests.support import assert_near, randomise_norms

# Each graph's vertices, edges and steps. With few edges, many a vertex has just one.
EDGES = st.one_of(st.integers(0, 12), st.integers(0, 150))
GRAPHS = st.lists(st.tuples(st.integers(1, 9), EDGES, st.integers(0, 5)), min_size=1, max_size=5)


def results(layer, graphs, dtype, **options):
    """Both outputs, and every gradient."""
    torch.manual_seed(0)
    vertices, edges, steps = torch.tensor(graphs).T
    ptr = torch.cat([torch.zeros(1, dtype=torch.int64), vertices.cumsum(0)])
    ends = [torch.randint(n, (2, m)) + at for (n, m, _), at in zip(graphs, ptr, strict=False)]
    inputs = [torch.randn(rows.sum(), 70).to(dtype).requires_grad_() for rows in (vertices, edges)]
    layer, arguments = copy.deepcopy(layer).to(dtype), (*inputs, torch.cat(ends, 1), ptr, steps)
    outputs = layer(*arguments, **options)
    with torch.no_grad():
        torch.testing.assert_close(layer(*arguments, **options), outputs, rtol=0, atol=0)
    upstream = [torch.randn(each.shape) for each in outputs]
    return [*outputs, *torch.autograd.grad(outputs, [*inputs, *layer.parameters()], upstream)]


@given(GRAPHS, st.integers(1, 3), st.sampled_from([0.0, -0.5, -20.0]), st.booleans(), st.booleans())
@example([(9, 9, 4), (3, 2, 0), (7, 60, 2)], 2, 0.0, True, True)
@example([(1, 0, 0)], 1, 0.0, True, True)
def test_fused_layer_is_the_plain_one(graphs, threads, gate_floor, updates_edges, final):
    """In float64 the layer takes its plain path, the one that a GPU takes."""
    torch.manual_seed(0)
    layer = randomise_norms(GatedGCN(70, 1.0, gate_floor, updates_edges))
    expected = results(layer, graphs, torch.float64, final=final)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gated, "thread_count", lambda: threads)
        patch.delattr(GatedGCN, "step")
        assert_near(results(layer, graphs, torch.float32, final=final), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize("room", [50_000])
def test_redoing_steps_changes_nothing(monkeypatch, dtype, final, room):
    torch.manual_seed(0)
    layer, graphs = GatedGCN(70, 0.3), [(9, 12, 7), (5, 20, 2), (2, 0, 0), (6, 9, 5), (3, 4, 1)]
    expected = results(layer, graphs, dtype, final=final)
    monkeypatch.setattr(recompute, "TAPE_BYTES", room)
    monkeypatch.setattr(gated, "thread_count", lambda: 2)
    redone = results(layer, graphs, dtype, final=final)
    torch.testing.assert_close(redone[:2], expected[:2], rtol=0, atol=0)
    assert_near(redone, expected, tolerance=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_what_is_kept_does_not_grow_with_the_steps(monkeypatch, dtype):
    def kept(steps):
        sizes, (h, e) = [], torch.randn(2, 20, 70, dtype=dtype)
        graph = torch.randint(20, (2, 20)), torch.tensor([0, 20]), torch.tensor([steps])
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes), id):
            GatedGCN(70).to(dtype)(h, e, *graph)
        return sum(sizes)

    unbounded = kept(24)
    monkeypatch.setattr(recompute, "TAPE_BYTES", 100_000)
    assert kept(24) == kept(12) < unbounded / 5


@pytest.mark.skipif(not HAS_PAIRS, reason="this processor has no bfloat16 products")
def test_bfloat16_products_stay_close():
    torch.manual_seed(0)
    layer, graphs = GatedGCN(70, 0.3), [(51, 130, 3), (9, 9, 2)]
    expected = results(layer, graphs, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = results(layer, graphs, torch.float32)
    assert not torch.equal(rounded[0], expected[0])
    assert_near(rounded[:2], expected[:2], tolerance=0.005)
    assert_near(rounded, expected, tolerance=0.1)  # rounding flips a few ReLUs


@pytest.mark.parametrize(("width", "lanes"), [(70, 8), (70, 16), (93, 16)])
@given(st.integers(1, 120))
def test_products_at_each_vector_width(width, lanes, count):
    torch.manual_seed(count)
    dtype = row_dtype(width, lanes)
    x, y, weight = (torch.randn(n, dtype.itemsize // 4) for n in (count, count, width))
    expected = y + x[:, :width] @ weight
    product(*(rows_of(each, dtype) for each in (y, y, x, weight)), False, None)
    np.testing.assert_allclose(y[:, :width], expected[:, :width], atol=1e-4)
    expected = weight + x[:, :width].T @ y
    add_transposed_product(*(rows_of(each, dtype) for each in (weight, x, y)), False)
    np.testing.assert_allclose(weight[:, :width], expected[:, :width], atol=1e-3)


@pytest.mark.skipif(not HAS_PAIRS, reason="this processor has no bfloat16 products")
@given(st.sampled_from([70, 93]), st.integers(1, 220))
def test_paired_products_are_exact_on_bfloat16_values(width, count):
    torch.manual_seed(count)
    x, y, weight = (torch.randn(n, width).bfloat16().float() for n in (count, count, width))
    out, sums, dtype = padded(y).clone(), padded(weight).clone(), row_dtype(width)
    left, right = rows_of(padded(x), dtype), rows_of(padded(y), dtype)
    product(rows_of(out, dtype), right, left, as_factors(weight[None], True)[0], True, None)
    np.testing.assert_allclose(out[:, :width], y + x @ weight, atol=1e-4)
    add_transposed_product(rows_of(sums, dtype), left, right, True)
    np.testing.assert_allclose(sums[:, :width], weight + x.T @ y, atol=1e-4)


def test_edges_across_graphs_do_not_reach_the_kernel():
    layer, h, e = GatedGCN(70), torch.randn(4, 70), torch.randn(1, 70)
    across = torch.tensor([[3], [0]])
    torch.testing.assert_close(
        layer(h, e, across, torch.tensor([0, 2, 4])), layer.step(h, e, across)
    )
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        layer(h, e, torch.tensor([[9], [0]]), torch.tensor([0, 4]))


def test_rows_pass_between_layers_with_no_copy():
    h, e = torch.randn(2, 9, 70, requires_grad=True)
    outputs = GatedGCN(70)(h, e, torch.randint(9, (2, 9)), torch.tensor([0, 9]))
    grads = torch.autograd.grad(outputs, (h, e), (h, e))
    for rows in (*outputs, *grads):
        assert untrimmed(rows).data_ptr() == rows.data_ptr()


@pytest.mark.parametrize("first", [0, 2])
@pytest.mark.parametrize("others", [0.0, 3.0, np.nan])
def test_a_slice_of_wider_rows_is_read_alone(first, others):
    layer, (h, e) = GatedGCN(70), torch.randn(2, 9, 70)
    graph = torch.randint(9, (2, 9)), torch.tensor([0, 9])
    wider = torch.full_like(padded(h), others)
    sliced = wider[:, first : first + 70].copy_(h)
    torch.testing.assert_close(layer(sliced, e, *graph), layer(h, e, *graph), rtol=0, atol=0)


def test_outputs_may_be_changed_in_place():
    layer, (h, e) = GatedGCN(70), torch.randn(2, 9, 70)
    graph = torch.randint(9, (2, 9)), torch.tensor([0, 9])
    in_place, apart = (
        torch.autograd.grad(double(layer(h, e, *graph)[0], 2).sum(), layer.own.weight)
        for double in (torch.Tensor.mul_, torch.mul)
    )
    torch.testing.assert_close(in_place, apart)


def test_two_forward_passes_keep_their_own_records():
    layer, (h, e, other) = GatedGCN(70), torch.randn(3, 9, 70)
    graph = torch.randint(9, (2, 9)), torch.tensor([0, 9]), torch.tensor([3])
    first, _ = layer(h, e, *graph)[0].sum(), layer(other, e, *graph)
    alone = torch.autograd.grad(layer(h, e, *graph)[0].sum(), layer.own.weight)
    for _ in range(2):
        again = torch.autograd.grad(first, layer.own.weight, retain_graph=True)
        torch.testing.assert_close(again, alone, rtol=0, atol=0)
