import pickle

import pytest
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import AddSelfLoops

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import GraphDataset, ShardLoader, ToHierarchy
from hiergraph.trainer.data.options import make_batcher, scale_of
from hiergraph.trainer.data.preparation import build_differences, check_prepared
from tests.generated import picture


@pytest.fixture
def trained(graph_store):
    return make_batcher(graph_store.manifest, "run", "spatial", None, True, 0)


def test_data_that_was_prepared_alike_by_hand_passes(graph_store, trained):
    transform = ToHierarchy(adj="spatial", size=32, scale=scale_of(graph_store.manifest))
    for data in (
        next(iter(ShardLoader(graph_store, "test", "spatial", columns="paper+rich", pad=True))),
        next(iter(DataLoader(GraphDataset(graph_store, "val", "spatial", pixels=True), 4))),
        transform(picture(0)),
        transform(picture(0, shape=(64, 64))),
    ):
        assert data.prepared
        check_prepared(trained, data)
    check_prepared(trained, Data(**ToHierarchy()(picture(0)).to_dict()))


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"scale": None}, (32, 32), "scaling none, not by statistics"),
        ({"adj": "knn"}, (32, 32), "edges knn, not spatial"),
        ({"columns": "paper"}, (32, 32), r"\(104\), not .* \(195\)"),
        ({"segments": 9}, (32, 32), "segments 9, not 20"),
        ({"hierarchy": "ward"}, (32, 32), "hierarchy ward, not area"),
        ({}, (32, 40), "image size 32 x 40, not 32 x 32"),
    ],
)
def test_each_difference_is_named(graph_store, trained, options, shape, message):
    right = {"adj": "spatial", "scale": scale_of(graph_store.manifest)}
    graph = ToHierarchy(**right | options)(picture(0, shape=shape))
    with pytest.raises(HiergraphError, match=rf"{message}.*run\.transform.*run\.loader"):
        check_prepared(trained, graph)
    graph.prepared = None
    check_prepared(trained, graph)


def test_the_record_survives_what_pyg_does_to_data(graph_store, trained):
    batch = next(iter(ShardLoader(graph_store, adj="knn", batch_size=3)))
    for data in (
        batch.clone().to("cpu"),
        batch[1],
        Batch.from_data_list(batch.to_data_list()),
        AddSelfLoops()(batch[0]),
        pickle.loads(pickle.dumps(batch)),
    ):
        with pytest.raises(HiergraphError, match="edges knn"):
            check_prepared(trained, data)


def test_another_stores_statistics_or_number_of_points_is_refused(graph_store, cloud_store):
    scaling = graph_store.manifest["scaling"]
    moved = {"scaling": scaling | {"mean": [value + 0.1 for value in scaling["mean"]]}}
    graphs = make_batcher(graph_store.manifest | moved, "run", "hierarchy", None, True, 0)
    clouds = make_batcher(cloud_store.manifest, "run", "", None, True, 32)
    check_prepared(clouds, GraphDataset(cloud_store, points=32)[0])
    for batcher, loader, message in (
        (graphs, ShardLoader(graph_store), "scaling by statistics"),
        (clouds, ShardLoader(cloud_store, points=64), "points 64, not 32"),
        (clouds, ShardLoader(graph_store), "kind graphs, not clouds"),
    ):
        with pytest.raises(HiergraphError, match=message):
            check_prepared(batcher, next(iter(loader)))


@pytest.mark.parametrize(
    ("trained", "other", "agree"),
    [
        (([32, 32], 32, None), ([32, 32], 32, 32), True),
        (([32, 32], 32, None), (None, 32, None), False),
        ((None, 64, 64), ([48, 64], 64, None), True),
        ((None, 64, 64), (None, 64, None), False),
        ((None, 64, 64), (None, 32, 32), False),
        ((None, 224, None), (None, 100, None), True),
        ((None, 224, None), (None, 100, 100), False),
        ((None, 100, None), (None, 224, None), False),
    ],
)
def test_sizes_agree_if_the_runs_transform_could_have_given_them(trained, other, agree):
    manifests = (
        {"kind": "graphs", "image_shape": shape, "longest_side": side, "settings": {"size": size}}
        for shape, side, size in (trained, other)
    )
    assert bool(build_differences(*manifests)) != agree
