"""Helpers that several test files share."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch

from hiergraph.pipeline import JobOptions
from hiergraph.trainer import train
from hiergraph.trainer.engine import loop
from hiergraph.trainer.engine.schedule import learning_rate

ROOT = Path(__file__).parents[1]
IN_PROCESS = JobOptions(workers=0)
HIERGRAPH = (sys.executable, "-m", "hiergraph.cli")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


@contextmanager
def running(*command, **options):
    """A process that is killed, with its children, on the way out."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), **quiet, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in (*process.children(recursive=True), process):
                member.kill()
        process.wait()


def file_times(folder):
    """When each of a store's shards was written."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/*/c/**/0") if path.is_file()}


def train_until_second_epoch(store, out, settings, **options):
    """Leave a run as Ctrl-C halfway through its second epoch would."""

    def interrupt(config, epochs_done, history):
        if epochs_done >= 1.5:
            raise KeyboardInterrupt
        return learning_rate(config, epochs_done, history)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "learning_rate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(store, out, settings, **options)


def files_in(folder):
    """Each file's content by its path, to show that nothing has changed."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_near(actual, expected, tolerance=1e-3):
    """Each tensor is within `tolerance` of its size. Float32 makes small entries noisy."""
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        assert (got.double() - wanted).norm() <= tolerance * wanted.double().norm() + 1e-4


def randomise_norms(model):
    """Untrained norms are the identity, which would hide a mistake in their scale or shift."""
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm | torch.nn.BatchNorm1d):
            for parameter in module.parameters():
                torch.nn.init.normal_(parameter)
    return model
