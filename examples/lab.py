"""One idea for each stage: `hiergraph --plugin examples/lab.py ...`. See docs/plugins.md."""

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.ndimage import mean
from torch_geometric.nn import GATConv, global_mean_pool

from hiergraph.pipeline import register_features, register_hierarchy, register_segmenter
from hiergraph.trainer import register_adjacency, register_model


@register_segmenter("grid")
def grid(image, segments):
    """H x W whole numbers: equal cells."""
    side = round(segments**0.5)
    rows, columns = (np.arange(size) * side // size for size in image.shape[:2])
    return rows[:, None] * side + columns


@register_hierarchy("average")
def average(image, superpixels):
    """Each region's parent and altitude: average linkage of the superpixels' colours."""
    leaves = superpixels.max() + 1
    colours = [mean(image[..., band], superpixels, range(leaves)) for band in range(3)]
    merges = linkage(np.transpose(colours), "average")
    parent = np.arange(2 * leaves - 1)
    parent[merges[:, :2].astype(int)] = np.arange(leaves, 2 * leaves - 1)[:, None]
    return parent, np.append(np.zeros(leaves), merges[:, 2])


@register_features("redness", columns=["redness"])
def redness(image, tree):
    """Regions x columns."""
    excess = image[..., 0] - image.mean(axis=2)
    return np.array([[excess[tree.mask(region)].mean()] for region in range(len(tree.parent))])


@register_adjacency("siblings")
def siblings(graph):
    """2 x edges: between the children of one parent, and from each to that parent."""
    same = graph.parent[:, None] == graph.parent
    same[torch.arange(len(same)), graph.parent] = True
    return same.fill_diagonal_(False).nonzero().T


@register_model("gat")
class GAT(torch.nn.Module):
    def __init__(self, features, classes, width=64):
        super().__init__()
        self.first, self.second = GATConv(features, width), GATConv(width, width)
        self.head = torch.nn.Linear(width, classes)

    def forward(self, batch):
        h = self.first(batch.x, batch.edge_index).relu()
        h = h + self.second(h, batch.edge_index).relu()
        return self.head(global_mean_pool(h, batch.batch))
