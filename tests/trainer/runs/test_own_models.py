from copy import deepcopy
from enum import Enum

import numpy as np
import pytest
import torch
from torch_geometric.nn import MessagePassing, global_mean_pool

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.user_code import code_digest
from hiergraph.trainer import Run, TrainSettings, embed, evaluate, predict, register_model, train
from tests.stock_models import Tempered
from tests.support import train_until_second_epoch


def test_a_stock_model_trains_resumes_and_embeds_unchanged(graph_store, tmp_path):
    settings = TrainSettings("untidy", epochs=4, batch_size=8)
    train(graph_store, tmp_path / "whole", settings)
    train_until_second_epoch(graph_store, tmp_path / "broken", settings)
    train(graph_store, tmp_path / "broken", settings)
    whole, resumed = (Run(tmp_path / name).model for name in ("whole", "broken"))
    assert torch.equal(whole.twice.weight, resumed.again.weight)
    assert evaluate(tmp_path / "whole", graph_store)["accuracy"] > 0.9

    embeddings = torch.from_numpy(embed(tmp_path / "whole", graph_store)["embeddings"])
    logits = torch.cat([whole(batch) for batch in Run(tmp_path / "whole").loader(graph_store)])
    torch.testing.assert_close(whole.classifier(embeddings), logits)


def test_scores_come_from_forward(graph_store, tmp_path):
    train(graph_store, tmp_path, TrainSettings("tempered", epochs=4, batch_size=8))
    assert evaluate(tmp_path, graph_store)["accuracy"] > 0.9
    (batch,) = Run(tmp_path).loader(graph_store, "val")
    expected = Run(tmp_path).model.embed(batch)
    np.testing.assert_allclose(embed(tmp_path, graph_store, "val")["embeddings"], expected)


def test_a_model_may_go_back_to_the_pixels(graph_store, pictures, tmp_path):
    @register_model("painter", presets={"fast": {"pixels": True, "lr": 0.05}})
    class Painter(torch.nn.Linear):
        def __init__(self, classes):
            super().__init__(3, classes)

        def forward(self, batch):
            return super().forward(
                global_mean_pool(batch.image / 32, batch.batch[batch.superpixels])
            )

    train(graph_store, tmp_path, TrainSettings("painter", batch_size=8))
    assert predict(tmp_path, pictures / "red" / "002.png")[0]["label"] == "red"


def test_wrong_logits_name_the_model(graph_store, tmp_path):
    with pytest.raises(HiergraphError, match=r"'unpooled' returned \(\d+, 3\).*sample.*\(36, 3\)"):
        train(graph_store, tmp_path, TrainSettings("unpooled", batch_size=64))


def test_a_run_does_not_resume_with_changed_code(graph_store, tmp_path):
    def register(gain):
        @register_model("changing")
        class Changing(Tempered):
            def forward(self, batch):
                return gain * super().forward(batch)

    settings = TrainSettings("changing", epochs=2)
    register(1)
    train_until_second_epoch(graph_store, tmp_path, settings)
    register(2)
    with pytest.raises(HiergraphError, match="the code of the model 'changing' was"):
        train(graph_store, tmp_path, settings)
    register(1)
    train(graph_store, tmp_path, settings)
    assert len(Run(tmp_path).history()) == 2

    register(-1)
    with pytest.raises(HiergraphError, match=r"'changing' has changed.*--allow-mismatch"):
        evaluate(tmp_path, graph_store)
    assert "'changing' has" in evaluate(tmp_path, graph_store, allow_mismatch=True)["mismatch"][0]


class Pooling(Enum):
    MEAN, MAX = "mean", "max"


def test_a_constructor_gets_its_declared_types_and_its_kwargs(graph_store, tmp_path):
    class Base(torch.nn.Linear):
        def __init__(self, features, classes, bias=True):
            super().__init__(features, classes, bias)

        def forward(self, batch):
            return super().forward(global_mean_pool(batch.x, batch.batch))

    @register_model("derived")
    class Derived(Base):
        def __init__(self, how=Pooling.MEAN, acts: "tuple[str, ...]" = (), p: "float" = 1, **rest):
            super().__init__(**rest)
            self.given = how, acts, p

    given = {"how": "max", "acts": "relu,gelu", "p": "0.5", "model.bias": "false"}
    train(graph_store, tmp_path, TrainSettings("derived", epochs=1, set=given))
    assert Run(tmp_path).model.given == (Pooling.MAX, ("relu", "gelu"), 0.5)
    assert Run(tmp_path).model.bias is None


def test_a_digest_outlasts_pygs_rewriting_of_a_layer():
    class Layer(MessagePassing):
        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=x)

    before = code_digest(Layer)
    deepcopy(Layer())
    assert code_digest(Layer) == before
