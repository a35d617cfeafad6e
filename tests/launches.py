"""The operations that torch launches, watched on any device."""

from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique")
"""Operations for whose results a GPU's host would wait."""


class Launch(NamedTuple):
    name: str
    arguments: tuple
    """With each tensor's shape in its place."""
    shape: torch.Size | None


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten":
            arguments = tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
            self.seen.append(Launch(operation.name(), arguments, getattr(result, "shape", None)))
        return result

    def named(self, *words):
        return [each.name for each in self.seen if any(word in each.name for word in words)]
