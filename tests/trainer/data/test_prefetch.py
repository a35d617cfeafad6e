import threading
from contextlib import nullcontext

import pytest
import torch

from hiergraph.trainer import ShardLoader
from hiergraph.trainer.data.prefetch import AHEAD, prefetched
from tests.support import wait_until


def pools():
    names = ("hiergraph-batches", "hiergraph-parts")
    return [thread for thread in threading.enumerate() if thread.name.startswith(names)]


def test_it_serves_the_loaders_batches_on_the_device(graph_store):
    plain, ahead = (ShardLoader(graph_store, batch_size=10, shuffle=True) for _ in "12")
    torch.testing.assert_close(
        [batch.to_dict() for batch in prefetched(ahead, "cpu")],
        [batch.to_dict() for batch in plain],
    )
    assert {batch.x.device.type for batch in prefetched(ahead, "meta")} == {"meta"}


def test_another_thread_stays_a_little_ahead():
    makers = []

    def numbers():
        for number in range(99):
            makers.append(threading.current_thread())
            yield number

    for _ in prefetched(numbers(), "cpu"):
        wait_until(lambda: len(makers) > AHEAD, 30)
        break
    assert len(makers) == AHEAD + 1
    assert threading.current_thread() not in makers


def test_a_break_or_an_error_ends_every_thread(graph_store):
    before = set(pools())
    for _ in prefetched(ShardLoader(graph_store, batch_size=2), "cpu"):
        assert len(set(pools()) - before) > 1
        break
    assert set(pools()) <= before

    def failing():
        yield next(iter(ShardLoader(graph_store)))
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        list(prefetched(failing(), "cpu"))
    assert set(pools()) <= before


def test_for_cuda_it_pins_on_that_thread_and_copies_without_blocking(monkeypatch):
    calls = []

    class Recorder:
        def pin_memory(self):
            calls.append(("pin", threading.current_thread().name.startswith("hiergraph")))
            return self

        def to(self, device, non_blocking):
            calls.append((str(device), non_blocking))
            return self

    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    list(prefetched([Recorder()], "cuda:1"))
    assert calls == [("pin", True), ("cuda:1", True)]
