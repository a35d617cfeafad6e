"""python -m benchmarks.gpu_check [DEVICE]: is each model right on this device, and how quick?

It downloads nothing, and exits with 1 if a result is wrong. A missed speed target is only shown.
"""

import copy
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch

from benchmarks.inputs import write_meshes, write_photos
from benchmarks.measure import row
from benchmarks.pyg_training import PygLoop
from hiergraph.cli.output import print_table
from hiergraph.pipeline import GraphSettings, JobOptions, PointSettings, build_graphs, build_points
from hiergraph.trainer import Run, TrainSettings, evaluate, train
from hiergraph.trainer.engine.devices import choose_device, describe, repeatable
from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.logs import EpochLog
from hiergraph.trainer.engine.loop import fit
from hiergraph.trainer.engine.ranks import Ranks

SECONDS_FOR_COMPILING = 240
"""No compiling starts later than this, so that the whole check ends within 8 minutes."""
MOST_ERROR, MOST_LOSS_GAP, LEAST_ACCURACY = 0.02, 0.05, 0.75
MODELS = {
    "graphs": [TrainSettings("hgcic"), TrainSettings("g4gcn"), TrainSettings("hgcic-plus")],
    "clouds": [TrainSettings("dgcnn", points=512, k=10), TrainSettings("pointnet", points=512)],
}
CHECKS = ["error against float64", "accuracy after resuming", "gap to the plain loss", "repeats"]


@dataclass
class Check:
    store: str
    folder: Path
    settings: TrainSettings
    device: torch.device
    deadline: float

    def prepare(self):
        """The row of checks, and a function that times each of our ways and each of PyG's."""
        run, on_gpu = self.train_across_devices(), self.device.type != "cpu"
        error = error_against_the_cpu(run, self.device)
        accuracy = evaluate(run, self.store, device=str(self.device))["accuracy"]
        ours = {"float32": self.epochs(run, precision="float32")}
        if run.card["hardware"]["bfloat16"]:
            ours["bfloat16"] = self.epochs(run)
        if self.device.type == "cuda":  # a CPU has the fused kernels instead
            ours["bfloat16, compiled"] = self.epochs(run, compile=True)
        plain = next(self.epochs(run, compile=False, precision="float32"))["train_loss"]
        gap = max(abs(next(epochs)["train_loss"] / plain - 1) for epochs in ours.values())
        with repeatable(True):
            first, second = (next(self.epochs(run))["train_loss"] for _ in range(2))

        steps = 40 if on_gpu else 2
        theirs = {"eager": PygLoop(run, steps, self.device).training_rate}
        if time.time() < self.deadline:
            theirs["compiled"] = PygLoop(run, steps, self.device, compiled=True).training_rate
            theirs["compiled"]()
        is_right = error < MOST_ERROR and accuracy > LEAST_ACCURACY and gap < MOST_LOSS_GAP
        verdict = "passed" if is_right and first == second else "FAILED"
        checks = [f"{error:.1e}", f"{accuracy:.1%}", f"{gap:.2%}", str(first == second), verdict]
        return checks, {way: timer(epochs) for way, epochs in ours.items()}, theirs

    def train_across_devices(self):
        """An epoch on the device, one on the CPU, and the rest on the device again."""
        work = self.store, self.folder, replace(self.settings, epochs=4)
        for device in (self.device, "cpu"):
            stop = patch.object(EpochLog, "write", side_effect=KeyboardInterrupt)
            with stop, suppress(KeyboardInterrupt):
                train(*work, device=device)
        train(*work, device=self.device)
        return Run(self.folder)

    def epochs(self, run, compile=None, **changes):
        config = replace(run.config, epochs=20, **changes)
        learner = Learner(config, run.store(), run.data, self.device, Ranks(), compile)
        return fit(learner, lambda: None)


def error_against_the_cpu(run, device):
    """The worse relative error, of the logits or of the gradient, against the CPU in float64."""
    batch = next(iter(run.loader(run.store(), "val")))

    def logits_and_gradient(device, dtype):
        model = copy.deepcopy(run.model).to(device, dtype)
        data = batch.clone().apply(lambda x: x.to(dtype) if x.is_floating_point() else x)
        logits = model(data.to(device))
        grads = torch.autograd.grad(logits.square().sum(), list(model.parameters()))  # all of them
        return logits.detach().cpu(), torch.cat([grad.flatten() for grad in grads]).cpu()

    found = logits_and_gradient(device, torch.float32)
    expected = logits_and_gradient("cpu", torch.float64)
    return max(float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True))


def timer(epochs):
    def rate():
        epoch = next(epochs)
        return epoch["train_samples"] / (epoch["train_seconds"] + epoch["startup_seconds"])

    return rate


def check_and_time(check, all_ready, turn):
    """Models are checked and compiled side by side, then timed one at a time."""
    name, timings = check.settings.model, []
    torch.set_num_threads(max(torch.get_num_threads() // all_ready.parties, 1))
    try:
        with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
            checks, *timers = check.prepare()
    except Exception:
        traceback.print_exc()
        checks, timers = [*[""] * len(CHECKS), "FAILED"], None
    print(f"{name}: {checks[-1]}", file=sys.stderr)
    all_ready.wait()
    if timers:
        with turn:
            ours, theirs = (
                {way: median(rate() for _ in range(3)) for way, rate in each.items()}
                for each in timers
            )
        *slower, quicker = sorted(theirs, key=theirs.get)
        target = "" if check.device.type == "cpu" else ">= 3"
        rows = [(way, quicker, target) for way in ours] + [("float32", way, "") for way in slower]
        timings = [
            row(f"{name} in {way}; {pyg} PyG", ours[way], theirs[pyg], "samples/s", target)
            for way, pyg, target in rows
        ]
    return [name, *checks], timings


def main(device, scratch):
    deadline, on_gpu = time.time() + SECONDS_FOR_COMPILING, device.type != "cpu"
    write_photos(scratch / "photos", 8000 if on_gpu else 1600, 32)
    write_meshes(scratch / "meshes", 1600 if on_gpu else 240)
    here = JobOptions(workers=0)
    build_graphs(scratch / "photos", scratch / "graphs", GraphSettings(views=1), here)
    build_points(scratch / "meshes", scratch / "clouds", PointSettings(1024), here)
    checks = [
        Check(str(scratch / kind), scratch / settings.model, settings, device, deadline)
        for kind, models in MODELS.items()
        for settings in models
    ]
    spawn, at_once = multiprocessing.get_context("spawn"), len(checks) if on_gpu else 1
    with spawn.Manager() as shared, ProcessPoolExecutor(at_once, spawn) as pool:
        order = shared.Barrier(at_once), shared.Lock()
        futures = [pool.submit(check_and_time, check, *order) for check in checks]
        verdicts, timings = zip(*(future.result() for future in futures), strict=True)

    print(*(f"{key} {value}" for key, value in describe(device).items()), sep=", ", end="\n\n")
    print_table([["model", *CHECKS, ""], *verdicts])
    print()
    header = ["training", "ours", "baseline", "ratio", "target"]
    print_table([header, *(timing for rows in timings for timing in rows)])
    return all(verdict[-1] == "passed" for verdict in verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(choose_device(next(iter(sys.argv[1:]), None)), Path(folder)))
