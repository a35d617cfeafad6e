from dataclasses import replace

import pytest
import torch

from hiergraph.trainer import Run, TrainSettings, train
from hiergraph.trainer.engine.averaging import Average
from tests.support import train_until_second_epoch

PLAIN = TrainSettings("pointnet", points=16, epochs=3, batch_size=8)
AVERAGED = replace(PLAIN, set={"average": 0.5})


def test_it_is_a_plain_mean_at_first_and_then_forgets():
    norm, found = torch.nn.BatchNorm1d(1), []
    average = Average(norm, span=2)
    for step, value in enumerate([4.0, 8.0, 10.0], 1):
        norm.weight.data.fill_(value)
        norm.running_mean.fill_(-value)
        average.update(step)
        with average.applied():
            found.append((norm.weight.item(), norm.running_mean.item()))
        assert norm.weight.item() == value
    assert found == [(4, -4), (6, -6), (8, -8)]


def test_a_run_keeps_what_it_validated_trains_as_without_and_resumes(cloud_store, tmp_path):
    train_until_second_epoch(cloud_store, tmp_path / "resumed", AVERAGED)
    curves = {}
    for name, settings in {"plain": PLAIN, "averaged": AVERAGED, "resumed": AVERAGED}.items():
        train(cloud_store, tmp_path / name, settings)
        history = Run(tmp_path / name).history()
        curves[name] = [[row[key] for row in history] for key in ("train_loss", "val_loss")]
    assert curves["resumed"] == curves["averaged"]
    assert curves["averaged"][0] == curves["plain"][0]
    assert curves["averaged"][1] != curves["plain"][1]

    run = Run(tmp_path / "averaged")
    batch = next(iter(run.loader(cloud_store, "val")))
    kept = run.history()[run.card["best_epoch"] - 1]
    loss = torch.nn.functional.cross_entropy(run.model(batch), batch.y).item()
    assert loss == pytest.approx(kept["val_loss"], rel=1e-4)
