"""Stages unlike ours: a tree that is not binary, one column, and a model that ignores it."""

import numpy as np
import torch
from torch_geometric.nn import global_mean_pool

from hiergraph.pipeline import register_features, register_hierarchy, register_segmenter
from hiergraph.trainer import register_adjacency, register_model


@register_segmenter("viz-grid")
def grid(image, segments):
    rows, columns = np.indices(image.shape[:2]) * 4 // np.array(image.shape[:2])[:, None, None]
    return 4 * rows + columns


@register_hierarchy("viz-rows")
def rows(image, superpixels):
    return np.repeat([16, 17, 18, 19, 20], [4, 4, 4, 4, 5]), np.repeat([0, 1, 2], [16, 4, 1])


@register_features("viz-redness", columns=["redness"])
def redness(image, tree):
    return np.array([[image[tree.mask(region), 0].mean()] for region in range(len(tree.parent))])


@register_adjacency("viz-chain")
def chain(graph):
    return torch.stack([torch.arange(15), torch.arange(1, 16)])


@register_model("viz-blind")
class Blind(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.layer = torch.nn.Linear(2, classes)

    def forward(self, batch):
        return self.layer(global_mean_pool(batch.pos, batch.batch) / 32)
