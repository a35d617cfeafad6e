from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, one_hot
from torch_geometric.data import Batch, Data

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import ShardLoader
from hiergraph.trainer.data.augmentation import augment
from hiergraph.trainer.engine.tasks import Task

NO_EDGES = torch.empty(2, 0, dtype=torch.long)


def numbered(samples):
    """Each label is the sample's place, so `partner_y` names the partner."""
    return Batch.from_data_list([Data(**s, y=torch.tensor([n])) for n, s in enumerate(samples)])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 99))
def test_a_graph_is_blended_with_its_partner_stretched_to_its_size(sizes, seed):
    torch.manual_seed(seed)
    xs = [torch.randn(size, 3) for size in sizes]
    batch = augment(numbered({"x": x, "edge_index": NO_EDGES} for x in xs), "mix:0.4")
    pairs = zip(xs, batch.x.split(sizes), batch.partner_y, batch.partner_share, strict=True)
    for x, mixed, partner, share in pairs:
        rows = [int((row + 0.5) * sizes[partner] / len(x)) for row in range(len(x))]
        torch.testing.assert_close(mixed, (1 - share) * x + share * xs[partner][rows])
        assert 0 <= share <= 0.4


@given(st.integers(1, 5), st.integers(1, 30), st.integers(0, 99))
def test_a_cloud_takes_its_partners_points_around_one_of_its_own(count, points, seed):
    torch.manual_seed(seed)
    xs = torch.randn(count, points, 5)
    batch = augment(numbered({"x": x, "pos": x[:, :3]} for x in xs), "mix:0.9")
    assert batch.pos.equal(batch.x[:, :3])

    def nearest_first(x, centre):
        return x[(x[:, :3] - centre[:3]).norm(dim=1).argsort()]

    pairs = zip(xs, batch.x.split(points), batch.partner_y, batch.partner_share, strict=True)
    for x, mixed, partner, share in pairs:
        taken = round(float(share) * points)
        possible = (
            torch.cat([nearest_first(xs[partner], at)[:taken], nearest_first(x, at)[taken:]])
            for at in x
        )
        assert any(map(mixed.equal, possible))


def test_partners_and_shares_are_drawn_evenly():
    torch.manual_seed(0)
    batch = augment(numbered([{"x": torch.ones(1, 1), "edge_index": NO_EDGES}] * 1000), "mix")
    assert batch.partner_share.mean() == pytest.approx(0.25, abs=0.02)
    assert len(batch.partner_y.unique()) == pytest.approx(1000 * (1 - 1 / torch.e), abs=30)


def test_loss_is_that_of_mixed_targets_and_leaves_out_padding(graph_store):
    torch.manual_seed(0)
    batch = augment(next(iter(ShardLoader(graph_store, shuffle=True, pad=True))), "mix")
    is_real, classes = batch.y >= 0, len(graph_store.classes)
    assert not is_real.all()
    assert (batch.partner_y >= 0).all()
    logits, weights = torch.randn(len(is_real), classes), torch.rand(classes)
    own, other = (one_hot(y[is_real], classes) for y in (batch.y, batch.partner_y))
    targets = own.float().lerp(other.float(), batch.partner_share[is_real, None])
    loss = Task().loss(logits, batch, weights, SimpleNamespace(label_smoothing=0.0))
    torch.testing.assert_close(loss, cross_entropy(logits[is_real], targets, weights))


@pytest.mark.parametrize("labels", [{}, {"y": torch.tensor([0]), "counts": torch.ones(1, 2)}])
def test_mixing_needs_a_label_for_each_sample(labels):
    batch = Batch.from_data_list([Data(x=torch.ones(1, 1), edge_index=NO_EDGES, **labels)])
    with pytest.raises(HiergraphError, match="one label for each sample"):
        augment(batch, "mix")
