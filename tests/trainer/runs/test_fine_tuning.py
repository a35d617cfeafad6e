import shutil

import pytest
import torch

from hiergraph.pipeline import GraphSettings, HiergraphError, build_graphs
from hiergraph.trainer import Run, TrainSettings, evaluate, train
from tests.generated import write_pictures
from tests.support import IN_PROCESS


@pytest.mark.parametrize("change", ["none", "renamed", "removed"])
def test_all_is_inherited_but_the_head_for_other_classes(graph_run, tmp_path, change):
    source = write_pictures(tmp_path / "source", 10, seed=1)
    if change != "none":
        (source / "red").rename((source if change == "renamed" else tmp_path) / "rose")
    store = build_graphs(source, tmp_path / "store", options=IN_PROCESS)
    train(store, tmp_path / "run", TrainSettings(init=graph_run, epochs=1, lr=0))
    run, parent = Run(tmp_path / "run"), Run(graph_run)
    ours, theirs = run.model.state_dict(), parent.model.state_dict()
    new = [name for name in ours if not torch.equal(ours[name], theirs[name])]
    assert new == ([] if change == "none" else ["head.3.weight", "head.3.bias"])
    assert run.scaling == parent.scaling
    assert run.data["scaling"] != store.manifest["scaling"]
    kept = run.history()[0]["val_accuracy"]
    assert evaluate(run, store, "val")["accuracy"] == pytest.approx(kept)


def test_what_the_parent_saw_is_still_a_leak(graph_run, graph_store, pictures, tmp_path):
    write_pictures(tmp_path / "source" / "train", 10, seed=1)
    seen = graph_store.column("train", "name")[0]
    (test := tmp_path / "source" / "test" / seen).parent.mkdir(parents=True)
    shutil.copy(pictures / seen, test)
    store = build_graphs(tmp_path / "source", tmp_path / "store", options=IN_PROCESS)
    train(store, tmp_path / "run", TrainSettings(init=graph_run, epochs=1))
    with pytest.raises(HiergraphError, match="1 of the 1 test samples"):
        evaluate(tmp_path / "run", store)


def test_a_store_without_the_parents_columns_must_be_rebuilt(graph_run, pictures, tmp_path):
    settings = GraphSettings(features="paper", views=1)
    store = build_graphs(pictures, tmp_path / "store", settings, IN_PROCESS)
    with pytest.raises(HiergraphError, match="Rebuild it with `--features rich`"):
        train(store, tmp_path / "run", TrainSettings(init=graph_run))


@pytest.mark.parametrize(
    ("changes", "message"), [({"model": "g4gcn"}, "is a hgcic"), ({"width": 8}, "keep the model's")]
)
def test_another_network_is_refused(graph_run, graph_store, tmp_path, changes, message):
    with pytest.raises(HiergraphError, match=message):
        train(graph_store, tmp_path, TrainSettings(init=graph_run, set=changes))


def test_a_run_never_replaces_the_one_that_it_starts_from(graph_run, graph_store, tmp_path):
    run = shutil.copytree(graph_run, tmp_path / "run")
    with pytest.raises(HiergraphError, match="is the run of --init"):
        train(graph_store, run, TrainSettings(init=run, epochs=1), overwrite=True)
