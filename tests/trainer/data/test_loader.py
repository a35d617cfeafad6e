import gc
import weakref
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.graph import RAG
from torch.utils.data import DataLoader
from torch_geometric.data import Batch

from hiergraph.pipeline import COLUMNS, HiergraphError, Store, image_to_graph
from hiergraph.trainer import GraphDataset, Scaling, ShardLoader, ToHierarchy
from hiergraph.trainer.data.adjacency import Forest
from hiergraph.trainer.data.registry import ADJACENCIES
from hiergraph.trainer.data.sampler import draw_views, plan_epoch
from tests.generated import picture


def order_of(loader):
    return torch.cat([batch.sample for batch in loader]).tolist()


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=30),
    st.integers(2, 40),
    st.integers(1, 4),
    st.booleans(),
)
def test_ranks_share_out_every_sample_once(sizes, batch_size, ranks, shuffle):
    seeds = [np.random.default_rng(0) if shuffle else None for _ in range(ranks)]
    plans = [plan_epoch(sizes, batch_size, seeds[rank], rank, ranks) for rank in range(ranks)]
    batches = [plan.pieces(batch) for plan in plans for batch in range(len(plan))]
    served = [(part, row) for pieces in batches for part, rows in pieces for row in rows]
    assert sorted(served) == [(part, row) for part, size in enumerate(sizes) for row in range(size)]
    assert all(0 < sum(len(rows) for _, rows in pieces) <= batch_size for pieces in batches)
    if sum(sizes) >= ranks * batch_size:
        assert len({len(plan) for plan in plans}) == 1


def test_a_part_goes_through_all_of_its_views():
    drawn = np.array([draw_views(20, 3, 0, epoch) for epoch in range(3)])
    assert (np.sort(drawn, axis=0).T == [0, 1, 2]).all()
    assert len(set(drawn[0])) == 3


@pytest.mark.parametrize("adj", ["hierarchy", "knn", "complete"])
@given(st.lists(st.integers(1, 80), min_size=1, max_size=4), st.integers(0, 99))
def test_edges_are_the_plain_ones(adj, leaves, seed):
    random = np.random.default_rng(seed)
    ptr = np.cumsum([0] + [2 * count - 1 for count in leaves])
    x = random.integers(3, size=(ptr[-1], 5)).astype(np.float32)  # with many ties
    parents = [[random.integers(min(v + 1, n - 1), n) for v in range(n)] for n in np.diff(ptr)]
    expected = []
    for (first, end), parent in zip(pairwise(ptr), parents, strict=True):
        for v in range(first, end):
            others = sorted(
                set(range(first, end)) - {v}, key=lambda u: (sum((x[u] - x[v]) ** 2), u)
            )
            linked = [
                u
                for u in others
                if parent[v - first] == u - first or parent[u - first] == v - first
            ]
            expected += [
                (v, u) for u in {"hierarchy": linked, "knn": others[:8], "complete": others}[adj]
            ]
    parent = np.concatenate(parents) + np.repeat(ptr[:-1], np.diff(ptr))
    edges, lengths, edge_ptr, _ = ADJACENCIES[adj].target(
        Forest(x, x, parent, x, ptr, np.empty((0, 2), int))
    )
    assert sorted(map(tuple, edges.T)) == sorted(expected)
    np.testing.assert_allclose(
        lengths[:, 0], np.linalg.norm(x[edges[0]] - x[edges[1]], axis=1), 1e-6
    )
    np.testing.assert_array_equal(np.diff(edge_ptr), np.histogram(edges[0], ptr)[0])


@given(st.integers(0, 99), st.integers(1, 40), st.integers(8, 40))
def test_spatial_edges_are_the_tree_and_scikit_images_neighbours(seed, segments, width):
    image = picture(seed, shape=(24, width))
    tree, graph = image_to_graph(image, segments), ToHierarchy(segments, adj="spatial")(image)
    touching = RAG(tree.superpixels, connectivity=2).edges()
    upward = list(enumerate(tree.parent[:-1]))
    expected = [(a, b, 0) for a, b in upward] + [(b, a, 1) for a, b in upward]
    expected += [(*pair[::way], 2) for pair in touching for way in (1, -1)]
    found = zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True)
    assert sorted(found) == sorted(expected)
    source, target = graph.x[graph.edge_index]
    torch.testing.assert_close(graph.edge_attr[:, 0], (source - target).norm(dim=1))


