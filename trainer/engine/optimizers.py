"""Optimisers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.engine.config import Config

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
            grads = torch.stack([m.grad if m.grad is not None else m * 0 for m in matrices])
            velocity = self.state[matrices[0]].setdefault("velocity", torch.zeros_like(grads))
            velocity.lerp_(grads, 1 - group["momentum"])
            updates = _orthogonalise(grads.lerp_(velocity, group["momentum"]))
            weights = torch.stack(matrices) * (1 - group["lr"] * group["weight_decay"])
            weights -= updates.to(weights.dtype) * (group["lr"] * 0.2 * max(grads.shape[1:]) ** 0.5)
            if used := [at for at, matrix in enumerate(matrices) if matrix.grad is not None]:
                torch._foreach_copy_([matrices[at] for at in used], [weights[at] for at in used])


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


def make_optimizers(model: nn.Module, config: Config, classes: int) -> list[Optimizer]:
    parameters = [p for p in model.parameters() if p.requires_grad]
    if not parameters:
        raise HiergraphError(f"The model {config.model!r} has no parameters to train.")
    lr, decay = config.lr, config.weight_decay
    if config.optimizer == "sgd":
        return [SGD(parameters, lr, momentum=0.9, weight_decay=decay, fused=True)]
    if config.optimizer == "adam":
        return [Adam(parameters, lr, config.betas, config.eps, decay, fused=True)]

    # Muon is for hidden layers: not look-up tables, nor a matrix with a row for each class.
    tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    matrices, hidden = [], defaultdict(list)
    for matrix in (p for p in parameters if p.ndim == 2):
        is_hidden = matrix not in tables and len(matrix) != classes
        if config.optimizer == "muon" and is_hidden and matrix.numel() <= MUON_ENTRIES:
            hidden[matrix.shape].append(matrix)
        else:
            matrices.append(matrix)
    vectors = [p for p in parameters if p.ndim != 2]
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0}]
    adamw = AdamW(groups, lr, config.betas, config.eps, fused=True)
    same_shapes: Any = [{"params": group} for group in hidden.values()]
    return [adamw, Muon(same_shapes, lr, decay)] if hidden else [adamw]
