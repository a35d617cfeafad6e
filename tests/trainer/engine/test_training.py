import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import DGCNN, Run, TrainSettings, evaluate, train
from hiergraph.trainer.engine import loop
from hiergraph.trainer.engine.loss import TrainingLoss
from hiergraph.trainer.engine.optimizers import (
    Muon,
    learning_rate,
    make_optimizers,
    schedule_has_ended,
)
from hiergraph.trainer.engine.recipes import RECIPES
from hiergraph.trainer.engine.settings import MODELS
from hiergraph.trainer.runs.run import open_run_for_writing
from tests.support import (
    HIERGRAPH,
    assert_near,
    free_port,
    running,
    train_until_second_epoch,
    wait_until,
)

QUICK = TrainSettings(epochs=3, batch_size=8)


def weights(run):
    return (run / "best.safetensors").read_bytes()


def losses(run):
    return [(row["train_loss"], row["val_loss"]) for row in Run(run).history()]


def test_both_kinds_learn(graph_run, graph_store, cloud_run, cloud_store):
    assert evaluate(graph_run, graph_store)["accuracy"] > 0.9
    assert evaluate(cloud_run, cloud_store)["accuracy"] > 0.9


def test_the_folder_explains_itself(graph_run, graph_store):
    run = Run(graph_run)
    assert run.card["store"]["digest"] == graph_store.digest
    assert torch.__version__.startswith(run.card["versions"]["torch"])
    assert (run.settings.model, run.settings.adj, run.settings.columns) == (
        "hgcic",
        "hierarchy",
        "rich",
    )
    assert [(row["epoch"], row["train_samples"]) for row in run.history()] == [
        (1, 72),
        (2, 72),
        (3, 72),
    ]
    kept = run.history()[run.card["best_epoch"] - 1]["val_accuracy"]
    assert kept == max(row["val_accuracy"] for row in run.history())
    assert kept == pytest.approx(evaluate(graph_run, graph_store, "val")["accuracy"])
    with safe_open(graph_run / "best.safetensors", "pt") as file:
        data = json.loads(file.metadata()["hiergraph"])["data"]
    assert (data["classes"], data["scaling"]) == (
        graph_store.classes,
        graph_store.manifest["scaling"],
    )


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("model", ["hgcic", "g4gcn", "hgcic-plus", "dgcnn", "pointnet"])
def test_an_interrupted_run_resumes_exactly(graph_store, cloud_store, tmp_path, model, recipe):
    store, points = (graph_store, None) if model in MODELS["graphs"] else (cloud_store, 24)
    settings = TrainSettings(model, recipe, epochs=2, batch_size=32, points=points)
    train(store, tmp_path / "whole", settings)
    train_until_second_epoch(store, tmp_path / "broken", settings)
    assert len(losses(tmp_path / "broken")) == 1
    train(store, tmp_path / "broken", settings)
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


def test_a_run_resumes_with_the_recipe_that_it_began_with(cloud_store, tmp_path):
    settings = TrainSettings(epochs=2, points=24)
    older = replace(RECIPES["dgcnn", "fast"], optimizer="adamw", class_balance=0.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, ("dgcnn", "fast"), older)
        patch.setattr(loop, "model_arguments", lambda _, classes: {"classes": classes, "k": 20})
        train(cloud_store, tmp_path / "whole", settings)
        train_until_second_epoch(cloud_store, tmp_path / "broken", settings)
    train(cloud_store, tmp_path / "broken", settings)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


def test_a_killed_run_resumes_exactly(graph_store, graph_run, tmp_path):
    with running(
        *HIERGRAPH, "train", graph_store, "--out", tmp_path, "--epochs", 3, "--batch-size", 8
    ):
        wait_until((tmp_path / "checkpoint.pt").exists)
    train(graph_store, tmp_path, QUICK)
    assert (losses(tmp_path), weights(tmp_path)) == (losses(graph_run), weights(graph_run))


