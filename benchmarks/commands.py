"""How long the short commands keep a user waiting, beside the imports that they cannot avoid."""

import sys

from PIL import Image
from skimage import data
from trimesh.creation import icosphere

from benchmarks.measure import HIERGRAPH, row, run, seconds_each

LARGE_CLOUD = """
import torch
from torch_geometric.data import Data
from hiergraph.trainer import DGCNN
with torch.no_grad():
    DGCNN().eval()(Data(pos=torch.randn(50_000, 3)))
"""


def start_up(scratch):
    def seconds(*command):
        return seconds_each(lambda _: run(*command), [None], 2)

    def importing(modules):
        return seconds(sys.executable, "-c", f"import {modules}")

    Image.fromarray(data.chelsea()).save(scratch / "cat.jpg")
    icosphere(4).export(scratch / "ball.off")
    yield row(
        "`--help`; importing Typer",
        seconds(HIERGRAPH, "--help"),
        importing("typer"),
        "s",
        "under 0.3 s",
    )
    floor = importing("torch, torch_geometric")
    for model, file in (("hgcic-cifar10", "cat.jpg"), ("dgcnn-modelnet10", "ball.off")):
        ours = seconds(HIERGRAPH, "predict", model, scratch / file)
        yield row(f"`predict {model}`; importing torch and PyG", ours, floor, "s", "under 1 s more")
    usage = run(sys.executable, "-c", LARGE_CLOUD)
    yield row("DGCNN on 50,000 points, peak memory; the limit", usage.gigabytes, 2, "GB", "< 1")
