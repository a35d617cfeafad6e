import pytest
import torch

from hiergraph.trainer.engine import loop
from hiergraph.trainer.engine.devices import choose_device, repeatable
from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.presets import make_config
from hiergraph.trainer.engine.ranks import Ranks
from tests.launches import WAITS, Launches


def test_a_gpu_that_runs_no_kernel_is_passed_over(monkeypatch, capsys):
    if torch.cuda.is_available() or torch.mps.is_available():
        pytest.skip("there is a real GPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto") == torch.device("cpu")
    assert "Using the CPU: cuda:0 cannot run a kernel" in capsys.readouterr().err


def test_repeatable_runs_leave_torch_as_it_was():
    with repeatable(True):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_loop_waits_once_in_many_steps(graph_store):
    from tests import stock_models  # noqa: F401

    config = make_config({"model": "tempered", "batch_size": 8, "epochs": 1}, graph_store)
    learner = Learner(config, graph_store, graph_store.manifest, torch.device("cpu"), Ranks())
    counts = []
    with Launches() as launches:
        next(loop.fit(learner, lambda: counts.append(len(launches.named(*WAITS)))))
    assert len(counts) == 9
    assert counts[-1] - counts[2] == 0
