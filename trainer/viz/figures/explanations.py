"""What a trained model makes of one sample."""

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from hiergraph.trainer.nn.classifier import Classifier
from hiergraph.trainer.nn.dgcnn import DGCNN

PATH_STEPS = 16


def region_relevance(model: Classifier, graph: Data, label: int) -> np.ndarray:
    """Integrated gradients (Sundararajan et al., 2017) of a class's logit, summed by region.

    The path starts where every region is the training set's average, which is 0 once scaled.
    """
    gradient = torch.zeros_like(graph.x)
    for step in range(PATH_STEPS):
        share = (step + 0.5) / PATH_STEPS
        x = (graph.x * share).requires_grad_()
        logits = model(Data(**graph.to_dict() | {"x": x, "edge_attr": graph.edge_attr * share}))[0]
        gradient += torch.autograd.grad(logits[label] - logits.mean(), x)[0] / PATH_STEPS
    return (gradient * graph.x).sum(1).numpy()


@torch.no_grad()
def neighbours_by_layer(
    model: DGCNN, cloud: Batch, point: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each layer: the point's neighbours, and every point's distance from it in its input."""
    layers, x = [], cloud.pos
    for neighbours, output in model.trace(cloud):
        layers.append((neighbours[point].numpy(), (x - x[point]).norm(dim=1).numpy()))
        x = output
    return layers
