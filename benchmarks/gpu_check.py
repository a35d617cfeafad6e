"""python -m benchmarks.gpu_check [DEVICE]: is each model right on this device, and how quick?

It downloads nothing, and exits with 1 if a result is wrong. A missed speed target is only shown.
"""

import copy
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.inputs import write_meshes
from benchmarks.measure import row
from benchmarks.pyg_training import pyg_rates
from hiergraph.cli.output import print_table
from hiergraph.pipeline import GraphSettings, JobOptions, PointSettings, build_graphs, build_points
from hiergraph.trainer import Run, TrainSettings, evaluate, train
from hiergraph.trainer.engine.devices import choose_device, describe
from hiergraph.trainer.engine.logs import EpochLog

SECONDS_FOR_COMPILING = 360
"""No compiled timing starts later than this, so that the whole check ends within 8 minutes."""
TOLERANCE = 0.02
MODELS = {
    "graphs": [
        TrainSettings("hgcic", depth=6),
        TrainSettings("g4gcn"),
        TrainSettings("hgcic-plus"),
    ],
    "clouds": [TrainSettings("dgcnn", points=512, k=10), TrainSettings("pointnet", points=512)],
}


def error_against_the_cpu(run, device):
    """The worse relative error, of the logits or of the gradient, against the CPU in float64."""
    batch = next(iter(run.loader(run.store(), "val")))

    def logits_and_gradient(device, dtype):
        model = copy.deepcopy(run.model).to(device, dtype)
        data = batch.clone().apply(lambda x: x.to(dtype) if x.is_floating_point() else x)
        logits = model(data.to(device))
        grads = torch.autograd.grad(logits.square().sum(), list(model.parameters()))  # all of them
        return logits.detach().cpu().double(), torch.cat(
            [g.flatten() for g in grads]
        ).cpu().double()

    found, expected = (
        logits_and_gradient(device, torch.float32),
        logits_and_gradient("cpu", torch.float64),
    )
    return max(float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True))


def train_across_devices(store, folder, settings, device):
    """An epoch on the device, one on the CPU, and the rest on the device again."""
    for name in (device, "cpu"):
        with (
            patch.object(EpochLog, "write", side_effect=KeyboardInterrupt),
            suppress(KeyboardInterrupt),
        ):
            train(store, folder, settings, device=name, compile=False)
    train(store, folder, settings, device=device, compile=False)
    return Run(folder)


def speed(run):
    last = run.history()[-1]
    return last["train_samples"] / last["train_seconds"]


def check(store, scratch, settings, device, deadline):
    """Whether the model is right, its row of checks and its rows of timings."""
    name, on_cpu = settings.model, device == "cpu"
    run = train_across_devices(store, scratch / name, replace(settings, epochs=4), device)
    error, accuracy = (
        error_against_the_cpu(run, device),
        evaluate(run, store, device=device)["accuracy"],
    )
    is_right = error < TOLERANCE and accuracy > 0.75
    checks = [name, f"{error:.1e}", f"{accuracy:.1%}", "passed" if is_right else "FAILED"]

    ours = {"bfloat16" if run.card["hardware"]["bfloat16"] else "float32": speed(run)}
    if not on_cpu and time.monotonic() < deadline:  # a CPU has the fused kernels instead
        train(
            store,
            scratch / f"{name}-compiled",
            replace(settings, epochs=4),
            device=device,
            compile=True,
        )
        ours[f"{next(iter(ours))}, compiled"] = speed(Run(scratch / f"{name}-compiled"))
    pyg = pyg_rates(run, 2 if on_cpu else 8, torch.device(device), time.monotonic() < deadline)
    pyg.pop("val")
    return (
        is_right,
        checks,
        [
            row(f"{name} in {way}; {theirs} PyG", rate, pyg[theirs], "samples/s", ">= 3")
            for way, rate in ours.items()
            for theirs in pyg
        ],
    )


def main(device, scratch):
    deadline, here = time.monotonic() + SECONDS_FOR_COMPILING, JobOptions(workers=0)
    write_meshes(scratch / "meshes", 380)
    stores = {
        "graphs": build_graphs("digits", scratch / "digits", GraphSettings(views=1), here),
        "clouds": build_points(scratch / "meshes", scratch / "clouds", PointSettings(1024), here),
    }
    results = [
        check(stores[kind], scratch, settings, str(device), deadline)
        for kind, models in MODELS.items()
        for settings in models
    ]
    print(*(f"{key} {value}" for key, value in describe(device).items()), sep=", ", end="\n\n")
    header = ["model", "error against float64", "test accuracy after resuming", ""]
    print_table([header, *(checks for _, checks, _ in results)])
    print()
    timings = (timing for *_, rows in results for timing in rows)
    print_table([["training", "ours", "baseline", "ratio", "target"], *timings])
    return all(is_right for is_right, *_ in results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(choose_device(next(iter(sys.argv[1:]), None)), Path(folder)))
