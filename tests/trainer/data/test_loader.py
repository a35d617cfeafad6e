import multiprocessing
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from hiergraph.pipeline import HiergraphError, Store
from hiergraph.trainer import ShardLoader
from hiergraph.trainer.data.sampler import draw_views, plan_epoch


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
        held.append(weakref.ref(arrays["ptr"]))
        return arrays

    monkeypatch.setattr(Store, "read", watched)
    monkeypatch.setattr("hiergraph.trainer.data.sampler.WINDOW_PARTS", 2)
    monkeypatch.setattr("hiergraph.trainer.data.loader.WINDOW_PARTS", 2)
    for _ in ShardLoader(graph_store, batch_size=2, shuffle=True):
        # A window in use, one being read, and one whose last batches are being assembled.
        assert sum(array() is not None for array in list(held)) <= 6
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


@pytest.mark.parametrize(("start", "count"), [("fork", 2), ("spawn", 1)])
def test_dataloader_workers_after_the_parent_has_read(graph_store, start, count):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {start}")
    loader = ShardLoader(graph_store, batch_size=10, shuffle=True)
    alone = sorted(batch.sample.tolist() for batch in loader)
    loader.set_epoch(0)
    workers = DataLoader(loader, batch_size=None, num_workers=count, multiprocessing_context=start)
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
