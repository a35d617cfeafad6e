"""Timing calls and commands."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from hiergraph.pipeline.sources import open_images

HIERGRAPH = Path(sys.executable).with_name("hiergraph")


@dataclass
class Usage:
    seconds: float
    gigabytes: float
    """The peak of the resident memory of the command and its children together."""
    output: str


def run(*command, env=None):
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.2):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    started = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = psutil.Popen(list(map(str, command)), env=env, **pipes)
    threading.Thread(target=watch).start()
    output, errors = process.communicate()
    done.set()
    if process.returncode:
        sys.exit(errors)
    return Usage(time.perf_counter() - started, peak / 1e9, output)


def seconds_each(function, items, repeats=3):
    """The best of several passes, after one call that loads any kernels."""
    function(items[0])
    passes = []
    for _ in range(repeats):
        started = time.perf_counter()
        for item in items:
            function(item)
        passes.append(time.perf_counter() - started)
    return min(passes) / len(items)


def row(what, ours, baseline, unit, target=""):
    """A table row. The ratio is ours over the baseline's."""
    figures = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (ours, baseline))
    return [what, *(f"{figure} {unit}" for figure in figures), f"{ours / baseline:.3g}", target]


def cifar_images(count):
    """The first training images, and their labels."""
    with tempfile.TemporaryDirectory() as scratch:
        samples = open_images("cifar10", Path(scratch), count).take(np.arange(count))
        return np.array(list(samples.contents())), samples.table["label"]


def cifar_store(out, *options):
    return run(
        HIERGRAPH, "graphs", "cifar10", "--out", out, "--features", "paper", "--views", 1, *options
    )
