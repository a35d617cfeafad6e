from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.trainer import DGCNN, Config
from hiergraph.trainer.engine.optimizers import Muon, make_optimizers
from hiergraph.trainer.engine.schedule import has_ended, learning_rate
from tests.support import assert_near

CONFIG = Config(model="", optimizer="muon", lr=1e-3, schedule="plateau", epochs=1000)


@given(st.lists(st.sampled_from([0.1, 0.2, 0.3, 0.4]), min_size=30, max_size=120))
def test_the_papers_schedule_is_torchs(accuracies):
    optimizer, history = torch.optim.Adam([torch.zeros(1)], 1e-3), []
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, 10, eps=0)
    for epoch, accuracy in enumerate(accuracies, 1):
        plateau.step(accuracy)
        history.append({"epoch": epoch, "val_accuracy": accuracy, "val_loss": 1})
        lr = optimizer.param_groups[0]["lr"]
        assert learning_rate(CONFIG, epoch, history) == pytest.approx(lr)
        assert has_ended(CONFIG, history) == (lr < 1e-5)


def test_patience_counts_from_the_kept_epoch():
    config = replace(CONFIG, select_by="val_loss", patience=2)
    history = [{"epoch": n + 1, "val_loss": loss} for n, loss in enumerate([3, 1, 2, 2])]
    assert [has_ended(config, history[:n]) for n in range(5)] == [False] * 4 + [True]


def test_muon_is_torchs_and_leaves_a_matrix_with_no_gradient_alone():
    torch.manual_seed(0)
    ours, theirs, unused = (torch.ones(24, 16, requires_grad=True) for _ in "123")
    optimizers = (
        Muon([unused, ours], 0.1, 0.2),
        torch.optim.Muon([theirs], 0.1, 0.2, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn(24, 16)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_near([ours - 0.98**3], [theirs - 0.98**3], tolerance=0.05)
    assert (unused == 1).all()


def members(model, classes):
    optimizers = make_optimizers(model, CONFIG, classes)
    return [[p for group in each.param_groups for p in group["params"]] for each in optimizers]


def test_every_parameter_has_one_optimiser_and_muon_only_the_small_matrices():
    adamw, muon = members(model := DGCNN(), 10)
    assert sorted(map(id, adamw + muon)) == sorted(map(id, model.parameters()))
    assert set(muon) == {layer.linear.weight for layer in model.layers}


def test_muon_takes_no_head_table_or_frozen_matrix_wherever_they_stand():
    head, table, _, hidden = layers = [
        torch.nn.Linear(8, 3, bias=False),
        torch.nn.Embedding(8, 8),
        torch.nn.Linear(8, 8).requires_grad_(False),
        torch.nn.Linear(8, 8, bias=False),
    ]
    found = list(map(set, members(torch.nn.ModuleList(layers), 3)))
    assert found == [{head.weight, table.weight}, {hidden.weight}]
