"""Any registered model and its weights, with lazy layers and shared tensors allowed for."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.overrides import restored
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.nn.registry import MODELS

Weights = dict[str, Tensor]


def build_model(config: Config, batches: Iterable[Batch] = (), **changes: Any) -> nn.Module:
    """Lazy layers take their shapes from the first of the `batches`, or from loaded weights."""
    stage = MODELS[config.model]
    arguments = config.arguments | changes
    model = stage.target(**arguments if stage.is_ours else restored(arguments, stage.parameters))
    if not isinstance(model, nn.Module):
        raise HiergraphError(f"The {stage} must be a torch.nn.Module, not {type(model).__name__}.")
    try:
        inspect.signature(model.forward).bind("batch")
    except TypeError as error:
        raise HiergraphError(
            f"The forward of the {stage} must take one batch, which has x, edge_index, pos and "
            f"batch: {error}."
        ) from error
    if _lazy_tensors(model) and (batch := next(iter(batches), None)) is not None:
        with torch.no_grad():
            model(batch)
        for layer in model.modules():
            for unused in _lazy_tensors(layer, recurse=False):  # DDP cannot take them lazy
                rows = getattr(layer, "out_channels", getattr(layer, "out_features", 0))
                unused.materialize((rows, 0))  # PyG's Linear reloads itself to this shape
    return model


def copy_weights(model: nn.Module) -> Weights:
    """On the CPU, and sharing no memory, as safetensors needs."""
    return {name: value.cpu().clone().contiguous() for name, value in model.state_dict().items()}


def _lazy_tensors(model: nn.Module, recurse: bool = True) -> list[Any]:
    return list(filter(is_lazy, (*model.parameters(recurse), *model.buffers(recurse))))
