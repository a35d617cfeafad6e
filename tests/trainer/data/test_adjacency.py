import re
import threading
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from skimage.graph import RAG
from torch_geometric.data import Data

from hiergraph.pipeline import HiergraphError, Store, image_to_graph
from hiergraph.trainer import GraphDataset, ShardLoader, ToHierarchy
from hiergraph.trainer.data.adjacency import Forest
from hiergraph.trainer.data.registry import ADJACENCIES, register_adjacency
from tests.generated import picture


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    ADJACENCIES["knn"]
    monkeypatch.setattr(ADJACENCIES, "_stages", dict(ADJACENCIES._stages))


@pytest.mark.parametrize("adj", ["hierarchy", "knn", "complete"])
@given(st.lists(st.integers(1, 140), min_size=1, max_size=3), st.integers(1, 40), st.integers(0, 9))
def test_edges_are_the_plain_ones(adj, sizes, columns, seed):
    random, ptr = np.random.default_rng(seed), np.cumsum([0, *sizes])
    x = random.integers(3, size=(ptr[-1], columns)).astype(np.float32)  # with many ties
    distances, parent, expected = cdist(x, x), [], []
    for first, end in pairwise(ptr):
        for v in range(first, end):
            parent.append(random.integers(min(v + 1, end - 1), end))
            others = np.delete(np.arange(first, end), v - first)
            expected += {
                "hierarchy": [(v, parent[v]), (parent[v], v)] if parent[v] != v else [],
                "knn": [(v, u) for u in others[distances[v, others].argsort(stable=True)[:8]]],
                "complete": [(u, v) for u in others],
            }[adj]
    forest = Forest(x, None, np.array(parent), None, ptr, np.empty((0, 2), np.int64))
    edges = ADJACENCIES[adj].target(forest)
    np.testing.assert_array_equal(edges.edge_index.T, np.reshape(expected, (-1, 2)))
    np.testing.assert_allclose(edges.lengths[:, 0], distances[*edges.edge_index], 1e-6)
    np.testing.assert_array_equal(np.diff(edges.ptr), np.histogram(edges.edge_index[0], ptr)[0])


@pytest.mark.parametrize("adj", ["spatial", "touching"])
@given(st.integers(0, 99), st.integers(1, 40), st.integers(8, 40))
def test_neighbours_are_scikit_images(adj, seed, segments, width):
    image = picture(seed, shape=(24, width))
    tree, graph = image_to_graph(image, segments), ToHierarchy(segments, adj=adj)(image)
    touching = RAG(tree.superpixels, connectivity=2).edges()
    upward = list(enumerate(tree.parent[:-1])) if adj == "spatial" else []
    expected = [(a, b, 0) for a, b in upward] + [(b, a, 1) for a, b in upward]
    expected += [(*pair[::way], 2) for pair in touching for way in (1, -1)]
    found = zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True)
    assert sorted(found) == sorted(expected)
    source, target = graph.x[graph.edge_index]
    torch.testing.assert_close(graph.edge_attr[:, 0], (source - target).norm(dim=1))


def test_a_users_edges_are_batched_as_ours_are(graph_store):
    @register_adjacency("mine", touching=True)
    def mine(graph):
        assert graph.pos.shape == (len(graph.x), 2)
        assert graph.parent[-1] == graph.num_nodes - 1
        assert threading.current_thread() is not threading.main_thread()
        graph.x.zero_()
        pairs = graph.touching[:, graph.touching[0].argsort(stable=True)]
        return torch.stack([pairs, pairs.flip(0)], dim=2).flatten(1).int()

    loaders = (ShardLoader(graph_store, "test", adj, 5, True) for adj in ("mine", "touching"))
    for theirs, ours in zip(*loaders, strict=True):
        del ours.edge_type
        torch.testing.assert_close(theirs.to_dict(), ours.to_dict())
        assert theirs[1].edge_index.equal(ours[1].edge_index)


def test_a_graph_may_have_no_edges(graph_store):
    register_adjacency("none")(lambda graph: torch.tensor([]))
    batch = next(iter(ShardLoader(graph_store, adj="none")))
    assert (batch.edge_index.shape, batch.edge_attr.shape) == ((2, 0), (0, 1))
    assert next(iter(ShardLoader(graph_store, adj="none", pad=True)))[0].num_edges == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda graph: None, "a NoneType. Expected an edge_index: 2 x E"),
        (lambda graph: Data(edge_index=torch.zeros(2, 2)), "a Data. Expected"),
        (lambda graph: (torch.zeros(2, 3), torch.zeros(3)), "a tuple. Expected"),
        (lambda graph: torch.zeros(5, 2).long(), r"shape \(5, 2\). Expected"),
        (lambda graph: torch.zeros(2, 5), "float32 of shape"),
        (lambda graph: [[0], [graph.num_nodes]], r"vertices 0 to \d+. Expected"),
        (lambda graph: np.array([[-1], [0]]), "vertices -1 to 0"),
        (lambda graph: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_wrong_edges_name_the_plug_in_and_the_sample(graph_store, function, message):
    register_adjacency("wrong")(function)
    name = graph_store.column("val", "name")[0]
    with pytest.raises(HiergraphError, match=f"adjacency 'wrong' failed on .*{name}.*{message}"):
        GraphDataset(graph_store, "val", "wrong")[0]


def test_an_unknown_adjacency_points_to_plugin(graph_store):
    with pytest.raises(HiergraphError, match="--plugin"):
        ShardLoader(graph_store, adj="unheard-of")


def test_complete_edges_that_cannot_fit_are_refused_before_any_batch(graph_store, monkeypatch):
    with pytest.raises(HiergraphError, match=r"another --adj, pass --batch-size \d+,") as refusal:
        ShardLoader(graph_store, adj="complete").check_fits(7000, 10**8)
    advised = int(re.search(r"--batch-size (\d+)", str(refusal.value))[1])
    ShardLoader(graph_store, "train", "complete", advised).check_fits(7000, 10**8)

    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 2**30)
    monkeypatch.setattr(Store, "read", lambda *_: {"ptr": np.array([0, 2000])})
    with pytest.raises(HiergraphError, match="another --adj, or build the store with fewer --segm"):
        ShardLoader(graph_store, adj="complete")
    with pytest.raises(HiergraphError, match="3,998,000 edges"):
        ADJACENCIES["complete"].target(Forest(*[None] * 4, np.array([0, 2000]), None))
