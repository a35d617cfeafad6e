"""python -m benchmarks.segments FOLDER plots accuracy and cost against the size of the graphs."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hiergraph.cli.output import print_table
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs
from hiergraph.trainer import Run, ShardLoader, TrainSettings, evaluate, train
from hiergraph.trainer.viz.figures.layout import styled

SEGMENTS = (10, 20, 50, 100)
IMAGES = 10_000
BUDGET = TrainSettings(epochs=2, depth=3)


def measure(segments, folder):
    """Mean vertices, test accuracy with its interval, and core-seconds of training."""
    settings, run = GraphSettings(segments, views=1), folder / f"run-{segments}"
    store = build_graphs("cifar10", folder / f"{segments}.zarr", settings, JobOptions(IMAGES))
    train(store, run, BUDGET)
    scores = evaluate(run, store)
    vertices = sum(batch.num_nodes for batch in ShardLoader(store, "val")) / store.splits["val"]
    seconds = sum(row["train_cpu_seconds"] for row in Run(run).history())
    return vertices, *(100 * np.array([scores["accuracy"], *scores["accuracy_interval"]])), seconds


def plot(results, out):
    vertices, accuracy, low, high, seconds = np.transpose(results)
    figure = Figure(figsize=(7, 2.6))
    left, right = figure.subplots(1, 2, sharex=True)
    left.errorbar(vertices, accuracy, [accuracy - low, high - accuracy], marker="o", capsize=3)
    right.plot(vertices, seconds, marker="o")
    left.set(xlabel="mean vertices", ylabel="test accuracy, %")
    right.set(xlabel="mean vertices", ylabel="training, core-seconds", ylim=0, xlim=0)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    results = [measure(segments, folder) for segments in SEGMENTS]
    with styled():
        plot(results, folder / "segments.png")
    rows = [[str(n), *(f"{v:.1f}" for v in row)] for n, row in zip(SEGMENTS, results, strict=True)]
    print_table([["segments", "vertices", "test %", "from", "to", "core-seconds"], *rows])
