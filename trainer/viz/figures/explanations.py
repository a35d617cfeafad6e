"""What a trained model makes of one sample."""

from copy import copy

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch

from hiergraph.trainer.nn.dgcnn import DGCNN
from hiergraph.trainer.runs.run import Run
from hiergraph.trainer.viz.colours import palette_of
from hiergraph.trainer.viz.figures import clouds
from hiergraph.trainer.viz.figures.images import ImagePanels
from hiergraph.trainer.viz.figures.layout import Row

PATH_STEPS = 16


def explain(
    run: Run, batch: Batch, panels: ImagePanels | None, masks: dict[str, np.ndarray]
) -> tuple[list[Row], str]:
    """The figure's rows, and the run's verdict. A cloud has no `panels`."""
    with torch.no_grad():
        probabilities, labels = run.model(batch).softmax(1).max(1)
    if panels and run.task.name == "regions":
        masks = {**masks, "prediction": labels.numpy()[panels.tree.superpixels]}
        rows = panels.rows(
            str(run.config.adj), batch.edge_index.numpy(), masks, palette_of(run.data)
        )
        return rows, f"as {run.name} labels it"
    verdict = f"{run.name} says {run.classes[labels[0]]} ({probabilities[0]:.0%})"
    if not panels:
        return _explain_cloud(run.model, batch), verdict
    rows = panels.rows(str(run.config.adj), batch.edge_index.numpy(), {}, {})
    shares = region_relevance(run.model, batch, int(labels[0]))
    if not shares.any():
        return rows, f"{verdict}, with no gradient in any region's features"
    return rows + panels.relevance(shares), verdict


def region_relevance(model: nn.Module, graph: Batch, label: int) -> np.ndarray:
    """Integrated gradients (Sundararajan et al., 2017) of a class's logit, summed by region.

    The path starts where every region is the training set's average, which is 0 once scaled.
    """
    gradient = torch.zeros_like(graph.x)
    for share in (torch.arange(PATH_STEPS) + 0.5) / PATH_STEPS:
        step, x = copy(graph), (graph.x * share).requires_grad_()
        step.x, step.edge_attr = x.clone(), graph.edge_attr * share  # a model may write to its x
        logits = model(step)[0]
        if logits.requires_grad:
            lead = logits[label] - logits.mean()
            gradient += torch.autograd.grad(lead, x, materialize_grads=True)[0] / PATH_STEPS
    return (gradient * graph.x).sum(1).numpy()


@torch.no_grad()
def _explain_cloud(model: nn.Module, cloud: Batch) -> list[Row]:
    """With DGCNN, one point's neighbours in each layer's input."""
    pos = cloud.pos.numpy()
    if not isinstance(model, DGCNN):
        return clouds.views(pos)
    point = int((pos @ [1, -1, -1]).argmax())  # low and facing the viewer, as a leg's tip is
    layers, x = [], cloud.get("x", cloud.pos)
    for neighbours, output in model.trace(cloud):
        layers.append((neighbours[point].numpy(), (x - x[point]).norm(dim=1).numpy()))
        x = output
    return clouds.neighbours(pos, point, layers)
