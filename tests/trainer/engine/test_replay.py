"""What recording a step as a CUDA graph needs of it, checked on the CPU."""

import pytest
import torch

from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.loop import learn_from
from hiergraph.trainer.engine.ranks import Ranks
from hiergraph.trainer.nn import batch_norm, gated, hgcic_plus, neighbours, shortcuts
from hiergraph.trainer.runs.training import Request
from tests.launches import WAITS, Launches


@pytest.mark.parametrize(
    "given",
    [
        {"model": "hgcic", "augmentation": "drop+jitter+mask+cut+mix"},
        {"model": "hgcic-plus", "dropout": 0.1},
        {"model": "g4gcn", "recipe": "paper"},
        {"model": "dgcnn", "points": 16, "k": 3, "augmentation": "stretch+mirror+shift+drop+mix"},
        {"model": "dgcnn", "points": 16, "k": 3, "recipe": "paper"},
        {"model": "pointnet", "points": 16},
    ],
)
def test_steps_of_one_shape_launch_the_same_at_any_rate(
    graph_store, cloud_store, monkeypatch, given
):
    for module in (batch_norm, gated, hgcic_plus, neighbours, shortcuts):
        monkeypatch.setattr(module, "can_fuse", lambda _: False)
    store = cloud_store if "points" in given else graph_store
    request = Request.of(given | {"batch_size": 4, "precision": "float32"}, store)
    learner = Learner(request.config, store, request.card["data"], torch.device("cpu"), Ranks())
    learner.replays, learner.training.pad = True, store.kind == "graphs"
    batches = list(learner.training)
    usual = [b for b in batches if b.num_graphs == batches[-1].num_graphs]
    usual = [b for b in usual if learner.training.is_usual(b)][:3]
    launches = []
    for batch, rate in zip(usual, (1e-3, 2e-3, 3e-3), strict=True):
        learner.set_rate(rate)
        with Launches() as step:
            learn_from(learner, learner.model, batch)
        launches.append(step.seen)
    _, second, third = launches  # the first makes the optimisers' state
    assert len(second) > 100
    assert second == third
    assert not step.named(*WAITS, "lift_fresh")  # that one copies from the host
