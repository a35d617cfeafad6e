import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.generated import write_cifar
from tests.support import ROOT


def test_from_cifar_by_name_to_predictions(cli, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cifar(Path("data/raw/cifar-10-batches-bin"), "binary", each=12)
    cli("graphs", "cifar10", "--out", "store", "--features", "paper", "--limit", 40)
    described = cli("inspect", "store", "--verify", "--json")
    assert described["splits"] == {"train": 36, "val": 4, "test": 12}
    assert (described["classes"], len(described["digest"])) == (["blue", "green", "red"], 32)
    assert "--features rich" in cli(
        "train", "store", "--out", "run", "--columns", "rich", fails=True
    )

    cli("train", "store", "--out", "run", "--adj", "knn", "--depth", 2, "--batch-size", 6)
    scores = cli("evaluate", "run", "store", "--json")
    assert {"mean_class_accuracy", "macro_precision", "macro_f1", "parameters"} <= scores.keys()
    assert f"Accuracy {scores['accuracy']:.2%}" in cli("evaluate", "run", "store")
    (result,) = cli("predict", "run", pictures / "red" / "002.png", "--json")
    assert (Path(result["file"]).name, result["label"]) == ("002.png", "red")
    assert sum(result["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train {graphs} --out run --model dgcnn", "hgcic"),
        ("train {graphs} --out run --k 3", "--k does not apply"),
        ("train {graphs} --out run --adj ring", "--adj must be one of"),
        ("train {graphs} --out run --epochs 0", "--epochs must be at least 1"),
        ("train {graphs} --out run --set label_smoothing=2", "--set label_smoothing must be from"),
        ("train {graphs} --out run --device abacus", "--device abacus"),
        ("train {clouds} --out run --points 8 --k 9", "--k must be from 1 to 8"),
        ("train {clouds} --out run --batch-size 1", "--batch-size"),
        ("sweep {graphs} --out runs --vary segments=4,9", "--vary store="),
        ("predict {run} {clouds}", "takes images"),
        ("train typo --out run", "typo does not exist"),
        ("evaluate typo {graphs}", "typo is not a run"),
        ("evaluate {run} {clouds}", "takes graphs"),
        ("evaluate {run} {graphs} --split dev", "no samples in split 'dev'"),
        ("evaluate a.pth {graphs} --released", "--adj"),
        ("evaluate a.pth {graphs} --released --adj knn", "a.pth"),
        ("predict {run} typo.png", "typo.png does not exist"),
        ("report {run} --out run.json", ".html"),
        ("graphs cifar10 --out store --views 0", "--views"),
        ("points modelnet10 --out store --split random", "--split"),
        ("dgcnn-study {clouds} --out runs --experiments 512", "512:10"),
    ],
)
def test_a_mistake_names_its_fix(
    cli, graph_store, cloud_store, graph_run, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    places = {"graphs": graph_store, "clouds": cloud_store, "run": graph_run}
    assert message in cli(*(word.format(**places) for word in command.split()), fails=True)
    assert not list(tmp_path.iterdir())


def test_studies_print_their_tables_and_resume(cli, pictures, cloud_store, tmp_path):
    cli("graphs", pictures, "--out", tmp_path / "store", "--limit", 15, "--segments", 4)
    ablation = ("ablation", tmp_path / "store", "--out", tmp_path / "ablation", "--jobs", 1)
    study = (
        "dgcnn-study",
        cloud_store,
        "--out",
        tmp_path,
        "--experiments",
        "16:4,24:6",
        "--jobs",
        1,
        "--epochs",
        1,
    )
    for command, rows in ((ablation, 9), (study, 3)):
        table = cli(*command)
        assert len(table.splitlines()) == 2 + rows
        assert cli(*command) == table
    assert len(cli(*study, "--recipe", "paper", "--overwrite").splitlines()) == 5


def test_the_studys_figures_are_for_its_own_data(cli, meshes, tmp_path):
    cli("points", meshes, "--out", tmp_path / "store", "--split", "stratified", "--points", 16)
    options = "--experiments", "16:4", "--epochs", 1, "--jobs", 1
    assert "the study" not in cli("dgcnn-study", tmp_path / "store", "--out", tmp_path, *options)


def test_a_store_may_be_named_after_its_data_set(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert "train 10, val 10, test 10" in cli(
            "graphs", "digits", "--out", "digits", "--limit", 30
        )


def test_the_example_learns(graph_store, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", str(graph_store)])
    runpy.run_path(str(ROOT / "examples" / "stock_pyg_model.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.8


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("cli", {"numpy", "torch"}),
        ("pipeline.job.build, hiergraph.pipeline.images.encoder", {"torch"}),
    ],
)
def test_light_imports(module, unwanted):
    code = f"import sys, hiergraph.{module}; print(*sys.modules)"
    assert unwanted.isdisjoint(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
