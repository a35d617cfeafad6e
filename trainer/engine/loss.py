"""What training minimises. Validation uses plain cross-entropy."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hiergraph.pipeline.store.layout import Store
from hiergraph.trainer.engine.recipes import Recipe


class TrainingLoss(nn.Module):
    """Smoothed cross-entropy, with a weight for each sample that averages 1 over an epoch."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        super().__init__()
        weights = torch.ones(len(store.classes))
        if recipe.class_balance:
            labels = torch.from_numpy(store.column("train", "y")).long()
            weights = labels.bincount() ** -recipe.class_balance
            weights /= weights[labels].mean()
        self.weights, self.smoothing = nn.Buffer(weights), recipe.label_smoothing

    def forward(self, logits: Tensor, y: Tensor) -> Tensor:
        # torch's own `weight` would also tilt the smoothed targets towards rare classes.
        losses = cross_entropy(logits.float(), y, reduction="none", label_smoothing=self.smoothing)
        return (losses * self.weights[y]).mean()
