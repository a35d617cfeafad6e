"""Ten times the images, half the workers, and what the scheduler costs."""

import sys
import time
from unittest.mock import patch

import numpy as np

from benchmarks.measure import HIERGRAPH, cifar_images, row, run, seconds_each
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs, image_to_graph
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.job import encoding as job

EPOCH = """
import sys, time
from hiergraph.trainer import ShardLoader
loader = ShardLoader(sys.argv[1], shuffle=True)
next(iter(loader))
started = time.perf_counter()
print(sum(len(batch) for batch in loader) / (time.perf_counter() - started))
"""


def scheduler(scratch):
    """This process runs the client and the scheduler, and the parts are of one small image each."""
    images, labels = cifar_images(400)
    np.savez(scratch / "source.npz", images=images[:, :8, :8], labels=labels)
    finished, run_tasks = [], job.run_tasks

    def timed_tasks(*arguments):
        for result in run_tasks(*arguments):
            finished.append(time.process_time())
            yield result

    with patch.object(job, "run_tasks", timed_tasks), patch.object(GraphEncoder, "part_size", _one):
        settings = GraphSettings(4, "paper", views=1)
        build_graphs(scratch / "source.npz", scratch / "store", settings, JobOptions(workers=2))
    part = 1024 * seconds_each(image_to_graph, images)
    cost = np.diff(finished[10:]).mean()
    yield row("processor time for a task; a CIFAR-10 part's work", 1e3 * cost, 1e3 * part, "ms")


def _one(*_):
    return 1


def scale(scratch):
    """Images of 16 x 16 give full-sized graphs for less work, so overheads show more.

    It needs 16 GB of disk.
    """
    images, labels = cifar_images(50_000)
    images = images[:, ::2, ::2]
    builds, epochs = {}, {}
    for count, workers in ((60_000, 1), (60_000, 2), (600_000, 2)):
        source, store = scratch / f"{count}.npz", scratch / f"{count}-{workers}.zarr"
        np.savez(
            source, images=np.resize(images, (count, 16, 16, 3)), labels=np.resize(labels, count)
        )
        options = ("--features", "paper", "--views", 1, "--workers", workers)
        builds[count, workers] = run(HIERGRAPH, "graphs", source, "--out", store, *options)
        epochs[count] = run(sys.executable, "-c", EPOCH, store)
    one, small, large = builds.values()
    yield row("one worker; two", one.seconds, small.seconds, "s", ">= 1.8")
    yield row(
        "building, per image: 600,000; 60,000",
        large.seconds / 600,
        small.seconds / 60,
        "ms",
        "<= 1.15",
    )
    yield row("building, peak memory", large.gigabytes, small.gigabytes, "GB", "<= 1.25")
    small, large = epochs.values()
    yield row(
        "an epoch, per graph", 1e6 / float(large.output), 1e6 / float(small.output), "us", "<= 1.15"
    )
    yield row("an epoch, peak memory", large.gigabytes, small.gigabytes, "GB", "<= 1.25")