def test_running_again(graph_store, graph_run, tmp_path, capsys):
    run = shutil.copytree(graph_run, tmp_path / "run")
    train(graph_store, run, QUICK)
    assert "nothing left to do" in capsys.readouterr().err
    with pytest.raises(HiergraphError, match="adj was hierarchy and is now knn"):
        train(graph_store, run, replace(QUICK, adj="knn"))
    with open_run_for_writing(run), pytest.raises(HiergraphError, match="in use"):
        train(graph_store, run, QUICK)
    assert weights(run) == weights(graph_run)
    train(graph_store, run, replace(QUICK, epochs=1), overwrite=True, tensorboard=True)
    (logged,) = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train/loss")
    assert [logged.value] == pytest.approx([loss for loss, _ in losses(run)])


def test_a_foreign_folder_is_never_overwritten(graph_store, tmp_path):
    (tmp_path / "run.json").write_text("mine")
    with pytest.raises(HiergraphError, match="left alone"):
        train(graph_store, tmp_path, QUICK, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_divergence_stops_the_run_and_keeps_the_checkpoint(graph_store, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, done, __: 1e30 if done > 1 else 1e-3)
    with pytest.raises(HiergraphError, match=r"diverged in epoch 2.*not finite.*epoch 1 is kept"):
        train(graph_store, tmp_path, QUICK)
    assert all(parameter.isfinite().all() for parameter in Run(tmp_path).model.parameters())
    assert (tmp_path / "checkpoint.pt").exists()


@given(st.lists(st.sampled_from([0.1, 0.2, 0.3, 0.4]), min_size=30, max_size=120))
def test_the_papers_schedule_is_torchs(accuracies):
    recipe = RECIPES["hgcic", "paper"]
    optimizer = torch.optim.Adam([torch.zeros(1)], 1e-3)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, 10, eps=0)
    for epoch, accuracy in enumerate(accuracies, 1):
        plateau.step(accuracy)
        lr = optimizer.param_groups[0]["lr"]
        assert learning_rate(recipe, epoch, accuracies[:epoch]) == pytest.approx(lr)
        assert schedule_has_ended(recipe, accuracies[:epoch]) == (lr < 1e-5)


def test_muon_is_torchs():
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(24, 16, requires_grad=True) for _ in "12")
    optimizers = (
        Muon([ours], 0.1, 0.2),
        torch.optim.Muon([theirs], 0.1, 0.2, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn(24, 16)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_near([ours], [theirs], tolerance=0.05)


@pytest.mark.parametrize(("balance", "weights"), [(0, [1, 1, 1]), (0.5, [5 / 6, 5 / 6, 5 / 3])])
def test_the_loss_weighs_rare_classes_up(balance, weights):
    """Classes of 4, 0 and 1 samples, so that an empty class is also seen to do no harm."""
    store = SimpleNamespace(classes="abc", column=lambda *_: np.array([0, 0, 0, 0, 2]))
    loss = TrainingLoss(store, replace(RECIPES["dgcnn", "fast"], class_balance=balance))
    logits, y = torch.arange(9.0).view(3, 3).sin(), torch.tensor([0, 0, 2])
    each = torch.nn.functional.cross_entropy(logits, y, reduction="none", label_smoothing=0.2)
    torch.testing.assert_close(loss(logits, y), (each * torch.tensor(weights)).mean())


def test_every_parameter_has_one_optimiser_and_muon_only_the_small_matrices():
    model = DGCNN()
    adamw, muon = (
        [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for optimizer in make_optimizers(model, RECIPES["dgcnn", "fast"])
    )
    assert sorted(map(id, adamw + muon)) == sorted(map(id, model.parameters()))
    assert set(muon) == {layer.linear.weight for layer in model.layers}


def test_two_ranks(graph_store, tmp_path):
    launcher = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2)
    loopback = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    command = (*launcher, *loopback, *HIERGRAPH[1:], "train", graph_store, "--out", tmp_path)
    subprocess.run([*map(str, command), "--epochs=4", "--batch-size=5"], check=True, timeout=300)
    run = Run(tmp_path)
    assert run.card["ranks"] == 2
    assert [(row["train_samples"], row["val_samples"]) for row in run.history()] == [(72, 6)] * 4
    kept = run.history()[run.card["best_epoch"] - 1]
    assert kept["val_accuracy"] == pytest.approx(evaluate(tmp_path, graph_store, "val")["accuracy"])
    assert kept["val_accuracy"] > 0.8
