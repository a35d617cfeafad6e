"""`hiergraph train` at its default settings, beside the same network written with PyG."""

import json
import sys

from benchmarks.measure import HIERGRAPH, cifar_store, row, run
from hiergraph.trainer import Run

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
        cifar_store(scratch / adj, "--limit", images)
        yield from compare(adj, scratch / adj, ("--adj", adj), steps, target, scratch)


def dgcnn(scratch):
    run(
        HIERGRAPH,
        "points",
        "modelnet10",
        "--out",
        scratch / "store",
        "--limit",
        140,
        "--split",
        "official",
    )
    for points, k, target in ((512, 10, 4), (1024, 20, 5)):
        yield from compare(
            f"{points} points",
            scratch / "store",
            ("--points", points, "--k", k),
            1,
            target,
            scratch,
        )
    large = ("--points", 2048, "--batch-size", 65, "--epochs", 1)
    usage = run(HIERGRAPH, "train", scratch / "store", "--out", scratch / "large", *large)
    yield row(
        "2,048 points in batches of 65, peak memory; the limit", usage.gigabytes, 8, "GB", "< 1"
    )


def large_cloud(scratch):
    usage = run(sys.executable, "-c", LARGE_CLOUD)
    yield row("DGCNN on 50,000 points, peak memory; the limit", usage.gigabytes, 2, "GB", "< 1")


def compare(name, store, options, steps, target, scratch):
    """Our figures are the second epoch's, loading included: the first also loads the kernels."""

    def train(precision):
        folder = scratch / f"{name}-{precision}"
        usage = run(
            HIERGRAPH,
            "train",
            store,
            "--out",
            folder,
            "--epochs",
            2,
            "--precision",
            precision,
            *options,
        )
        last = Run(folder).history()[-1]
        return (
            Run(folder),
            usage,
            {s: last[f"{s}_samples"] / last[f"{s}_seconds"] for s in ("train", "val")},
        )

    trained, usage, ours = train("auto")
    baseline = run(sys.executable, "-m", "benchmarks.pyg_training", trained.folder, steps)
    pyg = json.loads(baseline.output)
    yield row(f"{name}, training", ours["train"], pyg["train"], "samples/s", f">= {target}")
    if trained.card["hardware"]["bfloat16"]:
        yield row(
            f"{name}, training in float32", train("float32")[2]["train"], pyg["train"], "samples/s"
        )
    yield row(f"{name}, evaluation", ours["val"], pyg["val"], "samples/s")
    yield row(f"{name}, peak memory", usage.gigabytes, baseline.gigabytes, "GB")
