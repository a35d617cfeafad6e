"""Building graphs and loading them."""

import sys
from functools import partial

import numpy as np
import torch
from PIL import Image
from skimage import data
from skimage.segmentation import slic
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import ToSLIC

from benchmarks.measure import HIERGRAPH, cifar_images, cifar_store, row, run, seconds_each
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs, image_to_graph
from hiergraph.trainer import GraphDataset, ShardLoader, ToHierarchy
from tests.oracles.regions import plain_graph

bare_slic = partial(slic, n_segments=20, slic_zero=True)


def one_image(scratch):
    images, _ = cifar_images(500)
    tensors = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    paper = 1e3 * seconds_each(partial(image_to_graph, features="paper"), images)
    rich = 1e3 * seconds_each(partial(image_to_graph, features="rich"), images)
    to_slic = 1e3 * seconds_each(ToSLIC(n_segments=20, slic_zero=True), tensors)
    yield row(
        "paper features; `slic`", paper, 1e3 * seconds_each(bare_slic, images), "ms", "<= 2.5"
    )
    yield row(
        "paper features; the plain version",
        paper,
        1e3 * seconds_each(plain_graph, images[:2], 1),
        "ms",
    )
    yield row("paper features; `ToSLIC`", paper, to_slic, "ms")
    yield row("rich features; paper features", rich, paper, "ms", "<= 1.5")
    yield row("`ToHierarchy`; `ToSLIC`", 1e3 * seconds_each(ToHierarchy(), tensors), to_slic, "ms")


def photo_folder(scratch):
    """Crops of scikit-image's sample photographs, built in one process."""
    random, files = np.random.default_rng(0), []
    for photo in (data.astronaut, data.chelsea, data.coffee, data.rocket):
        image = photo()
        (scratch / "photos" / photo.__name__).mkdir(parents=True)
        for number in range(24):
            top, left = random.integers(np.array(image.shape[:2]) - 224)
            files.append(scratch / "photos" / photo.__name__ / f"{number}.jpg")
            Image.fromarray(image[top : top + 224, left : left + 224]).save(files[-1], quality=90)

    def build(segments):
        out = scratch / str(random.random())
        build_graphs(
            scratch / "photos", out, GraphSettings(segments, views=1), JobOptions(workers=0)
        )

    def decode_and_segment(file, segments):
        bare_slic(np.asarray(Image.open(file)), n_segments=segments)

    for segments in (20, 200):
        ours = seconds_each(build, [segments], 1) / len(files)
        bare = seconds_each(partial(decode_and_segment, segments=segments), files, 1)
        yield row(
            f"{segments} segments; decoding and `slic`", 1e3 * ours, 1e3 * bare, "ms", "<= 2.5"
        )


def whole_build(scratch):
    images, _ = cifar_images(1000)
    image_to_graph(images[0])  # so that the workers find the kernels cached
    usage = cifar_store(scratch / "store")
    serial = 60_000 * seconds_each(bare_slic, images)
    yield row("all of CIFAR-10; 60,000 serial `slic` calls", usage.seconds, serial, "s", "<= 1.7")
    yield row("peak memory of all processes; the limit", usage.gigabytes, 2, "GB", "< 1")


def loader(scratch):
    cifar_store(scratch / "store", "--limit", 16_000)

    def rate(batches):
        return len(graphs) / seconds_each(
            lambda epoch: sum(len(batch) for batch in epoch), [batches]
        )

    for adj in ("hierarchy", "knn"):
        graphs = list(GraphDataset(scratch / "store", adj=adj))
        ours = rate(ShardLoader(scratch / "store", adj=adj, shuffle=True))
        pyg = rate(DataLoader(graphs, batch_size=64, shuffle=True))
        target = ">= 1" if adj == "hierarchy" else ""
        yield row(f"{adj} from disk; `DataLoader` from memory", ours, pyg, "graphs/s", target)


EPOCH = """
import sys, time
from hiergraph.trainer import ShardLoader
loader = ShardLoader(sys.argv[1], shuffle=True)
next(iter(loader))
started = time.perf_counter()
print(sum(len(batch) for batch in loader) / (time.perf_counter() - started))
"""


def scale(scratch):
    """Ten times the images, and half the workers. It needs 16 GB of disk."""
    images, labels = cifar_images(50_000)
    builds, epochs = {}, {}
    for count, workers in ((60_000, 1), (60_000, 2), (600_000, 2)):
        source, store = scratch / f"{count}.npz", scratch / f"{count}-{workers}.zarr"
        np.savez(
            source, images=np.resize(images, (count, 32, 32, 3)), labels=np.resize(labels, count)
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
