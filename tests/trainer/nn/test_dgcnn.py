import copy

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch_geometric.data import Batch, Data

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import DGCNN, EdgeConv, PointNet
from hiergraph.trainer.data.augmentation import augment
from hiergraph.trainer.kernels import knn
from hiergraph.trainer.kernels.knn import nearest_neighbours
from hiergraph.trainer.kernels.pooled_layer import pooled_layer
from tests.oracles.networks import PygDGCNN, as_edge_index, max_and_mean, pyg_edge_conv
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
    st.sampled_from([500, 2**22]),
)
@example([128] * 3, 10, False, 2**15)
def test_knn_is_exact(sizes, k, on_a_grid, block):
    batch, k = clouds(sizes), min(k, *sizes)
    x = batch.pos.round() if on_a_grid else batch.pos
    distances = torch.cdist(x.double(), x.double()).square()
    distances[batch.batch[:, None] != batch.batch] = torch.inf
    for dtype in (torch.float32, torch.float64):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(knn._BLOCK, "cpu", block)
            found = nearest_neighbours(x.to(dtype), batch.ptr, k)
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


@given(
    st.lists(st.integers(2, 120), min_size=1, max_size=3),
    st.sampled_from([(16, 32), (144, 112), (16, 20)]),
    st.sampled_from([0.0, 0.2]),
    st.booleans(),
)
def test_pooled_layer_is_the_plain_one(sizes, widths, leak, training):
    """The larger widths span several blocks of the Gram matrix and of the tables."""
    batch = clouds(sizes, widths[0])
    x = batch.pos.requires_grad_()
    ours = nn.Sequential(nn.Linear(*widths, bias=False), nn.BatchNorm1d(widths[1]))
    theirs = copy.deepcopy(randomise_norms(ours).train(training))
    expected = everything(theirs, max_and_mean(nn.LeakyReLU(leak)(theirs(x)), batch), x)
    pooled = pooled_layer(x, ours[0].weight, ours[1], leak, batch.ptr)
    assert_near(everything(ours, pooled, x), expected)


@pytest.mark.parametrize("sizes", [[2000, 2000], [2000, 50]])
def test_plain_pooling_of_bfloat16_keeps_the_mean(sizes):
    batch, norm = clouds(sizes, 20), nn.BatchNorm1d(20).eval()
    with torch.autocast("cpu", torch.bfloat16):
        pooled = pooled_layer(batch.pos, torch.eye(20), norm, 0.2, batch.ptr)
    expected = pooled_layer(batch.pos, torch.eye(20), norm, 0.2, batch.ptr)
    assert_near([pooled], [expected], tolerance=0.01)


def test_pooled_layer_keeps_its_gradients_under_bfloat16():
    """Whole numbers are exact in bfloat16, so both precisions pick the same maxima."""
    batch, layer = clouds([60, 70], 16), nn.Linear(16, 32, bias=False)
    x = (2 * batch.pos + 3).round().requires_grad_()
    layer.weight.data = torch.randn(32, 16).round()
    results = []
    for enabled in (True, False):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            pooled = pooled_layer(x, layer.weight, nn.BatchNorm1d(32), 0.2, batch.ptr)
        results.append(everything(layer, pooled, x))
    assert_near(*results, tolerance=0.01)


def test_model_is_the_pyg_one():
    batch = clouds([40] * 3)
    ours = randomise_norms(DGCNN(k=5)).eval()
    assert_near([ours(batch)], [PygDGCNN(ours)(batch)])
    assert sum(parameter.numel() for parameter in ours.parameters()) == pytest.approx(
        1.8e6, rel=0.01
    )


def test_bfloat16_products_stay_close():
    batch, model = clouds([24] * 2), DGCNN(k=24).eval()
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(batch)
    logits.sum().backward()
    assert_near([logits], [model(batch)], tolerance=0.05)
    assert model.layers[0].linear.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("network", [DGCNN, PointNet])
def test_a_prediction_ignores_the_rest_of_its_batch(network):
    batch, model = clouds([30, 64, 30]), network().eval()
    assert_near([model(batch)], [torch.cat([model(cloud) for cloud in batch.to_data_list()])])


@pytest.mark.parametrize("kind", ["rotate", "stretch"])
def test_each_shape_gets_its_own_draw(kind):
    torch.manual_seed(0)
    batch = Batch.from_data_list([Data(pos=torch.ones(5, 3))] * 8)
    moved = augment(batch, kind).pos.view(8, 5, 3)
    assert moved.std(1).max() < 0.03 < moved[..., 0].std(0).min()
    if kind == "rotate":
        assert (moved[..., 2] - 1).abs().max() <= 0.02
        torch.testing.assert_close(
            moved[..., :2].norm(dim=2), torch.full((8, 5), 2**0.5), atol=0.03, rtol=0
        )
