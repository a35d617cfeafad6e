import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.pipeline import GraphSettings, HiergraphError
from hiergraph.pipeline.images import backbone
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.stored import expand
from tests.generated import picture
from tests.pipeline.images.helpers import fitted, packed, write

transformers = pytest.importorskip("transformers")
TOKENS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
TINY = {
    "vit": {**TOKENS, "intermediate_size": 8},
    "dinov2_with_registers": TOKENS,
    "resnet": {"embedding_size": 4, "hidden_sizes": [4, 4, 8], "depths": [1, 1, 1]},
}


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    backbone._load.cache_clear()


def save_model(folder, kind="vit", seed=0):
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **TINY[kind])
    )
    model.save_pretrained(folder)
    return model.eval()


def means(features, tree):
    """Stretch a width x rows x columns map over the image, and average it in each region."""
    shape = tree.superpixels.shape
    full = torch.nn.functional.interpolate(features[None], shape, mode="bilinear")[0].numpy()
    return [full[:, tree.mask(region)].mean(1) for region in range(len(tree.parent))]


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 20))
def test_region_means_are_those_of_the_stretched_map(seed, rows, columns):
    tree = GraphEncoder(GraphSettings(6, "basic")).encode(picture(seed, shape=(12, 17))).tree
    features = np.random.default_rng(seed).normal(size=(rows, columns, 3)).astype(np.float32)
    expected = means(torch.from_numpy(features).permute(2, 0, 1), tree)
    np.testing.assert_allclose(backbone.region_means(features, tree), expected, atol=1e-5)


@pytest.mark.parametrize("kind", TINY)
def test_columns_are_the_models_last_map_pooled(tmp_path, kind):
    model = save_model(tmp_path / "model", kind)
    statistics = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(statistics))
    image = picture(0, shape=(160, 224))
    paths = write(tmp_path, [image])
    encoder = fitted(paths, features=f"basic+hf:{tmp_path / 'model'}")
    pixels = (torch.from_numpy(image).permute(2, 0, 1)[None] / 255 - 0.5) / 0.25
    with torch.no_grad():
        options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
        (last,) = model(pixels, **options).last_hidden_state
    features = last if kind == "resnet" else last[-140:].T.reshape(8, 10, 14)
    expected = means(features, encoder.encode(image).tree)
    x = expand(*packed(encoder, paths))["x"]
    np.testing.assert_allclose(x[:, 5:], expected, rtol=2e-3, atol=1e-4)


def test_images_go_through_in_batches_and_come_back_in_order(tmp_path):
    save_model(tmp_path / "model")
    paths = write(tmp_path, [picture(n, shape=(32, 32 + 16 * (n % 2))) for n in range(6)])
    encoder = fitted(paths, features=f"hf:{tmp_path / 'model'}")
    (found,) = encoder.backbones
    batches = []
    model = backbone._load(found.name, found.revision, found.folder)._model
    model.register_forward_hook(lambda _, __, out: batches.append(len(out.last_hidden_state)))
    arrays, manifest = packed(encoder, paths)
    assert batches == [3, 3]
    alone = [expand(*packed(GraphEncoder.like(manifest), [path]))["x"] for path in paths]
    np.testing.assert_allclose(expand(arrays, manifest)["x"], np.vstack(alone), 2e-3, 1e-4)
    assert len(manifest["columns"]) == 8


def test_a_changed_folder_is_noticed(tmp_path):
    save_model(tmp_path / "model")
    paths = write(tmp_path, [picture(0)])
    first = fitted(paths, features=f"hf:{tmp_path / 'model'}")
    _, manifest = packed(first, paths)
    save_model(tmp_path / "model", seed=1)
    assert fitted(paths, features=first.settings.features).identity() != first.identity()
    backbone._load.cache_clear()
    with pytest.raises(HiergraphError, match="has changed"):
        packed(GraphEncoder.like(manifest), paths)


def test_a_run_keeps_its_revision_when_the_hub_moves_on(tmp_path, monkeypatch):
    commits = ["a1"]

    def snapshot_download(name, revision, allow_patterns):
        return tmp_path / (revision or commits[-1])

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    save_model(tmp_path / "a1")
    save_model(tmp_path / "b2", seed=1)
    paths = write(tmp_path, [picture(0)])
    arrays, manifest = packed(fitted(paths, features="hf:lab/model"), paths)
    assert manifest["backbones"][0]["revision"] == "a1"
    commits.append("b2")
    backbone._load.cache_clear()
    np.testing.assert_equal(packed(GraphEncoder.like(manifest), paths)[0], arrays)


@pytest.mark.parametrize("fault", ["pickle", "remote code", "other weights"])
def test_only_safe_and_whole_models_load(tmp_path, fault):
    folder = tmp_path / "model"
    model = save_model(folder)
    if fault == "pickle":
        (folder / "model.safetensors").unlink()
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    elif fault == "remote code":
        (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
        (folder / "config.json").write_text(json.dumps(config))
    else:
        save_model(tmp_path / "other", "resnet")
        shutil.copy(tmp_path / "other" / "model.safetensors", folder)
    with pytest.raises(HiergraphError, match="as a backbone"):
        GraphEncoder(GraphSettings(features=f"rich+hf:{folder}"))
    assert not (tmp_path / "ran").exists()
