"""From a finished store to the HGCIC authors' accuracy, on validation data."""

import subprocess
import sys
import time
from contextlib import suppress

from benchmarks.measure import HIERGRAPH, cifar_store, row, run
from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import Run

AUTHORS = 0.6313
QUICKEST = ("--depth", 1, "--epochs", 1, "--batch-size", 128)


def time_to_accuracy(scratch):
    store = scratch / "store"
    run(HIERGRAPH, "graphs", "cifar10", "--out", store, "--views", 1)
    cifar_store(scratch / "few", "--limit", 200)
    usual = ("--columns", "paper", "--precision", "float32")
    for options in (QUICKEST, (*usual, "--epochs", 1)):  # so that neither compiles its kernels
        run(HIERGRAPH, "train", scratch / "few", "--out", scratch / "warm", "--overwrite", *options)
    quick, default = (
        _seconds_to_reach(store, scratch / name, options)
        for name, options in (("quick", QUICKEST), ("usual", usual))
    )
    what = "the quickest recipe; fast at full depth on paper columns"
    yield row(what, quick, default, "s", "<= 0.25")


def _seconds_to_reach(store, folder, options):
    command, started = (HIERGRAPH, "train", store, "--out", folder, *options), time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as training:
        while True:
            has_ended = training.poll() is not None
            with suppress(HiergraphError):
                if any(epoch["val_accuracy"] >= AUTHORS for epoch in Run(folder).history()):
                    training.kill()
                    return time.perf_counter() - started
            if has_ended:
                sys.exit(f"{command} ended under {AUTHORS:.2%}.")
            time.sleep(0.2)
