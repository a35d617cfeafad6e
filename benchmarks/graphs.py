"""Building graphs and loading them."""

from functools import partial

import numpy as np
import torch
from PIL import Image
from skimage import data
from skimage.segmentation import slic
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import ToSLIC

from benchmarks.inputs import write_photos
from benchmarks.measure import cifar_images, cifar_store, row, seconds_each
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
    photo = data.astronaut()
    ours, bare = (1e3 * seconds_each(call, [photo]) for call in (image_to_graph, bare_slic))
    yield row("a 512 x 512 photograph, rich features; `slic`", ours, bare, "ms")
    tensor = torch.from_numpy(photo).permute(2, 0, 1) / 255
    transforms = ToHierarchy(size=512), ToSLIC(n_segments=20, slic_zero=True)
    ours, theirs = (1e3 * seconds_each(transform, [tensor]) for transform in transforms)
    yield row("the photograph through `ToHierarchy`; `ToSLIC`", ours, theirs, "ms")


def photo_folder(scratch):
    """Built in one process."""
    random, files = np.random.default_rng(0), write_photos(scratch / "photos", 96, 224)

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
        lazy = rate(DataLoader(GraphDataset(scratch / "store", adj=adj), 64, shuffle=True))
        yield row(f"{adj} through `GraphDataset`; from a list", lazy, pyg, "graphs/s")
