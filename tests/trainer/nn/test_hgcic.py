from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import G4GCN, HGCIC, GraphDataset, HGCICPlus, ToHierarchy
from hiergraph.trainer.nn.hgcic_plus import Attention
from hiergraph.trainer.nn.pooling import GENERATIONS, ancestor_means, pool
from hiergraph.trainer.nn.released import ReleasedHGCIC
from tests.generated import picture
from tests.oracles.networks import as_pyg
from tests.support import assert_near

PAPER_ADJACENCIES = ("hierarchy", "knn", "complete")
ADJACENCIES = (*PAPER_ADJACENCIES, "spatial")
NETWORKS = [HGCIC, G4GCN, HGCICPlus]


@pytest.mark.parametrize("adj", ADJACENCIES)
def test_hgcic_is_the_pyg_one_at_full_depth(graph_store, adj):
    torch.manual_seed(0)
    batch = Batch.from_data_list([GraphDataset(graph_store, adj=adj, columns="paper")[0]])
    ours, results = HGCIC(edge_cues=[0, 12]), []
    for model in (ours, as_pyg(ours)):
        logits = model(batch)
        results.append([logits, *torch.autograd.grad(logits.sum(), model.parameters())])
    assert_near(*results, tolerance=1e-2)


@pytest.mark.parametrize("adj", ADJACENCIES)
@pytest.mark.parametrize("network", [*NETWORKS, partial(HGCICPlus, keys=8, regions=True)])
@torch.no_grad()
def test_a_prediction_ignores_the_rest_of_its_batch(network, adj):
    blank = np.zeros((32, 32, 3), np.uint8)
    images = [(picture(0), 1), (picture(1), 3), (blank, 20), (picture(2), 40)]
    graphs = [ToHierarchy(segments, "paper", adj)(image) for image, segments in images]
    assert [graph.num_nodes < 9 for graph in graphs] == [True, True, False, False]
    model = network(104).eval()
    together = model(Batch.from_data_list(graphs))
    assert together.isfinite().all()
    assert_near([together], [torch.cat([model(graph) for graph in graphs])])


def test_the_papers_size():
    assert sum(parameter.numel() for parameter in HGCIC().parameters()) == 97_208


def test_ancestor_means_follow_each_path_to_the_root():
    parent = (torch.arange(90) + torch.randint(1, 4, (90,))).clamp(max=89)
    h, path = torch.randn(90, 2), [parent]
    while len(path) < GENERATIONS[-1]:
        path.append(parent[path[-1]])
    expected = [h[torch.stack(path[:count])].mean(0) for count in GENERATIONS]
    torch.testing.assert_close(ancestor_means(h, parent), torch.cat(expected, dim=1))


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("tree", [True, False])
def test_leaves_hear_from_inner_regions_only_with_the_tree(graph_store, network, tree):
    graph = GraphDataset(graph_store, adj="touching" if tree else "spatial", columns="paper")[0]
    is_leaf, x = graph.level == 0, graph.x.clone().requires_grad_()
    logits = network(104, 3, regions=True, tree=tree)(Data(**graph.to_dict() | {"x": x}))
    assert logits.shape == (graph.num_nodes, 3)
    heard = torch.autograd.grad(logits[is_leaf].square().sum(), x)[0].any(1)
    assert heard.tolist() == (is_leaf | tree).tolist()


def test_attention_reaches_only_the_top_of_a_graphs_own_tree():
    h = torch.randn(12, 8, requires_grad=True)
    out = Attention(8, keys=3)(h, torch.tensor([0, 2, 12]), 10)
    for vertex, reached in ((0, [0, 1]), (4, [4, 9, 10, 11])):
        (grad,) = torch.autograd.grad(out[vertex].sum(), h, retain_graph=True)
        assert grad.any(1).nonzero().flatten().tolist() == reached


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
