import pytest
import torch
from torch.nn.functional import normalize
from torch_geometric.data import Batch, Data

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import ShardLoader
from hiergraph.trainer.data.augmentation import AUGMENTATIONS, augment, parse_augmentation
from hiergraph.trainer.data.fields import PreparedData

COLUMNS = ["normal_x", "normal_y", "normal_z", "red", "size_x", "size_y", "size_z"]
SIDES = torch.tensor([1.0, 2.0, 4.0])


def planes(count=16, points=40):
    """Clouds that each lie in a plane through the origin, with that plane's normal."""
    torch.manual_seed(0)
    clouds = []
    for normal in normalize(torch.randn(count, 3)):
        pos = torch.linalg.cross(torch.randn(points, 3), normal[None])
        features = torch.cat([normal, torch.tensor([0.5]), SIDES.log1p()]).expand(points, -1)
        clouds.append(PreparedData(x=torch.cat([pos, features], dim=1), pos=pos))
        clouds[-1].y = torch.tensor([len(clouds) - 1])
        clouds[-1].prepared = {"columns": COLUMNS, "scaling": "by a typical size of 1"}
    return Batch.from_data_list(clouds)


def graphs():
    torch.manual_seed(0)
    graph = Data(x=torch.ones(500, 6), edge_index=torch.tensor([[0], [1]]), y=torch.tensor([0]))
    return Batch.from_data_list([graph] * 4)


@pytest.mark.parametrize("kind", ["rotate:0", "stretch:0.6", "mirror", "stretch+rotate:0+mirror"])
def test_normals_follow_the_inverse_transpose(kind):
    before, after = planes(), augment(planes(), kind)
    assert not after.pos.allclose(before.pos, atol=0.01)
    assert after.x[:, :3].equal(after.pos)
    assert (after.x[:, 6] == 0.5).all()
    # With a point off each plane, the points decide the whole map.
    lifted = planes()
    lifted.x[::40, :3] = lifted.x[::40, 3:6]
    source = lifted.x[:, :3].clone().view(16, 40, 3)
    maps = torch.linalg.lstsq(source, augment(lifted, kind).pos.view(16, 40, 3)).solution
    expected = normalize(before.x[:, 3:6].view(16, 40, 3) @ maps.inverse().mT, dim=2)
    torch.testing.assert_close(after.x[:, 3:6], expected.view(-1, 3), atol=1e-4, rtol=0)


def test_size_is_stretched_with_the_axes():
    before, after = planes(), augment(planes(), "stretch+mirror")
    factors = (after.pos / before.pos).abs()
    torch.testing.assert_close(after.x[:, 7:], (SIDES * factors).log1p())
    assert 0.85 <= factors.min() < 0.9 < 1.1 < factors.max() <= 1.15


def test_mixed_points_keep_their_own_shapes_size_when_moved():
    before, after = planes(), planes()
    for batch, kind in ((before, "mix"), (after, "mix+mirror")):
        batch.x[:, 7:] *= 1 + batch.batch[:, None] / 16
        torch.manual_seed(0)
        augment(batch, kind)
    torch.testing.assert_close(after.x[:, 7:], before.x[:, 7:])


def test_shift_and_mirror_draw_for_each_cloud():
    before = planes().pos.view(16, 40, 3)
    offsets = augment(planes(), "shift:0.3").pos.view(16, 40, 3) - before
    assert offsets.std(1).max() < 1e-5 < 0.2 < offsets.abs().max() <= 0.3
    signs = augment(planes(), "mirror").pos.view(16, 40, 3) / before
    assert {tuple(row) for row in signs.mean(1).tolist()} == {(1, 1, 1), (-1, 1, 1)}


def test_dropped_points_are_replaced_by_their_own_clouds():
    pairs = zip(planes().to_data_list(), augment(planes(), "drop").to_data_list(), strict=True)
    rows = [[{*map(tuple, cloud.x.tolist())} for cloud in pair] for pair in pairs]
    assert all(after <= before for before, after in rows)
    kept = [len(after) for _, after in rows]
    assert 20 <= min(kept) < 28 < 32 < max(kept)


def test_regions_are_dropped_whole_and_jittered_by_the_amount():
    totals = augment(graphs(), "views+drop:0.25").x.sum(1)
    assert set(totals.tolist()) == {0, 6}
    assert (totals == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert augment(graphs(), "jitter:0.2").x.std() == pytest.approx(0.2, rel=0.03)


def test_columns_are_masked_for_a_whole_graph_and_keep_their_mean():
    graph = Data(x=torch.ones(3, 500), edge_index=torch.tensor([[0], [1]]))
    torch.manual_seed(0)
    x = augment(Batch.from_data_list([graph] * 8), "mask:0.2").x.view(8, 3, 500)
    assert (x == x[:, :1]).all()
    assert not x[0].equal(x[1])
    assert set(x.flatten().tolist()) == {0, 1.25}
    assert x.mean() == pytest.approx(1, abs=0.03)


def test_cut_edges_become_loops_of_no_length(graph_store):
    before, after = (next(iter(ShardLoader(graph_store, adj="knn"))) for _ in range(2))
    torch.manual_seed(0)
    source, target = augment(after, "cut:0.3").edge_index
    is_cut = source != before.edge_index[0]
    assert is_cut.float().mean() == pytest.approx(0.3, abs=0.03)
    assert target.equal(before.edge_index[1])
    assert source[is_cut].equal(target[is_cut])
    assert after.edge_attr.equal(before.edge_attr.where(~is_cut[:, None], 0))


def test_a_lone_sample_is_refused():
    with pytest.raises(HiergraphError, match="takes a batch"):
        augment(graphs()[0], "mask")


@pytest.mark.parametrize(("data", "make"), [("clouds", planes), ("graphs", graphs)])
def test_no_change_reads_a_value(data, make):
    """Tensors on the meta device have none."""
    batch = augment(make().to("meta"), "+".join(AUGMENTATIONS[data]))
    assert batch.x.shape == make().x.shape


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("rotate", "graphs", "any of views, drop, jitter"),
        ("stretch+", "clouds", "any of rotate"),
        ("shift+shift", "clouds", "each once"),
        ("drop:1", "clouds", "under 1"),
        ("drop:some", "graphs", "under 1"),
    ],
)
def test_a_wrong_augmentation_says_what_there_is(kind, data, message):
    with pytest.raises(HiergraphError, match=message):
        parse_augmentation(kind, data)
