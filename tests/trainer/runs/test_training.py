import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import Run, TrainSettings, evaluate, train
from hiergraph.trainer.engine import loop
from hiergraph.trainer.engine.kinds import KINDS
from hiergraph.trainer.runs.folder import RunWriter
from tests import stock_models  # noqa: F401
from tests.support import (
    HIERGRAPH,
    ROOT,
    files_in,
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
    assert (run.config.model, run.config.adj, run.config.columns) == ("hgcic", "hierarchy", "rich")
    history = run.history()
    assert [(row["epoch"], row["train_samples"]) for row in history] == [(1, 72), (2, 72), (3, 72)]
    assert history[-1]["train_plain_loss"] < history[-1]["train_loss"]  # which is smoothed
    kept = history[run.card["best_epoch"] - 1]["val_accuracy"]
    assert kept == max(row["val_accuracy"] for row in history)
    assert kept == pytest.approx(evaluate(graph_run, graph_store, "val")["accuracy"])
    with safe_open(graph_run / "best.safetensors", "pt") as file:
        data = json.loads(file.metadata()["hiergraph"])["data"]
    assert data["classes"] == graph_store.classes
    assert data["scaling"] == graph_store.manifest["scaling"]


@pytest.mark.parametrize(
    ("model", "recipe"),
    [("hgcic", "paper"), ("hgcic-plus", "fast"), ("dgcnn", "fast"), ("dgcnn", "paper")],
)
def test_an_interrupted_run_resumes_exactly(graph_store, cloud_store, tmp_path, model, recipe):
    store, points = (cloud_store, 24) if model == "dgcnn" else (graph_store, None)
    settings = TrainSettings(model, recipe, epochs=2, batch_size=32, points=points)
    train(store, tmp_path / "whole", settings)
    train_until_second_epoch(store, tmp_path / "broken", settings)
    assert len(losses(tmp_path / "broken")) == 1
    train(store, tmp_path / "broken", settings)
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


def test_a_run_resumes_with_the_defaults_that_it_began_with(cloud_store, tmp_path):
    settings = TrainSettings("pointnet", epochs=2, points=24)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(KINDS["clouds"].recipes["fast"], "optimizer", "sgd")
        train(cloud_store, tmp_path / "whole", settings)
        train_until_second_epoch(cloud_store, tmp_path / "broken", settings)
    train(cloud_store, tmp_path / "broken", settings)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


def test_an_unfinished_run_of_format_1_resumes(tmp_path):
    fixtures = ROOT / "tests" / "fixtures" / "format-1"
    run = shutil.copytree(fixtures / "unfinished-run", tmp_path / "run")
    (first,) = losses(run)
    train(fixtures / "graphs.zarr", run, TrainSettings("g4gcn", epochs=2, columns="basic"))
    assert Run(run).card["finished"]
    assert losses(run) == [first, pytest.approx((0.895495, 0.903658), rel=1e-4)]
    assert evaluate(run, fixtures / "graphs.zarr")["samples"] == 3


def test_a_change_of_precision_is_recorded(cloud_store, tmp_path):
    settings = TrainSettings("pointnet", epochs=2, points=8)
    train_until_second_epoch(cloud_store, tmp_path, settings, precision="bfloat16")
    train(cloud_store, tmp_path, settings, precision="float32")
    stretches = Run(tmp_path).card["trained_on"]
    assert [(on["from_epoch"], on["bfloat16"]) for on in stretches] == [(1, True), (2, False)]


def test_a_killed_run_resumes_exactly(graph_store, graph_run, tmp_path):
    command = ("train", graph_store, "--out", tmp_path, "--epochs", 3, "--batch-size", 8)
    with running(*HIERGRAPH, *command):
        wait_until((tmp_path / "checkpoint.pt").exists)
    train(graph_store, tmp_path, QUICK)
    assert (losses(tmp_path), weights(tmp_path)) == (losses(graph_run), weights(graph_run))


def test_running_again(graph_store, graph_run, tmp_path, capsys):
    run = shutil.copytree(graph_run, tmp_path / "run")
    train(graph_store, run, QUICK)
    assert "nothing left to do" in capsys.readouterr().err
    for changed, message in (
        (replace(QUICK, adj="knn"), "adj was hierarchy and is now knn"),
        (replace(QUICK, epochs=None), "epochs was 3 and is now 10"),
        (replace(QUICK, set={"width": "8"}), "width was 70 and is now 8"),
    ):
        with pytest.raises(HiergraphError, match=message):
            train(graph_store, run, changed)
    with RunWriter(run).locked(), pytest.raises(HiergraphError, match="in use"):
        train(graph_store, run, QUICK)
    assert weights(run) == weights(graph_run)


def test_overwriting_replaces_only_our_own_files(graph_store, tmp_path):
    settings = TrainSettings("g4gcn", epochs=1)
    train(graph_store, tmp_path, settings, tensorboard=True)
    theirs = [tmp_path / "notes.txt", tmp_path / "tensorboard" / "events.out.tfevents.0.theirs"]
    for path in theirs:
        path.touch()
    train(graph_store, tmp_path, replace(settings, seed=1), overwrite=True, tensorboard=True)
    assert all(path.exists() for path in theirs)
    (logged,) = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [logged.value] == pytest.approx([loss for loss, _ in losses(tmp_path)])


@pytest.mark.parametrize("fault", [{"lr": 1e9, "optimizer": "sgd"}, {"augmentation": "typo"}])
def test_a_run_that_yields_nothing_leaves_the_old_one(graph_store, graph_run, tmp_path, fault):
    run = shutil.copytree(graph_run, tmp_path / "run")
    before = files_in(run)
    for out in (run, tmp_path / "new"):
        with pytest.raises(HiergraphError, match=r"diverged in epoch 1|typo"):
            train(graph_store, out, replace(QUICK, set=fault | {"clip_norm": None}), overwrite=True)
    assert (files_in(run), list(tmp_path.iterdir())) == (before, [run])


@pytest.mark.parametrize("names", [["run.json"], [".hiergraph-lock", "metrics.jsonl"]])
def test_a_foreign_folder_is_never_overwritten(graph_store, tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("mine")
    with pytest.raises(HiergraphError, match="left alone"):
        train(graph_store, tmp_path, QUICK, overwrite=True)
    assert files_in(tmp_path) == {tmp_path / name: b"mine" for name in names}


def test_a_run_folder_is_a_local_path(graph_store, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert "local path" in cli("train", graph_store, "--out", "memory://run", fails=True)
    cli("train", graph_store, "--out=~/run", "--epochs", 1, "--depth", 0)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert Run("~/run").config.arguments["depth"] == 0


def test_divergence_stops_the_run_and_keeps_the_checkpoint(graph_store, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, done, __: 1e30 if done > 1 else 1e-3)
    with pytest.raises(HiergraphError, match=r"diverged in epoch 2.*not finite.*epoch 1 is kept"):
        train(graph_store, tmp_path, QUICK)
    assert all(parameter.isfinite().all() for parameter in Run(tmp_path).model.parameters())
    assert (tmp_path / "checkpoint.pt").exists()


def test_the_chosen_score_picks_the_checkpoint(graph_store, tmp_path):
    train(
        graph_store, tmp_path, TrainSettings(epochs=3, depth=0, set={"select_by": "val_macro_f1"})
    )
    best = max(row["val_macro_f1"] for row in Run(tmp_path).history())
    assert evaluate(tmp_path, graph_store, "val")["macro_f1"] == pytest.approx(best)


def test_two_ranks_with_a_plug_in(graph_store, tmp_path):
    launcher = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2)
    loopback = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    ours = (*HIERGRAPH[1:], "--plugin", ROOT / "tests" / "stock_models.py", "train", graph_store)
    options = ("--out", tmp_path, "--model", "untidy", "--epochs", 4, "--batch-size", 5)
    command = (*launcher, *loopback, *ours, *options, "--lr", 0.05)
    subprocess.run(list(map(str, command)), check=True, timeout=300)
    run = Run(tmp_path)
    assert run.card["ranks"] == 2
    assert [(row["train_samples"], row["val_samples"]) for row in run.history()] == [(72, 6)] * 4
    kept = run.history()[run.card["best_epoch"] - 1]
    assert kept["val_accuracy"] == pytest.approx(evaluate(tmp_path, graph_store, "val")["accuracy"])
    assert kept["val_accuracy"] > 0.8
