import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

from hiergraph.pipeline import HiergraphError, build_graphs
from hiergraph.trainer import TrainSettings, evaluate, predict, train
from hiergraph.trainer.runs.training import Request
from tests.generated import COLOURS, picture
from tests.support import IN_PROCESS


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """A red block on noise, with masks of 0 and 255."""
    folder = tmp_path_factory.mktemp("scenes")
    for number in range(24):
        image = picture(number, COLOURS["red"], (40, 56))
        mask = np.uint8(255) * (image == COLOURS["red"]).all(2)
        for name, pixels in (("images", image), ("masks", mask)):
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("regions")
    store = build_graphs(scenes, folder / "store", options=IN_PROCESS)
    train(store, folder / "run", TrainSettings(epochs=4))
    return folder / "run", store


def test_scores_are_those_of_the_predicted_masks(trained, scenes, tmp_path):
    run, store = trained
    names = [name.rpartition("/")[2] for name in store.column("test", "name")]
    predict(run, [scenes / "images" / name for name in names], out=tmp_path)
    truth, painted = (
        np.ravel([Image.open(folder / name) for name in names])
        for folder in (scenes / "masks", tmp_path)
    )
    scores = evaluate(run, store)
    assert scores["mean_iou"] == pytest.approx(
        jaccard_score(truth // 255, painted, average="macro")
    )
    assert scores["accuracy"] == pytest.approx(np.mean(truth // 255 == painted))
    assert 0.9 < scores["mean_iou"] <= scores["ceiling_mean_iou"]


def test_predicted_masks_replace_only_their_own_kind(trained, scenes, tmp_path):
    run, image = trained[0], scenes / "images" / "0.png"
    for _ in range(2):
        assert predict(run, image, out=tmp_path)[0]["mask"] == str(tmp_path / "0.png")
    for out in (scenes / "images", scenes / "masks"):
        with pytest.raises(HiergraphError, match="left alone"):
            predict(run, image, out=out)
    with pytest.raises(HiergraphError, match="would both have the mask"):
        predict(run, [image, scenes / "masks" / "0.png"], out=tmp_path)
    with pytest.raises(HiergraphError, match="give --out"):
        predict(run, image)


def test_mixing_is_refused_before_anything_trains(trained):
    with pytest.raises(HiergraphError, match="one label for each sample"):
        Request.of({"augmentation": "mask+mix"}, trained[1])
