"""Optimisers and learning-rate schedules. A schedule has no state, so resuming is exact."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from hiergraph.trainer.engine.recipes import Recipe

WARM_UP_SHARE = 0.05
PLATEAU_EPOCHS = 10
STOPPING_SHARE = 0.01
"""Both papers end at a hundredth of the rate that they start with."""
MUON_ENTRIES = 2**16
"""Larger matrices are left to AdamW: DGCNN's are slow to orthogonalise at every step."""


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024), and scaled to share AdamW's rate.

    `torch.optim.Muon` works in bfloat16, which many processors can only emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Each group's matrices have one shape, and are orthogonalised together."""
        for group in self.param_groups:
            matrices = group["params"]
            grads = torch.stack([matrix.grad for matrix in matrices])
            velocity = self.state[matrices[0]].setdefault("velocity", torch.zeros_like(grads))
            velocity.lerp_(grads, 1 - group["momentum"])
            updates = _orthogonalise(grads.lerp_(velocity, group["momentum"]))
            step_size = group["lr"] * 0.2 * max(grads.shape[1:]) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=step_size)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which take every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def make_optimizers(model: nn.Module, recipe: Recipe) -> list[Optimizer]:
    parameters = list(model.parameters())
    lr, decay = recipe.lr, recipe.weight_decay
    if recipe.optimizer == "sgd":
        return [SGD(parameters, lr, momentum=0.9, weight_decay=decay)]
    if recipe.optimizer == "adam":
        return [Adam(parameters, lr, recipe.betas, recipe.eps, decay, fused=True)]

    matrices = [p for p in parameters if p.ndim == 2]
    hidden: dict[torch.Size, list[Tensor]] = {}
    if recipe.optimizer == "muon":
        *inner, output = matrices
        for matrix in inner:
            if matrix.numel() <= MUON_ENTRIES:
                hidden.setdefault(matrix.shape, []).append(matrix)
        matrices = [*(matrix for matrix in inner if matrix.shape not in hidden), output]
    vectors = [p for p in parameters if p.ndim != 2]
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0}]
    adamw = AdamW(groups, lr, recipe.betas, recipe.eps, fused=True)
    same_shapes: Any = [{"params": group} for group in hidden.values()]
    return [adamw, Muon(same_shapes, lr, decay)] if hidden else [adamw]


def learning_rate(recipe: Recipe, epochs_done: float, val_accuracies: Sequence[float]) -> float:
    """The rate at a point in training, given each finished epoch's validation accuracy."""
    progress = epochs_done / recipe.epochs
    if recipe.schedule == "linear":
        return recipe.lr * min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
    if recipe.schedule == "cosine":
        wave = (1 + math.cos(math.pi * int(epochs_done) / recipe.epochs)) / 2
        return recipe.lr * (STOPPING_SHARE + (1 - STOPPING_SHARE) * wave)
    if recipe.schedule == "plateau":
        return recipe.lr * 0.5 ** _plateaus(val_accuracies)
    return recipe.lr


def schedule_has_ended(recipe: Recipe, val_accuracies: Sequence[float]) -> bool:
    return recipe.schedule == "plateau" and 0.5 ** _plateaus(val_accuracies) < STOPPING_SHARE


def _plateaus(val_accuracies: Sequence[float]) -> int:
    """How often `ReduceLROnPlateau` would have cut the rate."""
    best, waited, cuts = -math.inf, 0, 0
    for accuracy in val_accuracies:
        best, waited = (accuracy, 0) if accuracy > best else (best, waited + 1)
        if waited > PLATEAU_EPOCHS:
            cuts, waited = cuts + 1, 0
    return cuts
