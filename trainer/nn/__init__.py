"""The networks, as ordinary `nn.Module`s. Importing this package does not import torch."""

from typing import Any

from hiergraph.trainer.nn.registry import MODELS


def build_model(name: str, arguments: dict[str, Any]) -> Any:
    return MODELS[name].target(**arguments)
