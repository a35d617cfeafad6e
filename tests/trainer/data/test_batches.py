import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch_geometric.data import Batch

from hiergraph.pipeline import COLUMNS, HiergraphError
from hiergraph.trainer import GraphDataset, ShardLoader
from hiergraph.trainer.data.options import chosen_columns, make_batcher

TREES = {
    "kind": "graphs",
    "task": "regions",
    "settings": {},
    "classes": ["road", "sky"],
    "columns": ["redness", "mean_y", "mean_x"],
    "feature_sets": {"red": ["redness"], "place": ["mean_x", "mean_y"]},
}
CLOUDS = {
    "kind": "clouds",
    "settings": {"points": 3},
    "columns": ["red", "size_x", "size_y", "size_z"],
    "feature_sets": {"colour": ["red"], "size": ["size_x", "size_y", "size_z"]},
    "typical_size": 10.0,
}


def two_trees(**options):
    """A root over a leaf and a region of three leaves, after a graph of one vertex."""
    arrays = {
        "x": np.arange(21, dtype=np.float32).reshape(7, 3),
        "parent": np.array([4, 4, 4, 5, 5, 5, 0], np.int32),
        "ptr": np.array([0, 6, 7]),
        "y": np.array([0, 1]),
        "counts": np.arange(14, dtype=np.int32).reshape(7, 2),
    }
    batcher = make_batcher(
        TREES, "trees", "hierarchy", options.pop("columns", None), False, 0, **options
    )
    return batcher([(arrays, np.array([1, 0]))])


@pytest.mark.parametrize("adj", ["hierarchy", "knn", "complete", "spatial", "touching"])
@pytest.mark.parametrize("pixels", [False, True])
def test_a_batch_is_what_pyg_would_make(graph_store, adj, pixels):
    ours = next(iter(ShardLoader(graph_store, adj=adj, batch_size=11, pixels=pixels)))
    graphs = list(GraphDataset(graph_store, adj=adj, pixels=pixels)[:11])
    theirs = Batch.from_data_list(graphs)
    assert type(ours) is type(theirs)
    torch.testing.assert_close(ours.to_dict(), theirs.to_dict(), rtol=0, atol=0)
    for batch in (ours, ours.clone().to("cpu"), theirs):
        torch.testing.assert_close(
            [g.to_dict() for g in batch.to_data_list()], [g.to_dict() for g in graphs]
        )
        assert batch.largest == max(graph.largest for graph in graphs) == ours.ptr.diff().max()
        assert type(batch.largest) is int


def test_trees_need_not_be_binary_nor_position_any_column():
    batch = two_trees(columns="place+red")
    assert batch.parent.tolist() == [0, 5, 5, 5, 6, 6, 6]
    assert batch.level.tolist() == [0, 0, 0, 0, 0, 1, 2]
    assert (batch.largest, batch.num_edges) == (6, 10)
    assert batch.x[0].tolist() == [20, 19, 18]
    assert batch.pos.equal(batch.x[:, :2])


def test_labels_are_numbered_by_the_classes_given():
    batch = two_trees(classes=["sky", "tree", "road"])
    assert batch.y.tolist() == [0, 2]
    assert batch.counts[:2].tolist() == [[13, 0, 12], [1, 0, 0]]
    with pytest.raises(HiergraphError, match="road"):
        two_trees(classes=["sky"])


def test_pixels_lead_back_to_the_image_and_its_leaves(graph_store, pictures):
    batch = next(iter(ShardLoader(graph_store, "test", scale=False, pixels=True)))
    files = [np.array(Image.open(pictures / name)) for name in graph_store.column("test", "name")]
    np.testing.assert_array_equal(batch.image.view(len(batch), *batch.image_shape[0], 3), files)
    means = torch.zeros(batch.num_nodes).scatter_reduce(
        0, batch.superpixels, batch.image[:, 0].float(), "mean", include_self=False
    )
    leaves = batch.level == 0
    torch.testing.assert_close(means[leaves], batch.x[leaves, 0], rtol=2e-3, atol=0)


def test_columns_are_any_mixture_of_the_stores_sets(graph_store):
    assert chosen_columns(graph_store.manifest, "paper+basic") == list(COLUMNS["paper"])
    assert chosen_columns(TREES, "red") == chosen_columns(TREES, ["redness"]) == ["redness"]
    with pytest.raises(HiergraphError, match=r"lacks the paper columns.*any of red, place"):
        chosen_columns(TREES, "red+paper")


def test_a_clouds_x_is_its_points_and_features_with_sizes_free_of_units():
    pos = np.arange(9, dtype=np.float32).reshape(1, 3, 3)
    features = np.tile(np.float32([0.5, 0, 10, 30]), (1, 3, 1))
    pieces = [({"pos": pos, "features": features, "distinct": np.array([3])}, np.array([0]))]

    def batch(columns, scale=True):
        return make_batcher(CLOUDS, "clouds", "", columns, scale, 2)(pieces)

    np.testing.assert_allclose(batch(None).x[1], [3, 4, 5, 0.5, *np.log([1, 2, 4])], 1e-6)
    np.testing.assert_allclose(batch("size", 5.0).x[1, 3:], np.log([1, 3, 7]), 1e-6)
    np.testing.assert_array_equal(batch(None).pos, pos[0, :2])
    assert batch("none").x is None


def test_a_data_sets_transform_cannot_change_what_it_keeps(graph_store):
    def brighten(graph):
        graph.x += 1
        return graph

    dataset = GraphDataset(graph_store, "val", transform=brighten)
    first = dataset[0].x.clone()
    assert dataset[0].x.equal(first)


def test_each_sample_from_a_data_set_is_its_own_object(graph_store):
    dataset = GraphDataset(graph_store, "val")
    changed = dataset[0]
    changed.x, changed.prepared = None, None
    assert changed.stores[0]._parent() is changed
    assert changed.is_node_attr("level")
    assert dataset[0].x is not None
    assert dataset[0].prepared


def test_a_worker_is_sent_no_samples_but_a_slice_shares_them(graph_store):
    dataset = GraphDataset(graph_store)
    untouched, first = len(pickle.dumps(dataset)), dataset[0]
    assert len(pickle.dumps(dataset)) < untouched + first.x.nbytes
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[0].x, first.x)
    assert dataset[:3][0].x is first.x


def test_a_sample_is_saved_without_the_rest_of_its_part(graph_store):
    graph, file = GraphDataset(graph_store)[0], io.BytesIO()
    torch.save(graph, file)
    assert file.tell() < 2 * graph.x.nbytes
    file.seek(0)
    assert torch.load(file, weights_only=False).prepared == graph.prepared
