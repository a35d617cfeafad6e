import csv
import json
import os
import shutil

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.special import softmax
from skimage.data import chelsea

from hiergraph.pipeline import (
    GraphSettings,
    HiergraphError,
    PointSettings,
    Store,
    build_graphs,
    build_points,
)
from hiergraph.trainer import Run, ShardLoader, ToHierarchy, TrainSettings, evaluate, predict, train
from hiergraph.trainer.runs.evaluation import apply_run
from tests.generated import COLOURS, picture, solid, write_pictures
from tests.support import IN_PROCESS, ROOT


def test_unrelated_shapes_may_share_names(cloud_run, meshes, tmp_path):
    others = shutil.copytree(meshes, tmp_path / "others")
    for number, path in enumerate(sorted(others.rglob("*.off"))):
        solid(path.parts[-3], 100 + number).export(path)
    pooled = build_points(others, tmp_path / "store", PointSettings(64), IN_PROCESS, "stratified")
    assert evaluate(cloud_run, pooled)["samples"] == 12


def test_training_images_are_known_in_any_format(graph_run, pictures, tmp_path):
    for number, path in enumerate(sorted(pictures.rglob("*.png"), reverse=True)):
        (folder := tmp_path / "resaved" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(folder / f"{number:03d}.bmp")
    store = build_graphs(tmp_path / "resaved", tmp_path / "store", options=IN_PROCESS)
    with pytest.raises(HiergraphError, match="were used in training"):
        evaluate(graph_run, store)


def test_a_store_of_another_size_is_refused_with_a_command(graph_run, pictures, tmp_path, cli):
    store = build_graphs(pictures, tmp_path / "large", GraphSettings(size=48, views=1), IN_PROCESS)
    with pytest.raises(HiergraphError, match="48 x 48, not 32 x 32"):
        Run(graph_run).loader(store, "test")
    message = cli("evaluate", graph_run, store, fails=True)
    assert (
        "48 x 48" in cli("evaluate", graph_run, store, "--allow-mismatch", "--json")["mismatch"][0]
    )
    assert "MISMATCH" in cli("evaluate", graph_run, store, "--allow-mismatch")

    places = {"SOURCE": pictures, "NEW.zarr": tmp_path / "new"}
    cli(*(places.get(word, word) for word in message.split("`")[1].split()[1:]))
    assert "mismatch" not in evaluate(graph_run, tmp_path / "new")


def test_a_store_that_was_rebuilt_from_other_data_is_refused(tmp_path):
    def build(seed, views):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        source = write_pictures(tmp_path / str(seed), 10, seed)
        return build_graphs(source, tmp_path / "store", GraphSettings(views=views), IN_PROCESS)

    train(build(1, 1), tmp_path / "run", TrainSettings(epochs=1, depth=0))
    assert "mismatch" not in evaluate(tmp_path / "run", build(1, 2))
    with pytest.raises(HiergraphError, match="rebuilt from other data"):
        evaluate(tmp_path / "run", build(2, 1))


def test_python_gives_what_predict_gives(graph_run, tmp_path):
    image, run = Image.fromarray(picture(5, COLOURS["green"], (90, 120))), Run(graph_run)
    image.getexif()[0x0112] = 6  # turned a quarter
    image.save(path := tmp_path / "turned.png", exif=image.getexif())
    (result,) = predict(graph_run, str(path))
    upright = np.rot90(np.asarray(image), -1)
    for sample in (path, str(path), Image.open(path), upright, upright.transpose(2, 0, 1)):
        probabilities = run.model(run.transform(sample))[0].softmax(0).tolist()
        assert probabilities == pytest.approx(list(result["probabilities"].values()), abs=1e-6)
    with pytest.raises(HiergraphError, match=r"run\.transform"):
        run.model(ToHierarchy()(image))


def test_each_samples_prediction_and_embedding(graph_run, graph_store, tmp_path, cli):
    cli("evaluate", graph_run, graph_store, "--predictions", tmp_path / "each.csv")
    cli("embed", graph_run, graph_store, "--out", tmp_path / "each.npz")
    rows = list(csv.DictReader((tmp_path / "each.csv").read_text("utf-8-sig").splitlines()))
    arrays, classes = np.load(tmp_path / "each.npz"), graph_store.classes
    assert [row["name"] for row in rows] == graph_store.column("test", "name").tolist()
    assert [row["name"] for row in rows] == arrays["names"].tolist()
    assert [row["label"] for row in rows] == [classes[label] for label in arrays["labels"]]
    assert all(row["name"].startswith(row["label"]) for row in rows)
    from_head = Run(graph_run).model.head(torch.from_numpy(arrays["embeddings"])).softmax(1)
    written = [[float(row[f"p_{name}"]) for name in classes] for row in rows]
    np.testing.assert_allclose(written, from_head.detach(), atol=1e-5)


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
    subset, run = build_graphs(source, tmp_path / "subset", options=IN_PROCESS), Run(graph_run)
    (batch,) = run.loader(tmp_path / "subset", "test")
    assert run.model(batch).argmax(1).tolist() == batch.y.tolist() == [1, 1, 2, 2]
    with pytest.raises(HiergraphError, match=r"scaling.*run\.loader"):
        run.model(next(iter(ShardLoader(subset, "test"))))
    result = evaluate(graph_run, subset)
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
        "newer": lambda: (run / "run.json").write_text(json.dumps(card | {"format_version": 3})),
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


@pytest.mark.parametrize(
    ("name", "kinds"), [("hgcic-cifar10", 2), ("hgcic-plus-cifar10", 2), ("dgcnn-modelnet10", 3)]
)
def test_shipped_models_know_their_samples_by_file_by_content_and_shapes_by_name(name, kinds):
    run = Run(name)
    assert round(len(run.seen()["train"]) / run.history()[0]["train_samples"]) == kinds


def test_the_shipped_shape_model_knows_a_chair(tmp_path):
    def block(size, centre):
        return trimesh.creation.box(size).apply_translation(centre)

    legs = [block((1, 1, 9), (x, y, 4.5)) for x in (-4, 4) for y in (-4, 4)]
    chair = [*legs, block((9, 9, 1), (0, 0, 9)), block((9, 1, 9), (0, 4, 14))]
    trimesh.util.concatenate(chair).export(tmp_path / "mesh.stl")
    (result,) = predict("dgcnn-modelnet10", [tmp_path])
    assert result["label"] == "chair"
