import csv
import json
import shutil
from statistics import mean, stdev

import numpy as np
import pytest
from scipy import stats

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import Run, TrainSettings, evaluate, sweep, table, train
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.engine.tasks import Task
from hiergraph.trainer.runs.chance import may_be_chance
from tests import stock_models  # noqa: F401
from tests.generated import labelled_pictures
from tests.support import files_in, train_until_second_epoch

SMALL = TrainSettings("tempered", epochs=2, batch_size=16)
VARY = {"lr": ["0", "0.01"], "seed": ["0", "1", "2"]}


@pytest.fixture(scope="module")
def swept(graph_store, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    sweep(graph_store, out, VARY, SMALL, jobs=1)
    return out


def test_a_table_groups_seeds(swept, graph_store):
    idle, learnt = table(swept)
    assert (idle["settings"], learnt["settings"]) == ({"lr": 0}, {"lr": 0.01})
    scores = [evaluate(swept / f"lr=0,seed={seed}", graph_store)["accuracy"] for seed in range(3)]
    assert (idle["runs"], idle["accuracy_mean"]) == (3, pytest.approx(mean(scores)))
    assert idle["accuracy_std"] == pytest.approx(stdev(scores))
    assert (idle["best"], learnt["best"]) == (False, True)
    assert idle["margin"] == pytest.approx(mean(scores) - learnt["accuracy_mean"])
    assert table(swept / "lr=0,seed=0")[0]["accuracy_std"] is None


def test_a_repeated_seed_counts_once(swept, tmp_path, capsys):
    again = shutil.copytree(swept / "lr=0,seed=1", tmp_path / "again")
    for before, after in zip(table(swept), table([swept, again]), strict=True):
        assert after | {"names": None} == before | {"names": None}
    assert "again is not counted" in capsys.readouterr().err


def test_one_run_under_two_spellings_is_refused(graph_store, tmp_path):
    with pytest.raises(HiergraphError, match=r"lr=1e-2: it is the same run as lr=0\.01"):
        sweep(graph_store, tmp_path, {"lr": ["0.01", "1e-2"]}, SMALL)


def test_the_best_row_is_chosen_on_validation(swept, tmp_path):
    runs = [shutil.copytree(swept / f"lr={lr},seed=0", tmp_path / lr) for lr in VARY["lr"]]
    rows = [row | {"val_accuracy": 0} for row in Run(runs[1]).history()]
    (runs[1] / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    idle, learnt = table(runs)
    assert idle["best"]
    assert learnt["margin"] > 0


def test_an_unfinished_run_is_marked_and_not_averaged(swept, graph_store, tmp_path, cli):
    train_until_second_epoch(
        graph_store, tmp_path, TrainSettings(set=SMALL.given() | {"lr": 0, "seed": 7})
    )
    (before, _), (after, _) = table(swept), table([swept, tmp_path])
    assert (after["runs"], after["unfinished"]) == (3, 1)
    assert after["accuracy_mean"] == before["accuracy_mean"]
    assert "0 (+1 unfinished)" in cli("table", tmp_path)


def test_users_text_stays_text(swept, tmp_path, cli, monkeypatch, graph_store):
    monkeypatch.chdir(tmp_path)
    for parent in ("=a|_b%", "c"):
        shutil.copytree(swept / "lr=0,seed=0", parent)
        train(graph_store, f"runs/{len(parent)}", TrainSettings(init=parent, epochs=1))
    assert r"| =a\|\_b% " in cli("table", "runs")
    assert r"=a\textbar{}\_b\%" in cli("table", "runs", "--format", "latex")
    rows = csv.DictReader(cli("table", "runs", "--format", "csv").splitlines())
    assert [row["init"] for row in rows] == ["c", "'=a|_b%"]


def test_a_finished_sweep_is_left_alone(swept, graph_store):
    before = files_in(swept)
    assert len(sweep(graph_store, swept, VARY, SMALL)) == 6
    assert files_in(swept) == before


@pytest.mark.parametrize("vary", ["adj=knn,ring", "width=8,0", "augmentation=views,no", "seed=1,1"])
def test_every_combination_is_checked_first(graph_store, tmp_path, cli, vary):
    assert vary.partition("=")[0] in cli(
        "sweep", graph_store, "--out", tmp_path, "--vary", vary, fails=True
    )
    assert not list(tmp_path.iterdir())


def test_runs_side_by_side_go_on_past_a_failure(swept, graph_store, tmp_path):
    vary = {"fails": [True, False], "seed": [1], "lr": [0.01]}
    with pytest.raises(
        HiergraphError, match=r"1 of 2 runs failed:\n  fails=True.*fault of its own"
    ):
        sweep(graph_store, tmp_path, vary, SMALL, jobs=2)
    apart, here = Run(tmp_path / "fails=False,lr=0.01,seed=1"), Run(swept / "lr=0.01,seed=1")
    assert apart.history()[-1]["val_loss"] == pytest.approx(
        here.history()[-1]["val_loss"], rel=1e-3
    )


def test_a_row_merges_folds_but_no_other_splits_and_names_its_own_stores(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    images, labels = labelled_pictures(40)
    for name, test in (("early", np.arange(40) < 9), ("late", np.arange(40) > 30)):
        parts = {"train": ~test, "test": test}
        arrays = {f"x_{s}": images[at] for s, at in parts.items()}
        np.savez(name, **arrays, **{f"y_{s}": labels[at] for s, at in parts.items()})
    builds = {
        "early": "early.npz",
        "coarse": "early.npz --segments 4",
        "late": "late.npz",
        "fold1": "early.npz --split stratified --fold 1/2",
        "fold2": "early.npz --split stratified --fold 2/2",
    }
    for store, options in builds.items():
        cli("graphs", *options.split(), "--out", store, "--views", 1, "--workers", 0)
    rows = table(sweep("early", "runs", {"store": list(builds)}, SMALL, jobs=1))
    stores = [row["settings"]["store"] for row in rows]
    assert stores == ["early", "coarse", "late", "fold1, fold2"]


def scored(right, fold=None, first_file=0):
    """A run that gets these samples right."""
    run = type("Run", (), {"data": {"settings": {"fold": fold}}})
    names, zeros = [f"{fold}/{n}" for n in range(len(right))], np.zeros(len(right), int)
    logits = np.eye(2)[1 - np.array(right, int)]
    files = list(range(first_file, first_file + len(right)))
    return run, Outcome(Task(), ["a", "b"], logits, zeros, zeros + 1, names=names, files=files)


def first(count):
    return np.arange(100) < count


def test_two_runs_are_paired_on_their_samples():
    """The intervals of 80% and 86% overlap, but the second mends six errors and makes none."""
    found = may_be_chance([scored(first(80))], [scored(first(86))], "accuracy")
    assert found == (pytest.approx(2 / 2**6), "McNemar's exact test")


def test_other_samples_of_the_same_names_are_not_paired():
    groups = [scored(first(80))], [scored(first(86), first_file=100)]
    assert may_be_chance(*groups, "accuracy") == (None, None)


def test_a_gap_within_the_spread_of_seeds_may_be_chance():
    counts = [60, 80, 70], [65, 90, 85]
    p, test = may_be_chance(*([scored(first(n)) for n in ns] for ns in counts), "accuracy")
    assert p == pytest.approx(stats.ttest_ind(*counts, equal_var=False).pvalue)
    assert "Welch" in test


def test_folds_are_paired():
    counts = [60, 80, 70], [68, 90, 79]
    groups = ([scored(first(n), f"{at}/3") for at, n in enumerate(ns)] for ns in counts)
    expected = pytest.approx(stats.ttest_rel(*counts).pvalue), "paired t-test over folds"
    assert may_be_chance(*groups, "accuracy") == expected
