"""Building graphs."""

import time
import tracemalloc
from functools import partial

import numpy as np
import torch
from PIL import Image
from skimage import data
from skimage.segmentation import slic
from torch_geometric.transforms import ToSLIC

from benchmarks.inputs import write_photos
from benchmarks.measure import HIERGRAPH, cifar_images, row, run, seconds_each
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs, image_to_graph
from hiergraph.pipeline.images.stages import HIERARCHIES, SEGMENTERS
from hiergraph.trainer import ToHierarchy
from tests.oracles.regions import plain_graph

CIFAR_GRAPHS = 105_000
"""In the default store: two views of 45,000 training images, and one of the other 15,000."""

bare_slic = partial(slic, n_segments=20, slic_zero=True)


def processor_ms(functions, items, repeats=5):
    """Each function's best pass, over all threads. They take turns, so they share any drift."""
    passes = np.empty((repeats, len(functions)))
    for function in functions:
        function(items[0])
    for repeat, turn in np.ndindex(passes.shape):
        started = time.process_time()
        for item in items:
            functions[turn](item)
        passes[repeat, turn] = time.process_time() - started
    return 1e3 * passes.min(0) / len(items)


def against_slic(what, images, segments, target="", **options):
    ours = partial(image_to_graph, segments=segments, **options)
    times = processor_ms([ours, partial(bare_slic, n_segments=segments)], images)
    return row(f"{what}, {segments:,} segments; slic", *times, "ms", target)


def photographs(width, height):
    photos = (data.astronaut, data.chelsea, data.coffee, data.rocket)
    return [np.array(Image.fromarray(photo()).resize((width, height))) for photo in photos]


def one_image(scratch):
    """In processor time, with `rich` features unless a row names others."""
    images, _ = cifar_images(500)
    yield against_slic("32 px", images, 20, "<= 1")
    yield against_slic("224 px", photographs(224, 224), 200, "<= 1")
    yield against_slic("1000 x 872", [data.hubble_deep_field()], 1000)
    for features in ("paper", "basic"):
        yield against_slic(f"{features} at 32 px", images, 20, features=features)
    paper = partial(image_to_graph, features="paper")
    yield row("paper; the plain version", *processor_ms([paper, plain_graph], images[:2], 1), "ms")
    for side, arrays in ((32, images), (512, [data.astronaut()])):
        tensors = torch.from_numpy(np.array(arrays)).permute(0, 3, 1, 2) / 255
        transforms = ToHierarchy(size=side), ToSLIC(n_segments=20, slic_zero=True)
        yield row(f"ToHierarchy at {side} px; ToSLIC", *processor_ms(transforms, tensors), "ms")


def more_segments(scratch):
    """Ten times the segments at 480 x 360 may cost at most ten times as much."""
    images = photographs(480, 360)
    many, few = (partial(image_to_graph, segments=segments) for segments in (2000, 200))
    yield row("2,000 segments; 200", *processor_ms([many, few], images), "ms", "<= 10")

    def peak(function):
        tracemalloc.start()
        function(images[0])
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size / 1e6

    yield row("their peak memory", peak(many), peak(few), "MB", "<= 10")

    def every_mask(tree):
        return sum(tree.mask(region).any() for region in range(len(tree.parent)))

    masks = [processor_ms([every_mask], [make(images[0])])[0] for make in (many, few)]
    yield row("the mask of each of their regions", *masks, "ms")


def stages(scratch):
    """A graph at 224 px and 200 segments with each built-in stage, against the default's."""
    images, default = photographs(224, 224), partial(image_to_graph, segments=200)
    for kind, registry in (("segmenter", SEGMENTERS), ("hierarchy", HIERARCHIES)):
        for name in list(registry)[1:]:
            times = processor_ms([partial(default, **{kind: name}), default], images, 2)
            yield row(f"--{kind} {name}; the default", *times, "ms")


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
        yield row(f"{segments} segments; decoding and slic", 1e3 * ours, 1e3 * bare, "ms", "<= 1")


def whole_build(scratch):
    """What `make graphs` runs."""
    images, _ = cifar_images(1000)
    image_to_graph(images[0])  # so that the workers find the kernels cached
    usage = run(HIERGRAPH, "graphs", "cifar10", "--out", scratch / "store")
    serial = CIFAR_GRAPHS * seconds_each(bare_slic, images)
    yield row(f"CIFAR-10; {CIFAR_GRAPHS:,} serial slic calls", usage.seconds, serial, "s", "<= 0.7")
    size = sum(file.stat().st_size for file in (scratch / "store").rglob("*") if file.is_file())
    yield row("the store's size; the limit", size / 1e9, 2.3, "GB", "<= 1")
    yield row("peak memory of all processes; the limit", usage.gigabytes, 2, "GB", "< 1")
