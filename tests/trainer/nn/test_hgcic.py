import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import G4GCN, HGCIC, GatedGCN, GraphDataset, HGCICPlus, ToHierarchy
from hiergraph.trainer.engine.settings import ADJACENCIES, PAPER_ADJACENCIES
from hiergraph.trainer.kernels.pooling import pool
from hiergraph.trainer.runs.released import ReleasedHGCIC
from tests.generated import picture
from tests.oracles.networks import PygHGCIC
from tests.support import assert_near


@pytest.mark.parametrize("adj", ADJACENCIES)
def test_model_is_the_pyg_one(graph_store, adj):
    torch.manual_seed(0)
    batch = Batch.from_data_list([GraphDataset(graph_store, adj=adj, columns="paper")[0]])
    ours = HGCIC(edge_cues=[0, 12])
    results = []
    for model in (ours, PygHGCIC(ours)):
        logits = model(batch)
        results.append(
            [logits, *torch.autograd.grad(logits.sum(), model.parameters(), materialize_grads=True)]
        )
    assert_near(*results, tolerance=1e-2)


def test_hgcic_plus_is_the_same_on_the_plain_path(graph_store):
    torch.manual_seed(0)
    batch = Batch.from_data_list(GraphDataset(graph_store, adj="spatial")[:3])
    model, results = HGCICPlus(layers=2), []
    for dtype in (torch.float32, torch.float64):
        batch.x, batch.edge_attr = batch.x.to(dtype), batch.edge_attr.to(dtype)
        logits = model.to(dtype)(batch)
        grads = torch.autograd.grad(logits.sum(), model.parameters(), materialize_grads=True)
        results.append([logits, *grads])
    assert_near(*results, tolerance=1e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_layer_that_takes_no_steps_has_zero_gradients(dtype):
    """Muon needs a gradient for every matrix, also at `--depth 0`."""
    layer, (h, e) = GatedGCN(70).to(dtype), torch.randn(2, 2, 70, dtype=dtype)
    out, _ = layer(h, e, torch.tensor([[0, 1], [1, 0]]), torch.tensor([0, 2]), torch.tensor([0]))
    out.sum().backward()
    assert torch.equal(out, h)
    assert not layer.own.weight.grad.any()


def test_edges_across_graphs_do_not_reach_the_kernel():
    layer, h, e = GatedGCN(70), torch.randn(4, 70), torch.randn(1, 70)
    across = torch.tensor([[3], [0]])
    torch.testing.assert_close(
        layer(h, e, across, torch.tensor([0, 2, 4])), layer.step(h, e, across)
    )
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        layer(h, e, torch.tensor([[9], [0]]), torch.tensor([0, 4]))


def test_two_forward_passes_keep_their_own_records(graph_store):
    model, graphs = HGCIC(depth=2), GraphDataset(graph_store, columns="paper")
    alone = torch.autograd.grad(model(graphs[0]).sum(), model.shared.own.weight)
    first, _ = model(graphs[0]), model(graphs[1])
    torch.testing.assert_close(torch.autograd.grad(first.sum(), model.shared.own.weight), alone)


@pytest.mark.parametrize("adj", ADJACENCIES)
@pytest.mark.parametrize("network", [HGCIC, G4GCN, HGCICPlus])
@torch.no_grad()
def test_a_prediction_ignores_the_rest_of_its_batch(network, adj):
    images = [
        (picture(0), 1),
        (picture(1), 3),
        (np.zeros((32, 32, 3), np.uint8), 20),
        (picture(2), 40),
    ]
    graphs = [ToHierarchy(segments, "paper", adj)(image) for image, segments in images]
    assert [graph.num_nodes < 9 for graph in graphs] == [True, True, False, False]
    model = network(104).eval()
    together = model(Batch.from_data_list(graphs))
    assert together.isfinite().all()
    assert_near([together], [torch.cat([model(graph) for graph in graphs])])


def test_the_papers_size():
    assert sum(parameter.numel() for parameter in HGCIC().parameters()) == 97_208


@pytest.mark.parametrize("adj", PAPER_ADJACENCIES)
@torch.no_grad()
def test_released_weights_give_the_reference_logits(shared_data, reference, adj):
    model = ReleasedHGCIC(shared_data / "hgcic-reference" / f"{adj}.pth")
    batch = Batch.from_data_list([*map(ToHierarchy(20, "paper", adj), reference["images"][:64])])
    errors = np.abs(model(batch).numpy() - reference[f"logits_{adj}"]).max(1)
    # A few images have an outline whose orientation's sign was decided by rounding.
    same = np.isclose(batch.x, reference["x"][: len(batch.x)], 1e-4, 1e-6).all(1)
    assert errors[np.logical_and.reduceat(same, batch.ptr[:-1])].max() < 2e-3
    assert errors.max() < 0.03


def test_other_weights_are_refused(tmp_path):
    torch.save(G4GCN().state_dict(), tmp_path / "other.pth")
    with pytest.raises(HiergraphError, match=r"other\.pth: it is not a state dict of the HGCIC"):
        ReleasedHGCIC(tmp_path / "other.pth")


@pytest.mark.parametrize("upstream", [6.0, -6.0])
def test_tied_maxima_share_their_gradient(upstream):
    h = torch.tensor([[0.0], [0.0], [-1.0], [-2.0]], requires_grad=True)
    peaks = pool(h, torch.tensor([0, 3, 4]), "max")
    peaks.backward(torch.full((2, 1), upstream))
    assert peaks.flatten().tolist() == [0, -2]
    assert h.grad.flatten().tolist() == [upstream / 2, upstream / 2, 0, upstream]
