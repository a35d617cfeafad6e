import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch_geometric.data import Batch, Data

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import DGCNN, EdgeConv, PointNet
from hiergraph.trainer.kernels import knn
from hiergraph.trainer.nn.batch_norm import BatchNorm, pooled_layer
from hiergraph.trainer.nn.neighbours import nearest_neighbours
from tests.oracles.networks import (
    as_edge_index,
    as_pyg,
    max_and_mean,
    pyg_edge_conv,
    with_torchs_norms,
)
from tests.support import assert_near, randomise_norms

SIZES = st.lists(st.integers(8, 40), min_size=1, max_size=3)


def clouds(sizes, width=3):
    torch.manual_seed(sum(sizes))
    return Batch.from_data_list([Data(pos=torch.randn(size, width) + 0.5) for size in sizes])


def everything(module, output, x):
    """The output, the gradients, and the running statistics."""
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return [
        output,
        *torch.autograd.grad(output, [x, *module.parameters()], upstream),
        *module.buffers(),
    ]


@given(
    st.lists(st.integers(1, 300), min_size=1, max_size=3),
    st.integers(1, 90),
    st.booleans(),
    st.sampled_from([5000, 2**22]),
)
@example([128] * 3, 10, False, 2**15)
def test_knn_is_exact(sizes, k, on_a_grid, block):
    batch, k = clouds(sizes), min(k, *sizes)
    x = batch.pos.round() if on_a_grid else batch.pos
    distances = torch.cdist(x.double(), x.double()).square()
    distances[batch.batch[:, None] != batch.batch] = torch.inf
    for dtype in (torch.float32, torch.float64):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(knn, "BLOCK", block)
            found = nearest_neighbours(x.to(dtype), batch.ptr, k, max(sizes))
        assert (found.sort().values.diff() > 0).all()
        expected = distances.topk(k, largest=False).values
        torch.testing.assert_close(
            distances.gather(1, found).sort().values, expected, rtol=0, atol=1e-5
        )


def test_knn_stays_in_bounds_on_nan_and_refuses_a_small_cloud():
    found = nearest_neighbours(torch.full((70, 3), torch.nan), torch.tensor([0, 70]), 5)
    assert 0 <= found.min() <= found.max() < 70
    with pytest.raises(HiergraphError, match="4 points has no 5 neighbours"):
        nearest_neighbours(torch.zeros(4, 3), torch.tensor([0, 4]), 5)


@given(SIZES, st.integers(1, 8), st.sampled_from([32, 20]), st.booleans())
def test_edge_conv_is_pygs(sizes, k, width, training):
    """Width 20 takes the plain path, as CUDA does. Half of the norm's scales are negative."""
    batch = clouds(sizes, 5)
    x, neighbours = batch.pos.requires_grad_(), nearest_neighbours(batch.pos, batch.ptr, k)
    ours = randomise_norms(EdgeConv(5, width)).train(training)
    theirs = pyg_edge_conv(ours)
    expected = everything(theirs, theirs(x, as_edge_index(neighbours)), x)
    assert_near(everything(ours, ours(x, neighbours, batch.ptr), x), expected)


def test_edge_conv_takes_neighbours_from_other_clouds():
    batch, ours = clouds([9, 9]), randomise_norms(EdgeConv(3, 16))
    x, neighbours, theirs = (
        batch.pos.requires_grad_(),
        torch.randint(18, (18, 3)),
        pyg_edge_conv(ours),
    )
    expected = everything(theirs, theirs(x, as_edge_index(neighbours)), x)
    assert_near(everything(ours, ours(x, neighbours, batch.ptr), x), expected)


@pytest.mark.parametrize("width", [32, 20])
def test_bfloat16_keeps_small_offsets(width):
    batch, layer = clouds([200]), EdgeConv(3, width)
    layer.linear.weight.data[:, :3] = 0
    x, neighbours = batch.pos / 50 + 1, nearest_neighbours(batch.pos, batch.ptr, 5)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(x, neighbours, batch.ptr)
    assert_near([rounded], [pyg_edge_conv(layer)(x, as_edge_index(neighbours))])


def pooled(x, layer, leak, ptr):
    return torch.cat(pooled_layer(x, *layer, leak, ptr, int(ptr.diff().max())), dim=1)


@given(
    st.lists(st.integers(2, 120), min_size=1, max_size=3),
    st.sampled_from([(16, 32), (16, 20)]),
    st.sampled_from([0.0, 0.2]),
    st.booleans(),
)
@example([120, 110, 100], (200, 160), 0.2, True)  # large enough for oneDNN
def test_pooled_layer_is_the_plain_one(sizes, widths, leak, training):
    batch = clouds(sizes, widths[0])
    x = batch.pos.requires_grad_()
    ours = nn.Sequential(nn.Linear(*widths, bias=False), BatchNorm(widths[1]))
    theirs = with_torchs_norms(*randomise_norms(ours).train(training))
    expected = everything(theirs, max_and_mean(nn.LeakyReLU(leak)(theirs(x)), batch), x)
    assert_near(everything(ours, pooled(x, ours, leak, batch.ptr), x), expected)


@pytest.mark.parametrize("sizes", [[2000, 2000], [2000, 50]])
def test_plain_pooling_of_bfloat16_keeps_the_mean(sizes):
    batch, layer = clouds(sizes, 20), (nn.Linear(20, 20, bias=False), BatchNorm(20).eval())
    with torch.autocast("cpu", torch.bfloat16):
        rounded = pooled(batch.pos, layer, 0.2, batch.ptr)
    assert_near([rounded], [pooled(batch.pos, layer, 0.2, batch.ptr)], tolerance=0.01)


def test_pooled_layer_keeps_its_gradients_under_bfloat16():
    """Whole numbers are exact in bfloat16, so both precisions pick the same maxima."""
    batch, layer = clouds([60, 70], 16), nn.Linear(16, 32, bias=False)
    x = (2 * batch.pos + 3).round().requires_grad_()
    layer.weight.data = torch.randn(32, 16).round()
    results = []
    for enabled in (True, False):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            out = pooled(x, (layer, BatchNorm(32)), 0.2, batch.ptr)
        results.append(everything(layer, out, x))
    assert_near(*results, tolerance=0.01)


def test_batch_norm_starts_as_a_plain_average_and_goes_on_as_torchs():
    ours, theirs = BatchNorm(4), nn.BatchNorm1d(4)
    for step, x in enumerate(torch.randn(14, 8, 4) * 3 + 5):
        theirs.momentum = max(0.1, 1 / (step + 1))
        torch.testing.assert_close(ours(x), theirs(x))
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("network", [DGCNN, PointNet])
def test_point_features_are_read_from_x(network):
    batch, model = clouds([30, 30]), network(features=5).eval()
    with pytest.raises(HiergraphError, match="5 values for each point"):
        model(batch)
    batch.x = torch.cat([batch.pos, torch.randn(60, 2)], dim=1)
    assert_near([model(batch)], [as_pyg(model)(batch)])


@pytest.mark.parametrize("network", [DGCNN, PointNet])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_prediction_ignores_the_rest_of_its_batch(network, dtype):
    batch, model = clouds([30, 64, 30]), network().eval().to(dtype)
    batch.pos = batch.pos.to(dtype)
    assert_near([model(batch)], [torch.cat([model(cloud) for cloud in batch.to_data_list()])])


def test_the_originals_size():
    assert sum(each.numel() for each in DGCNN().parameters()) == pytest.approx(1.8e6, rel=0.01)
