import json
import os
import shutil

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import softmax
from scipy.stats import binomtest
from skimage.data import chelsea
from sklearn import metrics

from hiergraph.pipeline import HiergraphError, PointSettings, Store, build_graphs, build_points
from hiergraph.trainer import Run, evaluate, predict
from hiergraph.trainer.engine.metrics import score
from hiergraph.trainer.runs.evaluation import apply_run
from tests.generated import COLOURS, picture, write_pictures
from tests.support import IN_PROCESS, ROOT


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_metrics_are_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    ours = score(labels, predicted, list("abcd"))
    precision, _, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average="macro", zero_division=0
    )
    assert (ours["macro_precision"], ours["macro_f1"]) == pytest.approx((precision, f1))
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert ours["mean_class_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    assert (
        ours["confusion_matrix"]
        == metrics.confusion_matrix(labels, predicted, labels=range(4)).tolist()
    )
    interval = binomtest(sum(labels == predicted), len(pairs)).proportion_ci(method="wilson")
    assert ours["accuracy_interval"] == pytest.approx(interval, abs=1e-9)


def test_training_shapes_are_never_scored_as_test(cloud_run, meshes, tmp_path):
    resaved = shutil.copytree(meshes, tmp_path / "resaved")
    for path in resaved.rglob("*.off"):
        path.write_text(path.read_text() + "\n")
    for number, source in enumerate((meshes, resaved)):
        pooled = build_points(
            source, tmp_path / str(number), PointSettings(64), IN_PROCESS, "stratified"
        )
        with pytest.raises(
            HiergraphError, match=r"of the 12 test samples .* were used in training"
        ):
            evaluate(cloud_run, pooled)


def test_classes_are_matched_by_name(graph_run, tmp_path):
    source = write_pictures(tmp_path / "new", 14, seed=1)
    shutil.rmtree(source / "blue")
    result = evaluate(graph_run, build_graphs(source, tmp_path / "subset", options=IN_PROCESS))
    assert (result["accuracy"], result["per_class"]["blue"]["samples"]) == (1, 0)
    (source / "red").rename(source / "pink")
    with pytest.raises(HiergraphError, match="does not know: pink"):
        evaluate(graph_run, build_graphs(source, tmp_path / "other", options=IN_PROCESS))


@pytest.mark.parametrize("fault", ["missing", "cut", "flipped", "another run's", "newer"])
def test_bad_weights_are_never_a_random_model(graph_run, cloud_run, graph_store, tmp_path, fault):
    run = shutil.copytree(graph_run, tmp_path / "run")
    weights, card = run / "best.safetensors", json.loads((run / "run.json").read_text())
    content = weights.read_bytes()
    {
        "missing": weights.unlink,
        "cut": lambda: os.truncate(weights, len(content) - 9),
        "flipped": lambda: weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1])),
        "another run's": lambda: shutil.copy(cloud_run / weights.name, weights),
        "newer": lambda: (run / "run.json").write_text(json.dumps(card | {"format_version": 2})),
    }[fault]()
    with pytest.raises(HiergraphError, match="Upgrade" if fault == "newer" else weights.name):
        evaluate(run, graph_store)


@pytest.mark.parametrize(("kind", "source"), [("graph", "pictures"), ("cloud", "meshes")])
def test_predict_repeats_the_stores_preprocessing(request, kind, source):
    run, store, folder = map(request.getfixturevalue, (f"{kind}_run", f"{kind}_store", source))
    results = predict(run, [folder / name for name in store.column("test", "name")])
    expected = softmax(apply_run(Run(run), store, "test").logits, axis=1)
    np.testing.assert_allclose(
        [list(r["probabilities"].values()) for r in results], expected, atol=1e-5
    )


def test_predict_resizes_as_the_store_did(graph_run, tmp_path):
    large = Image.fromarray(picture(5, COLOURS["green"], (90, 120)))
    large.save(tmp_path / "large.TIFF")
    large.resize((32, 32), Image.Resampling.BICUBIC).save(tmp_path / "small.png")
    first, second = predict(graph_run, [tmp_path])
    assert first["probabilities"] == pytest.approx(second["probabilities"], abs=1e-6)
    assert first["label"] == "green"


def test_a_mesh_gives_one_answer_under_any_name(cloud_run, meshes, tmp_path):
    original = meshes / "cone" / "test" / "cone_0012.off"
    trimesh.load(original, process=False).export(tmp_path / "other.obj")
    first, second = predict(cloud_run, [original, tmp_path])
    assert first["probabilities"] == pytest.approx(second["probabilities"], abs=1e-4)


def test_predict_lists_every_unreadable_file(graph_run, tmp_path):
    for name in ("a.png", "b.jpg"):
        (tmp_path / name).write_text("not a picture")
    with pytest.raises(HiergraphError, match=r"(?s)a\.png.*b\.jpg"):
        predict(graph_run, [tmp_path])


@pytest.mark.parametrize("kind", ["graphs", "clouds"])
def test_format_1_still_opens(kind):
    folder = ROOT / "tests" / "fixtures" / "format-1"
    store, run = Store(folder / f"{kind}.zarr"), Run(folder / f"{kind}-run")
    assert (store.damaged_parts(), store.digest) == ([], run.card["store"]["digest"])
    outcome = apply_run(run, store, "val")
    loss = -np.log(
        softmax(outcome.logits, axis=1)[range(len(outcome.labels)), outcome.labels]
    ).mean()
    assert loss == pytest.approx(run.history()[run.card["best_epoch"] - 1]["val_loss"], rel=1e-3)


@pytest.mark.parametrize("name", ["hgcic-cifar10", "hgcic-plus-cifar10"])
def test_shipped_image_models_take_a_cat_for_an_animal(name, tmp_path):
    Image.fromarray(chelsea()).save(tmp_path / "photo.jpg")
    (result,) = predict(name, [tmp_path])
    vehicles = ("airplane", "automobile", "ship", "truck")
    assert sum(result["probabilities"][vehicle] for vehicle in vehicles) < 0.15


@pytest.mark.parametrize("name", ["hgcic-cifar10", "hgcic-plus-cifar10"])
def test_shipped_image_models_mostly_agree_with_the_authors(name, reference, tmp_path):
    for number, image in enumerate(reference["images"][:64]):
        Image.fromarray(image).save(tmp_path / f"{number:03d}.png")
    labels = [Run(name).classes.index(result["label"]) for result in predict(name, [tmp_path])]
    assert np.mean(labels == reference["logits_hierarchy"].argmax(1)) > 0.5


def test_the_shipped_shape_model_knows_a_chair(tmp_path):
    def block(size, centre):
        return trimesh.creation.box(size).apply_translation(centre)

    legs = [block((1, 1, 9), (x, y, 4.5)) for x in (-4, 4) for y in (-4, 4)]
    chair = [*legs, block((9, 9, 1), (0, 0, 9)), block((9, 1, 9), (0, 4, 14))]
    trimesh.util.concatenate(chair).export(tmp_path / "mesh.stl")
    (result,) = predict("dgcnn-modelnet10", [tmp_path])
    assert result["label"] == "chair"
