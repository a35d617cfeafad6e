"""`hiergraph train` at its default settings, beside the same network written with PyG.

Both run on the GPU if there is one. It needs more samples to time, and its memory is not measured.
"""

import json
import sys
from unittest.mock import MagicMock

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import HIERGRAPH, cifar_store, row, run, seconds_each
from hiergraph.trainer import Run
from hiergraph.trainer.engine.devices import keep_freed_memory
from hiergraph.trainer.kernels.dense import linear
from hiergraph.trainer.kernels.packing import HAS_PAIRS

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
    for name, options, images, steps, target in (
        ("hierarchy", ("--adj", "hierarchy"), 2844, 10, 4),
        ("knn", ("--adj", "knn"), 1422, 3, 5),
        ("complete", ("--adj", "complete"), 284, 1, 6),
        ("hgcic-plus", ("--model", "hgcic-plus"), 2844, 6, 3),
    ):
        limit = GPU_IMAGES if ON_GPU else images
        cifar_store(scratch / str(limit), "--limit", limit)
        yield from compare(name, scratch / str(limit), options, steps, target, scratch)


def dgcnn(scratch):
    store, limit = scratch / "store", GPU_SHAPES if ON_GPU else 140
    run(HIERGRAPH, "points", "modelnet10", "--out", store, "--limit", limit, "--split", "official")
    for points, k in ((512, 10), (1024, 20)):
        options = ("--points", points, "--k", k)
        yield from compare(f"{points} points", store, options, 1, 5, scratch)
    if not ON_GPU:
        large = ("--points", 2048, "--batch-size", 65, "--epochs", 1)
        peak = run(HIERGRAPH, "train", store, "--out", scratch / "large", *large).gigabytes
        yield row("2,048 points in batches of 65, peak memory; the limit", peak, 8, "GB", "< 1")


def large_cloud(scratch):
    usage = run(sys.executable, "-c", LARGE_CLOUD)
    yield row("DGCNN on 50,000 points, peak memory; the limit", usage.gigabytes, 2, "GB", "< 1")
    x = torch.randn(50_000, 64)
    block = seconds_each(lambda rows: torch.cdist(rows, x).topk(20, largest=False), [x[:500]])
    yield row("its time; four kNN searches by cdist and topk", usage.seconds, 400 * block, "s")


def compare(name, store, options, steps, target, scratch):
    """Our figures are the second epoch's, loading included: the first also loads the kernels."""

    def train(precision):
        folder, budget = scratch / f"{name}-{precision}", ("--epochs", 2, "--precision", precision)
        usage = run(HIERGRAPH, "train", store, "--out", folder, *budget, *options)
        last = Run(folder).history()[-1]
        rates = {s: last[f"{s}_samples"] / last[f"{s}_seconds"] for s in ("train", "val")}
        return Run(folder), usage, rates

    def rates(what, ours, baseline, target=""):
        return row(f"{name}, {what}", ours, baseline, "samples/s", target)

    trained, usage, ours = train("float32")
    steps = GPU_STEPS if ON_GPU else steps
    baseline = run(sys.executable, "-m", "benchmarks.pyg_training", trained.folder, steps)
    pyg = json.loads(baseline.output)
    slower, quicker = sorted(("eager", "compiled"), key=pyg.get)
    yield rates(f"training in float32; {quicker} PyG", ours["train"], pyg[quicker], f">= {target}")
    yield rates(f"training in float32; {slower} PyG", ours["train"], pyg[slower])
    if not ON_GPU:
        yield rates("training in float32; its products alone", ours["train"], limit_of(trained))
    if ON_GPU or HAS_PAIRS:
        rounded = train("bfloat16")[2]["train"]
        yield rates(f"training in bfloat16; {quicker} PyG in float32", rounded, pyg[quicker])
    yield rates("evaluation; eager PyG", ours["val"], pyg["val"])
    if not ON_GPU:
        yield row(f"{name}, peak memory", usage.gigabytes, baseline.gigabytes, "GB")


def limit_of(trained):
    """Samples a second if a step were only its matrix products, at the rate of a large one."""
    keep_freed_memory()
    x, weight = torch.randn(4096, 512), torch.randn(512, 512)
    peak = 2 * len(x) * weight.numel() / seconds_each(lambda x: linear(x, weight), [x] * 5, 10)
    samples = next(iter(trained.loader(trained.store(), "train"))).to_data_list()[:4]
    model = trained.model.double().train()  # float64 keeps the kernels from hiding any product
    counter = FlopCounterMode(display=False)
    # The tracker's hooks would make EdgeConv multiply edge by edge.
    counter.mod_tracker = MagicMock(parents={"Global"})
    with counter:
        for sample in samples:  # one by one, so that each graph is counted at its own depth
            sample.apply(lambda each: each.double() if each.is_floating_point() else each)
            model.embed(sample).sum().backward()
    return peak * len(samples) / counter.get_total_flops()
