"""Any registered model and its weights, with lazy layers and shared tensors allowed for."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.nn.registry import MODELS

Weights = dict[str, Tensor]


def build_model(config: Config, batches: Iterable[Batch] = (), **changes: Any) -> nn.Module:
    """Lazy layers take their shapes from the first of the `batches`, or from `load_weights`."""
    stage = MODELS[config.model]
    model = stage.target(**config.arguments | changes)
    if not isinstance(model, nn.Module):
        raise HiergraphError(f"The {stage} must be a torch.nn.Module, not {type(model).__name__}.")
    if _lazy_names(model) and (batch := next(iter(batches), None)) is not None:
        with torch.no_grad():
            model.eval()(batch)
    for parameter in filter(is_lazy, model.parameters()):
        parameter.requires_grad = False  # `forward` never reaches it
    return model


def copy_weights(model: nn.Module) -> Weights:
    """On the CPU, and sharing no memory, as safetensors needs."""
    held = {name: value for name, value in model.state_dict().items() if not is_lazy(value)}
    return {name: value.detach().cpu().clone().contiguous() for name, value in held.items()}


def load_weights(model: nn.Module, weights: Weights) -> None:
    unused = {name: value for name, value in model.state_dict().items() if is_lazy(value)}
    model.load_state_dict(unused | weights)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if not is_lazy(parameter))


def _lazy_names(model: nn.Module) -> list[str]:
    return [name for name, value in model.state_dict(keep_vars=True).items() if is_lazy(value)]
