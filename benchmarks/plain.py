"""python -m benchmarks.plain NAME PATH: the least that a library script does in a command's place.

Each imports only what it needs, because start-up is most of a small job.
"""

import sys
from pathlib import Path


def graphs(folder):
    import numpy as np
    import torch
    from PIL import Image
    from torch_geometric.transforms import ToSLIC

    transform = ToSLIC(n_segments=20, slic_zero=True)
    for file in folder.rglob("*.jpg"):
        transform(torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255)


def points(folder):
    from torch_geometric.io import read_off
    from torch_geometric.transforms import SamplePoints

    for file in folder.rglob("*.off"):
        SamplePoints(4096)(read_off(str(file)))


def inspect(store):
    import zarr

    for _, member in zarr.open_group(store, mode="r").members(max_depth=None):
        if isinstance(member, zarr.Array):
            member[...]


def show(file):
    from matplotlib.figure import Figure
    from skimage.io import imread
    from skimage.segmentation import mark_boundaries, slic

    image, figure = imread(file), Figure()
    figure.subplots().imshow(mark_boundaries(image, slic(image, 20, slic_zero=True)))
    figure.savefig(file.parents[2] / "plain.png")


def _pyg_pass(folder, split, learn):
    import torch
    from torch_geometric.loader import DataLoader

    from hiergraph.trainer import GraphDataset, Run
    from tests.oracles.networks import PygHGCIC

    run = Run(folder)
    model = PygHGCIC(run.model)
    optimizer = torch.optim.AdamW(model.parameters()) if learn else None
    with torch.set_grad_enabled(learn):
        for batch in DataLoader(GraphDataset(run.store(), split), 64, shuffle=learn):
            logits = model(batch)
            if learn:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(logits, batch.y).backward()
                optimizer.step()
            yield logits.detach()


def train(folder):
    list(_pyg_pass(folder, "train", learn=True))


def evaluate(folder):
    list(_pyg_pass(folder, "test", learn=False))


def report(folder):
    import torch
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE

    logits = torch.cat(list(_pyg_pass(folder, "test", learn=False))).numpy()
    figure = Figure()
    figure.subplots().scatter(*TSNE(perplexity=min(30, len(logits) / 4)).fit_transform(logits).T)
    figure.savefig(folder / "plain.svg")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
