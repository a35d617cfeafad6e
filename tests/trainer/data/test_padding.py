import numpy as np
import pytest
import torch

from hiergraph.trainer import ShardLoader
from hiergraph.trainer.data.fields import Fields
from hiergraph.trainer.data.padding import Buckets


def shape_of(batch):
    return batch.num_graphs, batch.num_nodes, batch.num_edges, batch.largest


@pytest.mark.parametrize("adj", ["hierarchy", "complete", "spatial"])
def test_padding_only_adds_ignored_graphs(graph_store, adj):
    options = {"adj": adj, "batch_size": 16, "shuffle": True, "pixels": True}
    plain, padded = (list(ShardLoader(graph_store, pad=pad, **options)) for pad in (False, True))
    assert len(set(map(shape_of, padded))) <= 2 < len(set(map(shape_of, plain)))
    for real, batch in zip(plain, padded, strict=True):
        graphs = batch.to_data_list()
        torch.testing.assert_close(
            [graph.to_dict() for graph in graphs[: len(real)]],
            [graph.to_dict() for graph in real.to_data_list()],
        )
        assert len(batch) == 17
        assert (batch.y[len(real) :] == -100).all()
        assert all(graph.num_nodes and graph.validate() for graph in graphs)
        assert batch.batch[batch.parent].equal(batch.batch)
        assert real.largest <= batch.largest


@pytest.mark.parametrize(("spread", "power", "most_waste"), [(0.1, 1, 0.07), (0.3, 2, 0.35)])
def test_an_epoch_has_few_shapes_and_little_waste(spread, power, most_waste):
    """Trees that vary as SLIC's do, and complete graphs that vary three times as much."""
    sizes = np.rint(np.random.default_rng(0).lognormal(np.log(47), spread, 45_000)).astype(int)
    edges = 2 * sizes**power
    buckets, shapes = Buckets.around(sizes[:1024], edges[:256], 64), []
    for start in range(0, len(sizes), 64):
        own = slice(start, start + 64)
        counts = {"vertex": sizes[own], "edge": edges[own], "sample": np.ones_like(sizes[own])}
        cuts = {unit: np.append(0, each.cumsum()) for unit, each in counts.items()}
        padded = buckets.pad(Fields({}, cuts, sizes[own].max()))
        assert all((np.diff(starts) >= 0).all() for starts in padded.cuts.values())
        shapes.append((padded.cuts["vertex"][-1], padded.cuts["edge"][-1], padded.largest))
    assert len(set(shapes)) <= 4
    assert (np.sum(shapes, axis=0)[:2] / [sizes.sum(), edges.sum()]).max() < 1 + most_waste


def test_a_compiled_function_reads_a_batch_whole_and_seldom_recompiles(graph_store):
    traced = []

    def backend(graph, inputs):
        traced.append(graph)
        return graph

    def pooled(batch):
        assert "ptr" in batch
        dense = batch.x.new_zeros(batch.num_graphs, batch.largest)
        above = batch.x[batch.parent, :1] * batch.level[:, None] + batch.get("edge_attr").sum()
        return dense.index_add(0, batch.batch, above.expand(batch.num_nodes, batch.largest))

    compiled = torch.compile(pooled, fullgraph=True, dynamic=False, backend=backend)
    loader = ShardLoader(graph_store, batch_size=16, shuffle=True, pad=True)
    for batch in [*loader, *loader]:
        torch.testing.assert_close(compiled(batch), pooled(batch))
    assert 1 <= len(traced) <= 2


def test_clouds_are_never_padded(cloud_store):
    batch = next(iter(ShardLoader(cloud_store, batch_size=5, points=32, pad=True)))
    assert (len(batch), batch.num_nodes, batch.largest) == (5, 160, 32)