@pytest.mark.parametrize("adj", ["hierarchy", "knn", "complete", "spatial", "touching"])
def test_a_batch_is_what_pyg_would_make(graph_store, adj):
    ours = next(iter(ShardLoader(graph_store, adj=adj, batch_size=11)))
    graphs = list(GraphDataset(graph_store, adj=adj)[:11])
    torch.testing.assert_close(
        ours.to_dict(), Batch.from_data_list(graphs).to_dict(), rtol=0, atol=0
    )
    torch.testing.assert_close(
        [g.to_dict() for g in ours.to_data_list()], [g.to_dict() for g in graphs]
    )


def test_shuffling_is_new_each_epoch_and_reproducible(graph_store):
    loader = ShardLoader(graph_store, batch_size=10, shuffle=True)
    first, second = order_of(loader), order_of(loader)
    assert sorted(first) == sorted(second) == sorted(graph_store.column("train", "index"))
    assert first != second
    assert first != order_of(ShardLoader(graph_store, batch_size=10, shuffle=True, seed=1))
    loader.set_epoch(1)
    assert order_of(loader) == second
    assert [len(batch) for batch in loader] == [10] * (len(loader) - 1) + [2]


def test_reads_one_view_of_each_part_and_holds_few(graph_store, monkeypatch):
    read, paths, held = Store.read, [], []

    def watched(store, part, names):
        arrays = read(store, part, names)
        paths.append(part)
        held.append(weakref.ref(arrays["x"]))
        return arrays

    monkeypatch.setattr(Store, "read", watched)
    monkeypatch.setattr("hiergraph.trainer.data.sampler.WINDOW_PARTS", 2)
    monkeypatch.setattr("hiergraph.trainer.data.loader.WINDOW_PARTS", 2)
    for _ in ShardLoader(graph_store, batch_size=8, shuffle=True):
        gc.collect()
        assert sum(array() is not None for array in list(held)) <= 5
    assert sorted(part.number for part in paths) == list(range(9))
    assert {part.view for part in paths} == {0, 1}


def test_columns_are_scaled_with_training_statistics(graph_store):
    (scaled,), (raw,) = (
        ShardLoader(graph_store, batch_size=99, columns="basic", scale=s) for s in (True, False)
    )
    logs = raw.x.log1p()
    torch.testing.assert_close(
        scaled.x, (logs - logs.mean(0)) / logs.std(0, correction=0), rtol=1e-3, atol=1e-4
    )
    torch.testing.assert_close(raw.pos, raw.x[:, 3:])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_after_the_parent_has_read(graph_store, start):
    loader = ShardLoader(graph_store, batch_size=10, shuffle=True)
    alone = sorted(batch.sample.tolist() for batch in loader)
    loader.set_epoch(0)
    workers = DataLoader(loader, batch_size=None, num_workers=2, multiprocessing_context=start)
    assert sorted(batch.sample.tolist() for batch in workers) == alone


def test_clouds_are_fixed_for_evaluation_and_redrawn_for_training(cloud_store):
    pools = dict(
        zip(*(cloud_store.column("train", name) for name in ("index", "pos")), strict=True)
    )
    for cloud in next(iter(ShardLoader(cloud_store, points=32))).to_data_list():
        np.testing.assert_array_equal(cloud.pos, pools[int(cloud.sample)][:32])
    loader = ShardLoader(cloud_store, points=32, shuffle=True)
    first, second = (
        {int(c.sample): {*map(tuple, c.pos.numpy())} for b in loader for c in b.to_data_list()}
        for _ in "12"
    )
    for sample, points in first.items():
        assert len(points) == 32
        assert second[sample] != points <= {*map(tuple, pools[sample])}


def test_too_many_points_says_how_to_rebuild(cloud_store):
    with pytest.raises(HiergraphError, match="--points 512 --overwrite"):
        ShardLoader(cloud_store, points=512)


def test_the_transform_gives_the_stored_graph(graph_store, pictures):
    stored = GraphDataset(graph_store, "test", "knn")[0]
    transform = ToHierarchy(adj="knn", scale=Scaling(**graph_store.manifest["scaling"]))
    with Image.open(pictures / graph_store.column("test", "name")[0]) as image:
        tensor = torch.tensor(np.array(image)).permute(2, 0, 1) / 255
        for graph in map(transform, (image, np.array(image), tensor)):
            for name in ("x", "edge_index", "edge_attr", "pos"):
                assert graph[name].equal(stored[name])
    assert stored.num_features == len(COLUMNS["rich"])
