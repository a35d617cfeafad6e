import json
from dataclasses import asdict

import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import Config, TrainSettings
from hiergraph.trainer.engine.presets import make_config
from tests import stock_models  # noqa: F401


def test_presets_lie_under_what_is_given(graph_store):
    config = make_config({"model": "hgcic-plus", "batch_size": "7", "width": "8"}, graph_store)
    assert (config.adj, config.epochs, config.optimizer) == ("spatial", 16, "muon")
    assert (config.batch_size, config.arguments["width"], config.arguments["layers"]) == (7, 8, 4)
    assert (config.arguments["features"], config.arguments["classes"]) == (195, 3)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("model", ["hgcic", "g4gcn", "hgcic-plus", "dgcnn", "pointnet"])
def test_a_config_outlasts_json_and_its_own_keys_make_it_again(request, model, recipe):
    store = request.getfixturevalue(
        "cloud_store" if model in ("dgcnn", "pointnet") else "graph_store"
    )
    config = make_config({"model": model, "recipe": recipe}, store)
    assert Config(**json.loads(json.dumps(asdict(config)))) == config
    fixed = ("features", "classes", "adj" if store.kind == "clouds" else "points")
    as_text = {key: str(value) for key, value in config.flat().items() if key not in fixed}
    assert make_config(as_text, store) == config


def test_a_small_store_gets_small_batches(graph_store):
    assert make_config({}, graph_store).batch_size == 8
    assert make_config({"recipe": "paper"}, graph_store).batch_size == 64


def test_clouds_default_to_what_the_store_holds(cloud_store):
    assert make_config({}, cloud_store).points == 256
    assert make_config({"points": 8}, cloud_store).arguments["k"] == 8


def test_an_argument_may_share_its_name_with_a_field(graph_store):
    config = make_config({"model": "untidy", "model.eps": "0.1", "recipe.eps": "0.2"}, graph_store)
    assert (config.arguments["eps"], config.eps) == (0.1, 0.2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"widht": "8"}, "no setting 'widht'.*weight_decay, width"),
        ({"width": "wide"}, "width takes int"),
        ({"epochs": "2.5"}, "epochs takes int"),
        ({"lr": "nan"}, "--lr must be"),
        ({"optimizer": "lion"}, "'muon', 'adamw'"),
        ({"betas": "0.9"}, "betas takes"),
        ({"classes": "5"}, "classes is chosen when a store is built"),
        ({"points": "5"}, "--points does not apply"),
        ({"class_weights": "1,2"}, "blue, green, red"),
        ({"select_by": "val_mean_iou"}, "must be one of val_accuracy"),
        ({"model": "untidy", "eps": "0.1"}, "model.eps or recipe.eps"),
        ({"model": "gat9"}, "--plugin"),
    ],
)
def test_a_wrong_setting_names_the_right_ones(graph_store, given, message):
    with pytest.raises(HiergraphError, match=message):
        make_config(given, graph_store)


def test_a_setting_is_given_once():
    with pytest.raises(HiergraphError, match="lr is given twice"):
        TrainSettings(lr=0.1, set={"lr": 0.2}).given()
