"""`hiergraph train` at its default settings, beside the same network written with PyG.

Both run on the GPU if there is one. It needs more samples to time, and its memory is not measured.
"""

import json
import sys

import torch

from benchmarks.measure import HIERGRAPH, cifar_store, row, run
from hiergraph.trainer import Run

ON_GPU = torch.cuda.is_available()
GPU_IMAGES, GPU_SHAPES, GPU_STEPS = 7110, 2000, 40
LARGE_CLOUD = """
import torch
from torch_geometric.data import Data
from hiergraph.trainer import DGCNN
with torch.no_grad():
    DGCNN().eval()(Data(pos=torch.randn(50_000, 3)))
"""


def hgcic(scratch):
    for adj, images, steps, target in (
        ("hierarchy", 5688, 15, 3),
        ("knn", 1422, 4, 4),
        ("complete", 568, 1, 5),
    ):
        limit = GPU_IMAGES if ON_GPU else images
        cifar_store(scratch / str(limit), "--limit", limit)
        yield from compare(adj, scratch / str(limit), ("--adj", adj), steps, target, scratch)


def dgcnn(scratch):
    store, limit = scratch / "store", GPU_SHAPES if ON_GPU else 140
    run(HIERGRAPH, "points", "modelnet10", "--out", store, "--limit", limit, "--split", "official")
    for points, k, target in ((512, 10, 4), (1024, 20, 5)):
        options = ("--points", points, "--k", k)
        yield from compare(f"{points} points", store, options, 1, target, scratch)
    if not ON_GPU:
        large = ("--points", 2048, "--batch-size", 65, "--epochs", 1)
        peak = run(HIERGRAPH, "train", store, "--out", scratch / "large", *large).gigabytes
        yield row("2,048 points in batches of 65, peak memory; the limit", peak, 8, "GB", "< 1")


def large_cloud(scratch):
    usage = run(sys.executable, "-c", LARGE_CLOUD)
    yield row("DGCNN on 50,000 points, peak memory; the limit", usage.gigabytes, 2, "GB", "< 1")


def compare(name, store, options, steps, target, scratch):
    """Our figures are the second epoch's, loading included: the first also loads the kernels."""

    def train(precision):
        folder, budget = scratch / f"{name}-{precision}", ("--epochs", 2, "--precision", precision)
        usage = run(HIERGRAPH, "train", store, "--out", folder, *budget, *options)
        last = Run(folder).history()[-1]
        rates = {s: last[f"{s}_samples"] / last[f"{s}_seconds"] for s in ("train", "val")}
        return Run(folder), usage, rates

    trained, usage, ours = train("auto")
    steps = GPU_STEPS if ON_GPU else steps
    baseline = run(sys.executable, "-m", "benchmarks.pyg_training", trained.folder, steps)
    pyg = json.loads(baseline.output)
    yield row(f"{name}, training", ours["train"], pyg["train"], "samples/s", f">= {target}")
    if trained.card["hardware"]["bfloat16"]:
        _, _, float32 = train("float32")
        yield row(f"{name}, training in float32", float32["train"], pyg["train"], "samples/s")
    yield row(f"{name}, evaluation", ours["val"], pyg["val"], "samples/s")
    if not ON_GPU:
        yield row(f"{name}, peak memory", usage.gigabytes, baseline.gigabytes, "GB")
